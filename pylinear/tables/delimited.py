"""Delimited text: where the table starts, and which line is at fault when DuckDB refuses it.

DuckDB's own sniffer is not asked. When strict, it takes a file with one short row for a single
column; when tolerant, it takes a title for the header. The names that the job needs tell both.
"""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.tables.cells import Form, Strings, tidy
from pylinear.tables.source import (
    Batch,
    Request,
    Source,
    connect,
    failure,
    fold,
    literal,
    stream_errors,
)

DELIMITERS = ",;\t|"
HEAD_ROWS, HEAD_CHARACTERS = 200, 1 << 18  # in which the header is looked for
MAX_LINE_BYTES = 1 << 21
NOT_UTF_8 = "name its encoding, as in --encoding cp1252 or --encoding utf-16"


class Layout(NamedTuple):
    delimiter: str
    n_skipped: int  # rows above the data, with the header
    names: list[str]
    has_header: bool
    is_regular: bool  # most rows are as wide as the header


class Delimited(Source):
    """A plain file in UTF-8."""

    def __init__(self, title: str, path: str, pattern: str, layout: Layout, budget: float) -> None:
        super().__init__(title, layout.names, budget)
        self.delimiter, self.has_header = layout.delimiter, layout.has_header
        self._path, self._n_skipped = path, layout.n_skipped
        self._is_strict = True
        columns = ", ".join(f"c{place}: 'VARCHAR'" for place in range(len(self.names)))
        buffer_bytes = max(self._batch_bytes, MAX_LINE_BYTES)
        self._arguments = (
            f"{literal(pattern)}, columns = {{{columns}}}, delim = {literal(self.delimiter)}, "
            f"skip = {self._n_skipped}, header = false, auto_detect = false, comment = '', "
            "quote = '\"', escape = '\"', compression = 'none', hive_partitioning = false, "
            f"allow_quoted_nulls = {len(self.names) > 1}, "  # pandas writes a lone gap as ""
            f"max_line_size = {MAX_LINE_BYTES}, buffer_size = {buffer_bytes}"
        )

    def batches(self, requests: Sequence[Request]) -> Iterator[Batch]:
        n_rows = 0
        while True:
            try:
                for batch in self._batches(requests, n_rows):
                    n_rows += len(batch.blank)
                    yield batch
                return
            except stream_errors() as error:
                if not self._is_strict:
                    raise failure(self.title, error) from None
            # Strict mode also refuses mixed line ends and lines of blanks, which do no harm.
            self._require_sound_rows()
            self._is_strict = False

    def position(self, row: int) -> str:
        is_single = len(self.names) == 1  # where DuckDB takes a blank line for an empty cell
        rows = (line for line, cells in self._data() if is_single or not self._is_skipped(cells))
        return f"line {next(islice(rows, row, None))}"

    def header_position(self) -> str:
        rows = _rows(self.title, self._path, self.delimiter)
        return f"{self.title}, line {next(islice(rows, self._n_skipped - 1, None))[0]}"

    def _batches(self, requests: Sequence[Request], start: int) -> Iterator[Batch]:
        columns = ", ".join(f"c{request.place} AS r{i}" for i, request in enumerate(requests))
        cells = ", ".join(f"c{place}" for place in range(len(self.names)))
        mode = "" if self._is_strict else ", strict_mode = false, ignore_errors = true"
        query = (
            f"SELECT {columns}, (coalesce({cells}) IS NULL)::UTINYINT "
            f"FROM read_csv({self._arguments}{mode}) {f'OFFSET {start}' if start else ''}"
        )
        with connect() as connection:
            yield from self._stream(connection.sql(query), [Form.TEXT] * len(requests), start)

    def _data(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        return islice(_rows(self.title, self._path, self.delimiter, strict), self._n_skipped, None)

    def _is_skipped(self, cells: list[str]) -> bool:
        return len(cells) < len(self.names) and not "".join(cells).strip()

    def _require_sound_rows(self) -> None:
        width = len(self.names)
        for line, cells in self._data(strict=True):
            if len(cells) < width and not self._is_skipped(cells):
                lacking = self.names[len(cells)] or len(cells) + 1
                remedy = f"it ends before column {lacking}; complete the row, or remove it"
            elif any(cells[width:]):
                remedy = f"put quotes around a cell that holds {self.delimiter!r}"
            elif len("".join(cells).encode()) + 3 * width > MAX_LINE_BYTES:
                raise PylinearError(f"{self.title}, line {line}: {_too_long()}")
            else:
                continue
            raise PylinearError(
                f"{self.title}, line {line}: the row has {len(cells)} of {width} cells: {remedy}"
            )


def find_layout(
    title: str, path: str, wanted: Sequence[str], is_positional: bool | None = None
) -> Layout:
    """The delimiter and the header that have most of the `wanted` names, or else the likeliest."""
    keys, candidates = {fold(name) for name in wanted}, []
    for delimiter in DELIMITERS:
        rows = _head(title, path, delimiter)
        widths = Counter(len(row) for row in rows if "".join(row).strip())
        if not widths:
            raise PylinearError(f"{title} has no rows: it is empty")
        width, n_regular = max(widths.items(), key=lambda item: item[::-1])
        # A wanted name may also be in a narrow line of export details, or in a cell of the data.
        full = (n for n, row in enumerate(rows) if sum(map(bool, row)) >= width > 1)
        above_data = rows[: next(full, len(rows)) + 1]
        matches = [(len(keys & {*map(fold, row)}), len(row) >= width) for row in above_data]
        best = max(matches)
        by_position = is_positional
        if by_position is None:
            by_position = all(key.isdecimal() and 0 < int(key) <= width for key in keys)
        is_named = best[0] > 0 and not by_position
        top = matches.index(best) if is_named else _first_row(rows, width)
        is_regular = len(rows[top]) == width > 1 and 2 * n_regular > widths.total()
        has_header = is_named or (
            not is_positional and _looks_like_header(rows[top:], by_position and bool(keys))
        )
        names = _names(rows[top:]) if has_header else [str(n + 1) for n in range(width)]
        layout = Layout(delimiter, top + has_header, names, has_header, is_regular)
        # Decimal commas can part a headerless file evenly, so a tie goes against the comma.
        rank = (is_named * best[0], is_regular, is_regular * n_regular, delimiter != ",")
        if len(names) == 1:  # whose cells may hold commas
            rank = (rank[0], False, 0, delimiter == "\t")
        candidates.append((rank, layout))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _first_row(rows: list[list[str]], width: int) -> int:
    """Below any titles and empty rows."""
    for number, row in enumerate(rows):
        filled = [cell for cell in row if cell.strip()]
        is_title = width > 1 and len(filled) == 1 and _forms(filled)[0] == Form.TEXT
        if filled and not is_title:
            return number
    return 0


def _looks_like_header(rows: list[list[str]], is_doubted: bool) -> bool:
    """Whether the first row has text above numbers, or numbers the columns."""
    first, width = [cell.strip() for cell in rows[0]], len(rows[0])
    if width > 2 and any(first == [str(n + start) for n in range(width)] for start in (0, 1)):
        return True
    body = [row for row in rows[1:] if len(row) == width]
    is_text = _forms([cell for row in [first, *body] for cell in row]) == Form.TEXT
    top, *below = is_text.reshape(-1, width)
    has_numbers = 2 * np.sum(below, axis=0) < len(below)
    return bool((top & has_numbers).any()) if has_numbers.any() else not is_doubted


def _names(rows: list[list[str]]) -> list[str]:
    """Less the empty ones that a separator at the end of the header alone gives."""
    names, widest = [tidy(cell) for cell in rows[0]], max(map(len, rows[1:]), default=0)
    while len(names) > widest and not names[-1]:
        names.pop()
    return names


def _forms(cells: list[str]) -> Array:
    return Strings.of(cells).numbers().forms


def _head(title: str, path: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    size = 0
    try:
        for _, cells in islice(_rows(title, path, delimiter), HEAD_ROWS):
            rows.append(cells)
            if (size := size + sum(map(len, cells))) > HEAD_CHARACTERS and len(rows) > 8:
                break
    except _Unreadable:
        if not rows:  # otherwise the delimiter may be the wrong one, and reading will tell
            raise
    return rows


class _Unreadable(PylinearError):
    pass


def _rows(
    title: str, path: str, delimiter: str, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it starts; DuckDB counts only rows."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    with open(path, encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        lines = iter(lambda: _checked(file.readline(MAX_LINE_BYTES)), "")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except UnicodeError:
            line = reader.line_num + 1
            raise PylinearError(f"{title}, line {line}: it is not UTF-8; {NOT_UTF_8}") from None
        except OverflowError:
            raise PylinearError(f"{title}, line {line}: {_too_long()}") from None
        except csv.Error:
            raise _Unreadable(
                f"{title}, line {line}: a quote opens a cell but does not end it; "
                'close it, and write a quote within a cell as ""'
            ) from None


def _checked(line: str) -> str:
    if len(line.encode()) >= MAX_LINE_BYTES:  # which fails if the bytes were not UTF-8
        raise OverflowError
    return line


def _too_long() -> str:
    return f"the row is longer than the limit of {MAX_LINE_BYTES >> 20} MB; save it as Parquet"

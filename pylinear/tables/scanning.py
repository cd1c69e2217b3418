"""One pass over a table, with each column read as numbers or as text."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.tables.cells import Form, Numbers, Strings, Texts
from pylinear.tables.census import AMBIGUOUS, GAPS, NUMBERS, Census, Kind
from pylinear.tables.source import Batch, Request, Source

MARK_NAMES = {".": "point", ",": "comma"}
OTHER_MARK = {".": Form.COMMA, ",": Form.POINT}
THOUSANDS = {".": Form.COMMA_OR_THOUSANDS, ",": Form.POINT_OR_THOUSANDS}


class Column(NamedTuple):
    name: str
    request: Request
    kind: Kind


class Block(NamedTuple):
    """A batch, read. Each list follows the order of the columns of its kind."""

    start: int
    blank: Array
    numbers: Array  # (columns, rows), with NaN where there is no number
    forms: Array  # likewise
    censuses: list[Census]
    texts: list[Texts]
    hashes: list[Array]  # of ids


class Scanner:
    """Holds the decimal mark, which is one for the whole table.

    The first numbers that only one mark can explain decide it. If the table has none, `usual` does.
    """

    def __init__(self, source: Source, decimal: str | None, usual: str = "") -> None:
        self.source, self.mark = source, decimal or ""
        self._usual = usual

    def blocks(
        self, columns: Sequence[Column], batches: Iterator[Batch] | None = None
    ) -> Iterator[Block]:
        numeric = [column for column in columns if column.kind is Kind.NUMBER]
        for block in self._read(columns, batches):
            seen = _total(block.censuses)
            self.mark = self.mark or _evident_mark(seen)
            if not self.mark and seen.count(AMBIGUOUS):
                self.mark = self._mark_of_all(numeric)
            if self.mark and seen.count([THOUSANDS[self.mark]]):
                cells = block.forms == THOUSANDS[self.mark]
                block.numbers[cells] = np.rint(1000 * block.numbers[cells])
            yield block

    def require_numbers(self, name: str, census: Census, is_date: bool, remedy: str) -> None:
        """Refuse the first cell that is neither a gap nor what the column should hold."""
        sound = {*GAPS, *([Form.DATE] if is_date else NUMBERS)} - {OTHER_MARK.get(self.mark)}
        faults = [form for form in census.firsts if form not in sound]
        if not faults:
            return
        form = min(faults, key=census.firsts.__getitem__)
        if form is Form.OTHER_DATE:
            cause = "is not an ISO date; save dates as 2024-01-31"
        elif is_date:
            cause = "is not a date such as 2024-01-31, as the column's are; correct it"
        elif form is Form.AMOUNT:
            cause = "has a unit; save the column as plain numbers"
        elif form in NUMBERS:
            mark = MARK_NAMES[self.mark]
            cause = f"does not fit the table's decimal {mark}; correct it, or --decimal"
        elif not census.count(NUMBERS):
            cause = "is not a number"
        else:
            cause = "is not a number, as the column's other cells are; correct it or empty it"
        row, cell = census.firsts[form]
        raise self.source.fault(row, name, cell, cause + remedy)

    def _read(self, columns: Sequence[Column], batches: Iterator[Batch] | None) -> Iterator[Block]:
        kinds = [column.kind for column in columns]
        batches = batches or self.source.batches([column.request for column in columns])
        return parallel.stream(lambda batch: _block(batch, kinds), batches, ahead=1)

    def _mark_of_all(self, columns: Sequence[Column]) -> str:
        """Reads on, in a pass of its own, until a number tells."""
        censuses = [Census() for _ in columns]
        for block in self._read(columns, None):
            if mark := _evident_mark(_total(block.censuses)):
                return mark
            for census, later in zip(censuses, block.censuses, strict=True):
                census.add(later)
        # Those who write 1.234 for a thousand also part their cells with semicolons.
        doubtful = AMBIGUOUS if self.source.delimiter == ";" else [Form.COMMA_OR_THOUSANDS]
        for column, census in zip(columns, censuses, strict=True):
            if not self._usual and (first := census.first(doubtful)):
                cause = "may have decimals or thousands; give the decimal mark: --decimal , or ."
                raise self.source.fault(first[0], column.name, first[1], cause)
        return self._usual or "."


def peek(batches: Iterator[Batch]) -> tuple[Batch | None, Iterator[Batch]]:
    first = next(batches, None)
    return first, chain(iter([first] if first else []), batches)


def _block(batch: Batch, kinds: Sequence[Kind]) -> Block:
    shape = (kinds.count(Kind.NUMBER), len(batch.blank))
    block = Block(batch.start, batch.blank, np.empty(shape), np.empty(shape, np.uint8), [], [], [])
    for cells, kind in zip(batch.columns, kinds, strict=True):
        if kind is Kind.NUMBER:
            place = len(block.censuses)
            read = cells.numbers(Numbers(block.numbers[place], block.forms[place]))
            block.censuses.append(Census.of(cells, read.forms, batch.start))
            continue
        assert isinstance(cells, Strings)
        if kind is Kind.TEXT:
            block.texts.append(cells.texts())
        else:
            block.hashes.append(cells.hashes())
    return block


def _total(censuses: Sequence[Census]) -> Census:
    total = Census()
    total.counts += sum(census.counts for census in censuses)
    return total


def _evident_mark(census: Census) -> str:
    n_points, n_commas = census.count([Form.POINT]), census.count([Form.COMMA])
    return "," if n_commas > n_points else "." if n_points else ""

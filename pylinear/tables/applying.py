"""A table's rows in a model's encoding, as a stream."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from pylinear import memory, parallel
from pylinear.arrays import Array
from pylinear.errors import warn
from pylinear.features.encoding import UNSEEN, Encoding
from pylinear.matrix import Stored
from pylinear.tables.cells import tidy
from pylinear.tables.census import Kind, Vocabulary
from pylinear.tables.files import open_table
from pylinear.tables.scanning import Block, Column, Scanner
from pylinear.tables.source import Request, Source

MIN_ROWS_TO_WARN = 20  # of a column whose values are mostly new


class Part(NamedTuple):
    numbers: Array  # (columns, rows)
    codes: Array
    y: Array | None  # NaN for a row without a label

    def row_range(self, start: int, stop: int | None) -> Part:
        y = None if self.y is None else self.y[start:stop]
        return Part(self.numbers[:, start:stop], self.codes[:, start:stop], y)


def wanted_names(encoding: Encoding) -> list[str]:
    return [*(c.name for c in encoding.numbers), *(c.name for c in encoding.texts)]


def open_like(trained: Encoding, path: str, encoding: str | None) -> AbstractContextManager[Source]:
    """A table of new rows, which has a header if the training file had one."""
    names, is_positional = wanted_names(trained), trained.n_unnamed > 0
    return open_table(path, names, encoding, memory.available(), is_positional)


class TableRows:
    def __init__(
        self, source: Source, encoding: Encoding, decimal: str | None, with_labels: bool = True
    ) -> None:
        self._encoding = encoding
        # Training's mark settles a doubt only in a file of the same make.
        usual = encoding.decimal if source.delimiter == encoding.delimiter else ""
        self._scanner = Scanner(source, decimal, usual)
        if not source.has_header and encoding.label and len(source.names) == encoding.n_unnamed - 1:
            # Columns keep the numbers that they had in training, beside the label.
            source.names = [
                n for n in map(str, range(1, encoding.n_unnamed + 1)) if n != encoding.label
            ]
        names = wanted_names(encoding)
        places = source.require(names, "the model needs")
        kinds = [Kind.NUMBER] * len(encoding.numbers) + [Kind.TEXT] * len(encoding.texts)
        label = source.find([encoding.label])[0] if encoding.label and with_labels else None
        self._has_labels = label is not None and label not in places
        if self._has_labels and label is not None:
            names, places = [*names, encoding.label], [*places, label]
            kinds.append(Kind.TEXT if encoding.classes else Kind.NUMBER)
        self._columns = [
            Column(name, Request(place, kind is Kind.TEXT), kind)
            for name, place, kind in zip(names, places, kinds, strict=True)
        ]
        self._vocabularies = [Vocabulary(column.values) for column in encoding.texts]
        self._labels = Vocabulary(encoding.classes)

    def label_names(self) -> list[str]:
        """By number: the model's text labels, and then those that only the rows so far had."""
        return list(map(tidy, self._labels.spellings))

    def map[Result](self, function: Callable[[Stored, Array | None], Result]) -> Iterator[Result]:
        """Yield `function(X, y)`, called on threads, for consecutive rows."""

        def apply(part: Part) -> Result:
            return function(self._encoding.rows(part.numbers, part.codes), part.y)

        return parallel.stream(apply, self._parts(), ahead=1)

    def _parts(self) -> Iterator[Part]:
        """Rows of bare separators have every cell empty, unless they lie below the table."""
        held: list[Part] = []
        n_rows, n_unseen = 0, np.zeros(len(self._vocabularies), np.int64)
        for block in self._scanner.blocks(self._columns):
            part, filled = self._part(block), np.flatnonzero(~block.blank)
            stop = int(filled[-1]) + 1 if len(filled) else 0
            if stop:
                yield from [*held, part.row_range(0, stop)]
                held.clear()
            if stop < len(block.blank):
                held.append(part.row_range(stop, None))
            n_rows += len(filled)
            n_unseen += np.count_nonzero((part.codes == UNSEEN) & ~block.blank, axis=1)
        for column, count in zip(self._encoding.texts, n_unseen.tolist(), strict=True):
            if n_rows >= MIN_ROWS_TO_WARN and 2 * count > n_rows:
                warn(
                    f"column {column.name} has a value that training never saw in {count} of "
                    f"{n_rows} rows, and so says nothing there"
                )

    def _part(self, block: Block) -> Part:
        encoding = self._encoding
        are_dates = [*(column.is_date for column in encoding.numbers), False]
        numeric = (column.name for column in self._columns if column.kind is Kind.NUMBER)
        for name, census, is_date in zip(numeric, block.censuses, are_dates, strict=False):
            self._scanner.require_numbers(name, census, is_date, "")
        codes = np.empty((len(encoding.texts), len(block.blank)), np.int32)
        for out, vocabulary, texts in zip(codes, self._vocabularies, block.texts, strict=False):
            vocabulary.look_up(texts.distinct, UNSEEN).take(texts.codes, out=out)
        y = None
        if self._has_labels and encoding.classes:
            distinct, places = block.texts[-1]
            filled = [place for place, cell in enumerate(distinct) if tidy(cell)]
            labels = np.full(len(distinct), np.nan)
            labels[filled] = self._labels.enter([distinct[place] for place in filled])
            y = labels[places]
        elif self._has_labels:
            y = block.numbers[-1]
        return Part(block.numbers[: len(encoding.numbers)], codes, y)

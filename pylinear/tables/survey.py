"""Reading a table for training, while finding out what kind each column is.

Kinds are guessed from the first rows, and checked against all. Only a wrong guess costs a second
pass.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.tables.cells import Cells, Form, Strings
from pylinear.tables.census import Census, Kind, Sketch, Vocabulary, is_id
from pylinear.tables.scanning import Block, Column, Scanner, peek
from pylinear.tables.source import Batch

MAX_VALUES = 2_000_000  # of all text columns together
GUESS_ROWS = 2000


class Raw(NamedTuple):
    """Some rows, as (columns, rows) arrays in the order of the columns of each kind."""

    blank: Array
    numbers: Array
    codes: Array  # in each column's vocabulary


type Keep = Callable[[Raw], Callable[[], Raw]]  # in memory or on disk, for later


class Survey:
    """One pass's rows, and what it found in each column."""

    def __init__(self, scanner: Scanner, columns: Sequence[Column]) -> None:
        self.scanner, self.columns = scanner, list(columns)
        self.parts: list[Callable[[], Raw]] = []
        self.censuses = {name: Census() for name in self.names(Kind.NUMBER)}
        self.vocabularies = {name: Vocabulary() for name in self.names(Kind.TEXT)}
        self._repeats = {name: np.zeros(0, np.int64) for name in self.vocabularies}
        self._sketches = {name: Sketch() for name in self.names(Kind.ID)}

    def names(self, kind: Kind) -> list[str]:
        return [column.name for column in self.columns if column.kind is kind]

    def run(self, keep: Keep, batches: Iterator[Batch] | None = None) -> Survey:
        for block in self.scanner.blocks(self.columns, batches):
            for census, later in zip(self.censuses.values(), block.censuses, strict=True):
                census.add(later)
            for sketch, hashes in zip(self._sketches.values(), block.hashes, strict=True):
                sketch.add(hashes)
            self.parts.append(keep(Raw(block.blank, block.numbers, self._codes(block))))
        return self

    def kind(self, column: Column, is_label: bool) -> Kind:
        """What all rows say of the column."""
        if sketch := self._sketches.get(column.name):
            return Kind.ID if is_id(sketch.n_distinct, sketch.n_cells) else Kind.TEXT
        if column.kind is Kind.NUMBER:
            return _kind(self.censuses[column.name], None, is_label)
        vocabulary = self.vocabularies[column.name]
        census = vocabulary.census(self._repeats[column.name])
        return _kind(census, len(vocabulary.spellings), is_label)

    def _codes(self, block: Block) -> Array:
        codes = np.empty((len(block.texts), len(block.blank)), np.int32)
        for out, name, texts in zip(codes, self.vocabularies, block.texts, strict=True):
            vocabulary, before = self.vocabularies[name], self._repeats[name]
            vocabulary.enter(texts.distinct).take(texts.codes, out=out)
            self._repeats[name] = np.bincount(out, minlength=len(vocabulary.spellings))
            self._repeats[name][: len(before)] += before
        sizes = {name: len(vocabulary.spellings) for name, vocabulary in self.vocabularies.items()}
        if sum(sizes.values()) > MAX_VALUES:
            raise PylinearError(
                f"{self.scanner.source.title}: the text columns have over {MAX_VALUES} values, "
                f"which is the limit; column {max(sizes, key=sizes.__getitem__)} has the most, "
                "and --ignore leaves it out"
            )
        return codes


def survey(
    scanner: Scanner, columns: Sequence[Column], fixed: set[str], label: str, keep: Keep
) -> Survey:
    """Columns that are `fixed` keep the kind that they come with."""
    first, batches = peek(scanner.source.batches([column.request for column in columns]))
    if first:
        cells_of = zip(columns, first.columns, strict=True)
        fixed = fixed | {c.name for c, cells in cells_of if not isinstance(cells, Strings)}
        columns = [
            c if c.name in fixed else c._replace(kind=_guess(cells, c.name == label))
            for c, cells in zip(columns, first.columns, strict=True)
        ]
    del first
    mark = scanner.mark
    found = Survey(scanner, columns).run(keep, batches)
    for _ in range(2):  # a column that is first read as numbers or as ids has no count of values
        known = [
            c if c.name in fixed else c._replace(kind=found.kind(c, c.name == label))
            for c in found.columns
        ]
        if known == found.columns:
            break
        fixed = fixed | {c.name for c in found.columns if c.kind is Kind.TEXT}
        found.parts.clear()
        scanner.mark = mark
        found = Survey(scanner, known).run(keep)
    return found


def _guess(cells: Cells, is_label: bool) -> Kind:
    assert isinstance(cells, Strings)
    head = cells.head(GUESS_ROWS)
    census = Census.of(head, head.numbers().forms, 0)
    if not census.count([Form.PADDED, Form.TEXT, Form.OTHER_DATE, Form.AMOUNT, Form.DATE]):
        return Kind.NUMBER
    kind = _kind(census, len(head.texts().distinct), is_label)
    if kind is not Kind.ID:
        return kind
    sketch = Sketch()  # a few rows of a column with many values all differ too
    sketch.add(cells.hashes())
    return Kind.ID if is_id(sketch.n_distinct, sketch.n_cells) else Kind.TEXT


def _kind(census: Census, n_distinct: int | None, is_label: bool) -> Kind:
    if not is_label:
        return census.kind(n_distinct)
    return Kind.NUMBER if census.kind(0) is Kind.NUMBER and not census.is_date else Kind.TEXT

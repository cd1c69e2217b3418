"""Rows gathered into one matrix, which is the only copy of them that is ever held."""

from collections.abc import Callable, Iterator
from operator import call
from typing import NamedTuple

import numpy as np

from pylinear._loops.numbering import expand_rows
from pylinear.arrays import Array
from pylinear.formats.columns import BLOCK_ENTRIES, Numbering
from pylinear.formats.growing import GrowingArray
from pylinear.formats.rows import ParsedRows
from pylinear.matrix import Dense, Sparse, Stored
from pylinear.model import NO_INDICES
from pylinear.parallel import stream

MIN_DENSITY = 0.75  # from here on, expanding peaks below 15 bytes per entry and ends below 11
HEADROOM = 1.5  # times the estimate: covers that expansion, and rows unlike the first ones
GLANCE = 64  # values, among which most data that needs float64 shows that
LARGE_INDEX_COST = 6  # in entries: numbering a distinct hashed index peaks at about 90 bytes


class Table(NamedTuple):
    X: Stored
    y: Array | None
    feature_ids: Array  # the index of each column: those with a non-zero value, ascending
    index_range: tuple[int, int]  # least and greatest, explicit zeros included; or NO_INDICES


@np.errstate(over="ignore")
def narrowed(rows: ParsedRows) -> ParsedRows:
    """With values in float32, if that holds all of them exactly."""
    for values in (rows.values[:GLANCE], rows.values):
        if ((narrow := values.astype(np.float32)) != values).any():
            return rows
    return rows._replace(values=narrow)


def gather(batches: Iterator[ParsedRows], n_bytes: int, limits: Iterator[float]) -> Iterator[Table]:
    """Make about `n_bytes` of parsed text into tables, each with a limit on rows plus entries."""
    rows = next(batches, None)
    while rows:
        builder = _Builder(rows, n_bytes, next(limits))
        rows = builder.fill(rows, batches)
        yield builder.finish()


class _Builder:
    def __init__(self, sample: ParsedRows, n_bytes: int, limit: float) -> None:
        n_chunks = HEADROOM * max(1, min(n_bytes / sample.n_bytes, limit / _size(sample)))
        n_rows, n_entries = n_chunks * len(sample.ends), n_chunks * len(sample.values)
        self._labels = None if sample.labels is None else GrowingArray(np.float64, n_rows)
        self._starts = GrowingArray(np.int64, n_rows + 1)
        self._starts.extend(1)[0] = 0
        self._codes = GrowingArray(np.uint16, n_entries)
        self._values = GrowingArray(sample.values.dtype.type, n_entries)
        self._numbering = Numbering()
        self._least, self._greatest = sample.least_index, sample.greatest_index
        self._allowance = max(limit, _size(sample))

    def fill(self, first: ParsedRows, others: Iterator[ParsedRows]) -> ParsedRows | None:
        """Take rows up to the limit; return the first that are left over."""
        rows: ParsedRows | None = first

        def copies_that_fit() -> Iterator[Callable[[], None]]:
            nonlocal rows
            while rows and _size(rows) <= self._allowance and self._has_room(rows):
                yield self._place(rows)
                rows = next(others, None)

        while rows and _size(rows) <= self._allowance:
            # The arrays may move only here, while no thread is copying into them.
            if not self._codes_fit(rows):
                self._codes.widen(np.int32)
            if not self._values_fit(rows):
                self._values.widen(np.float64)
            self._codes.make_room(len(rows.values))
            self._values.make_room(len(rows.values))
            for _ in stream(call, copies_that_fit(), ahead=1):
                pass
        return rows

    def _has_room(self, rows: ParsedRows) -> bool:
        has_room = all(array.has_room(len(rows.values)) for array in (self._codes, self._values))
        return has_room and self._codes_fit(rows) and self._values_fit(rows)

    def _values_fit(self, rows: ParsedRows) -> bool:
        return rows.values.itemsize <= self._values.dtype.itemsize

    def _codes_fit(self, rows: ParsedRows) -> bool:
        return rows.greatest_index < 1 << 16 or self._codes.dtype == np.int32

    def _place(self, rows: ParsedRows) -> Callable[[], None]:
        """Do what must be done in order, and return the rest, which is mostly page faults."""
        self._allowance -= _size(rows)
        self._least = min(self._least, rows.least_index)
        self._greatest = max(self._greatest, rows.greatest_index)
        if self._labels and rows.labels is not None:
            self._labels.append(rows.labels)
        np.add(rows.ends, self._values.length, out=self._starts.extend(len(rows.ends)))
        n_large = self._numbering.n_large
        coded = self._numbering.encode(rows.indices, rows.greatest_index)
        self._allowance -= LARGE_INDEX_COST * (self._numbering.n_large - n_large)
        codes, values = self._codes.extend(len(coded)), self._values.extend(len(coded))

        def copy() -> None:
            codes[:], values[:] = coded, rows.values
            rows.release()

        return copy

    def finish(self) -> Table:
        feature_ids = self._numbering.decode(self._codes.filled, self._greatest)
        return Table(
            self._matrix(self._starts.finish(), len(feature_ids)),
            self._labels.finish() if self._labels else None,
            feature_ids,
            (self._least, self._greatest) if self._greatest >= 0 else NO_INDICES,
        )

    def _matrix(self, starts: Array, n_columns: int) -> Stored:
        """In the narrowest types that hold every index and value exactly."""
        n_rows, n_entries = len(starts) - 1, self._codes.length
        if n_columns == 0 or n_entries < MIN_DENSITY * n_rows * n_columns:
            columns = self._codes.finish(np.uint16 if n_columns <= 1 << 16 else np.int32)
            return Sparse(self._values.finish(), columns, starts, n_columns)
        if len(self._values.extend(n_rows * n_columns - n_entries)):
            step = BLOCK_ENTRIES // n_columns + 1
            for stop in range(n_rows, 0, -step):
                span = max(stop - step, 0), stop
                expand_rows(starts, self._codes.filled, n_columns, *span, self._values.filled)
        return Dense(self._values.finish().reshape(n_rows, n_columns))


def _size(rows: ParsedRows) -> int:
    return len(rows.ends) + len(rows.values)

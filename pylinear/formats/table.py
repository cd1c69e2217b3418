"""Rows gathered into one matrix, which is the only copy of them that is ever held."""

from collections.abc import Callable, Iterator
from operator import call
from typing import NamedTuple

import numpy as np

from pylinear._loops.numbering import expand_rows
from pylinear.arrays import Array
from pylinear.formats.columns import BLOCK_ENTRIES, Numbering
from pylinear.formats.growing import GrowingArray
from pylinear.formats.rows import Rows
from pylinear.matrix import Dense, Sparse, Stored
from pylinear.parallel import stream

MIN_DENSITY = 0.75  # from here on, expanding peaks below 15 bytes per entry and ends below 11
HEADROOM = 1.5  # times the estimate: covers that expansion, and rows unlike the first ones


class Table(NamedTuple):
    X: Stored
    y: Array | None
    feature_ids: Array  # the index of each column: those with a non-zero value, ascending
    index_range: tuple[int, int]  # least and greatest, explicit zeros included; (1, 0) if none


def gather(batches: Iterator[Rows], n_bytes: int, limits: Iterator[float]) -> Iterator[Table]:
    """Make about `n_bytes` of parsed text into tables, each with a limit on rows plus entries."""
    rows = next(batches, None)
    while rows:
        builder = _Builder(rows, n_bytes, next(limits))
        rows = builder.fill(rows, batches)
        yield builder.finish()


class _Builder:
    def __init__(self, sample: Rows, n_bytes: int, limit: float) -> None:
        n_chunks = HEADROOM * max(1, min(n_bytes / sample.n_bytes, limit / _size(sample)))
        n_rows, n_entries = n_chunks * len(sample.ends), n_chunks * len(sample.values)
        self._labels = None if sample.labels is None else GrowingArray(np.float64, n_rows)
        self._starts = GrowingArray(np.int64, n_rows + 1)
        self._starts.extend(1)[0] = 0
        self._codes = GrowingArray(np.int32, n_entries)
        self._values = GrowingArray(np.float64, n_entries)
        self._numbering = Numbering()
        self._least, self._greatest = sample.least_index, sample.greatest_index
        self._allowance = max(limit, _size(sample))

    def fill(self, first: Rows, others: Iterator[Rows]) -> Rows | None:
        """Take rows up to the limit; return the first that are left over."""
        rows: Rows | None = first

        def copies_that_fit() -> Iterator[Callable[[], None]]:
            nonlocal rows
            while rows and _size(rows) <= self._allowance and self._has_room(len(rows.values)):
                yield self._place(rows)
                rows = next(others, None)

        while rows and _size(rows) <= self._allowance:
            # The arrays may move only here, while no thread is copying into them.
            self._codes.make_room(len(rows.values))
            self._values.make_room(len(rows.values))
            for _ in stream(call, copies_that_fit(), ahead=1):
                pass
        return rows

    def _has_room(self, n_entries: int) -> bool:
        return self._codes.has_room(n_entries) and self._values.has_room(n_entries)

    def _place(self, rows: Rows) -> Callable[[], None]:
        """Do what must be done in order, and return the rest, which is mostly page faults."""
        self._allowance -= _size(rows)
        self._least = min(self._least, rows.least_index)
        self._greatest = max(self._greatest, rows.greatest_index)
        if self._labels and rows.labels is not None:
            self._labels.append(rows.labels)
        np.add(rows.ends, self._values.length, out=self._starts.extend(len(rows.ends)))
        coded = self._numbering.encode(rows.indices, rows.greatest_index)
        codes, values = self._codes.extend(len(coded)), self._values.extend(len(coded))

        def copy() -> None:
            codes[:], values[:] = coded, rows.values
            rows.release()

        return copy

    def finish(self) -> Table:
        columns = self._codes.finish()
        feature_ids = self._numbering.decode(columns, self._greatest)
        return Table(
            self._matrix(columns, self._starts.finish(), len(feature_ids)),
            self._labels.finish() if self._labels else None,
            feature_ids,
            (self._least, self._greatest) if self._greatest >= 0 else (1, 0),
        )

    def _matrix(self, columns: Array, starts: Array, n_columns: int) -> Stored:
        n_rows = len(starts) - 1
        if n_columns == 0 or len(columns) < MIN_DENSITY * n_rows * n_columns:
            return Sparse(self._values.finish(), columns, starts, n_columns)
        self._values.extend(n_rows * n_columns - len(columns))
        values = self._values.finish()
        if len(values) > len(columns):
            step = BLOCK_ENTRIES // n_columns + 1
            for stop in range(n_rows, 0, -step):
                expand_rows(starts, columns, n_columns, max(stop - step, 0), stop, values)
        return Dense(values.reshape(n_rows, n_columns))


def _size(rows: Rows) -> int:
    return len(rows.ends) + len(rows.values)

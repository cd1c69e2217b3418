"""Rows gathered into one matrix, which is the only copy of them that is ever held."""

from typing import NamedTuple

import numpy as np

from pylinear._loops.numbering import expand_rows
from pylinear.arrays import Array
from pylinear.formats.columns import BLOCK_ENTRIES, Numbering
from pylinear.formats.growing import GrowingArray
from pylinear.formats.rows import Rows
from pylinear.matrix import Dense, Sparse, Stored

MIN_DENSITY = 0.75  # from here on, expanding peaks below 15 bytes per entry and ends below 11
HEADROOM = 1.5  # times the estimate: covers that expansion, and rows unlike the first ones


class Table(NamedTuple):
    X: Stored
    y: Array | None
    feature_ids: Array  # the index of each column: those with a non-zero value, ascending
    index_range: tuple[int, int]  # least and greatest, explicit zeros included; (1, 0) if none


class TableBuilder:
    def __init__(self, first: Rows, n_bytes: int, max_size: float) -> None:
        """Expect `n_bytes` of text like that of `first`, or `max_size` rows and entries."""
        n_chunks = HEADROOM * max(1, min(n_bytes / first.n_bytes, max_size / size_of(first)))
        n_rows, n_entries = n_chunks * len(first.ends), n_chunks * len(first.values)
        self._labels = None if first.labels is None else GrowingArray(np.float64, n_rows)
        self._starts = GrowingArray(np.int64, n_rows + 1)
        self._starts.extend(1)[0] = 0
        self._codes = GrowingArray(np.int32, n_entries)
        self._values = GrowingArray(np.float64, n_entries)
        self._numbering = Numbering()
        self._least, self._greatest = first.least_index, first.greatest_index
        self.size = 0
        self.add(first)

    def add(self, rows: Rows) -> None:
        if self._labels and rows.labels is not None:
            self._labels.append(rows.labels)
        np.add(rows.ends, self._values.length, out=self._starts.extend(len(rows.ends)))
        codes = self._codes.extend(len(rows.indices))
        self._numbering.encode(rows.indices, rows.greatest_index, codes)
        self._values.append(rows.values)
        self._least = min(self._least, rows.least_index)
        self._greatest = max(self._greatest, rows.greatest_index)
        self.size += size_of(rows)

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


def size_of(rows: Rows) -> int:
    return len(rows.ends) + len(rows.values)

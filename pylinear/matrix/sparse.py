"""Rows with only their entries other than 0 stored."""

from collections.abc import Callable
from itertools import pairwise
from typing import Self

import numpy as np

from pylinear import parallel
from pylinear._loops import products
from pylinear._loops.rows import Rows
from pylinear.arrays import Array
from pylinear.matrix.stored import Stored

ENTRY_BYTES = 12  # at most, for a value and its index


class Sparse(Stored):
    """`indices` are int32 or uint16, ascending and distinct in each row; `starts` are int64."""

    def __init__(self, values: Array, indices: Array, starts: Array, n_columns: int) -> None:
        self.values, self.indices, self.starts = values, indices, starts
        self.shape = (len(starts) - 1, n_columns)
        self.n_entries = len(values)

    def _compile(self) -> Rows:
        return Rows(self.values, self.indices, self.starts, self.n_stored_columns, self.bias)

    def _bounds(self, n_parts: int) -> list[int]:
        return even_bounds(self.starts, n_parts)

    def _over_rows(self, fill: Callable[[int, int], None], work: float) -> None:
        over_even_ranges(fill, self.starts, work)

    def row_range(self, start: int, stop: int) -> Self:
        starts = self.starts[start : stop + 1]
        span = slice(starts[0], starts[-1])
        return type(self)(
            self.values[span], self.indices[span], starts - starts[0], self.n_stored_columns
        ).with_bias(self.bias)

    def take(self, rows: Array) -> Sparse:
        starts = np.concatenate([[0], (self.starts[rows + 1] - self.starts[rows]).cumsum()])
        values, indices = (np.empty(starts[-1], part.dtype) for part in (self.values, self.indices))
        for source, target in ((self.values, values), (self.indices, indices)):
            spans = source.itemsize * self.starts[rows], source.itemsize * starts
            products.copy_spans(source.view(np.uint8), *spans, target.view(np.uint8))
        return Sparse(values, indices, starts, self.n_stored_columns).with_bias(self.bias)

    def compressed(self) -> Sparse:
        values, indices = self.values.astype(np.float64), self.indices.astype(np.int32)
        return Sparse(values, indices, self.starts, self.n_stored_columns)

    def __add__(self, other: Sparse) -> Sparse:
        """The rows of both, one after the other."""
        values, indices = np.r_[self.values, other.values], np.r_[self.indices, other.indices]
        starts = np.r_[self.starts, self.n_entries + other.starts[1:]]
        return Sparse(values, indices, starts, self.shape[1])

    def scaled(self, scale: Array, shift: Array) -> Sparse:
        values = scale[self.indices]
        values *= self.values
        if shift.any():
            values += shift[self.indices]
        return Sparse(values, self.indices, self.starts, self.shape[1])


def even_bounds(starts: Array, n_parts: int) -> list[int]:
    """Where to cut rows whose entries begin at `starts`, into parts with about equally many."""
    inner = starts.searchsorted([part * int(starts[-1]) // n_parts for part in range(1, n_parts)])
    return [0, *inner.tolist(), len(starts) - 1]


def over_even_ranges(function: Callable[[int, int], None], starts: Array, work: float) -> None:
    """Call `function(start, stop)` on such parts. Their times differ, so a thread gets several."""
    n_parts = min(int(work // parallel.MIN_TASK_WORK), 4 * parallel.thread_count())
    if n_parts < 2 or parallel.thread_count() == 1:
        function(0, len(starts) - 1)
    else:
        parallel.each(lambda span: function(*span), pairwise(even_bounds(starts, n_parts)))

"""A matrix in memory with a second copy of its entries, by columns."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from pylinear import parallel
from pylinear._loops import products, transpose
from pylinear.arrays import Array
from pylinear.matrix.base import Matrix
from pylinear.matrix.shifted import Shifted
from pylinear.matrix.sparse import Sparse
from pylinear.matrix.stored import Stored

# A pass by columns is about this many times quicker than one by rows, which misses the cache if
# they are wide. But one by rows skips those that are multiplied by 0.
COLUMN_SPEEDUP = 3


class WithColumns(Matrix):
    """Column j of X is row j of `columns`, plus `offsets[j]`."""

    def __init__(self, X: Matrix) -> None:
        stored, shift = (X.stored, X.shift) if isinstance(X, Shifted) else (X, 0)
        assert isinstance(stored, Stored), "rows that are computed at each use cannot be held"
        self.X, self.shape, self.n_entries = X, X.shape, X.n_entries
        self.columns, self.offsets = transposed(stored), np.zeros(X.shape[1])
        self.offsets[stored.n_stored_columns :] = stored.bias
        self.offsets += shift
        self.squares = self.columns.row_squares()  # of each column's entries and of its offset
        self.typical_entry = math.sqrt(self.squares.sum() / max(X.n_entries, 1))
        self.squares += X.shape[0] * self.offsets**2

    def dot(self, W: Array) -> Array:
        """It reads only the columns whose weights are not 0."""
        scores = np.asfortranarray(self.columns.transposed_dot(W))
        scores += self.offsets @ W
        return scores

    def transposed_dot(self, R: Array) -> Array:
        if R.shape[1] > 1 or COLUMN_SPEEDUP * np.count_nonzero(R) < R.size:
            return self.X.transposed_dot(R)
        out, R = np.empty((self.shape[1], 1)), np.ascontiguousarray(R)
        fill = partial(products.dot, self.columns.rows, R, out, np.empty(1))
        over_columns(fill, self.columns.starts)
        if self.offsets.any():
            out[:, 0] += R.sum() * self.offsets
        return out

    def add_grams(self, R: Array, out: Sequence[Array]) -> None:
        self.X.add_grams(R, out)

    def column_squares(self, R: Array) -> Array:
        return self.X.column_squares(R)

    def row_squares(self) -> Array:
        return self.X.row_squares()

    def row_range(self, start: int, stop: int) -> Matrix:  # type: ignore[override]
        return self.X.row_range(start, stop)

    def take(self, rows: Array) -> Matrix:
        return self.X.take(rows)

    def with_bias(self, bias: float) -> Matrix:
        return self.X.with_bias(bias)


def over_columns(function: Callable[[int, int], None], starts: Array) -> None:
    """Call `function(start, stop)` on ranges of columns with about equal numbers of entries."""
    n_parts = min(int(starts[-1]) // parallel.MIN_TASK_WORK + 1, 4 * parallel.thread_count())
    inner = starts.searchsorted([part * starts[-1] // n_parts for part in range(1, n_parts)])
    parallel.each(lambda span: function(*span), pairwise([0, *inner, len(starts) - 1]))


def transposed(X: Stored) -> Sparse:
    """The stored columns of X as rows, with int32 indices; the row for a bias is empty."""

    def count(start: int, stop: int) -> tuple[tuple[int, int], Array]:
        return (start, stop), X.row_range(start, stop).column_counts()

    spans, cursors = zip(*parallel.over_ranges(count, X.shape[0], X.n_entries), strict=True)
    ends = np.cumsum(sum(cursors))
    for counts in reversed(cursors):  # each part's entries end where the next one's begin
        ends = np.subtract(ends, counts, out=counts)
    starts = np.append(cursors[0], X.n_entries)
    values, indices = np.empty(X.n_entries, X.values.dtype), np.empty(X.n_entries, np.int32)

    def scatter(part: int) -> None:
        transpose.scatter(X.rows, cursors[part], values, indices, *spans[part])

    parallel.each(scatter, range(len(spans)))
    return Sparse(values, indices, starts, X.shape[0])


def within(columns: Sparse, chosen: Array, is_kept: Array) -> Sparse:
    """The `chosen` columns, with only their entries in kept rows."""
    room = int((columns.starts[chosen + 1] - columns.starts[chosen]).sum()) + 1
    values, indices = np.empty(room, columns.values.dtype), np.empty(room, np.int32)
    starts = np.zeros(len(chosen) + 1, np.int64)
    transpose.keep_rows(columns.rows, chosen, is_kept, values, indices, starts)
    return Sparse(values[: starts[-1]], indices[: starts[-1]], starts, columns.shape[1])

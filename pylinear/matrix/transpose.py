"""The columns of a matrix in memory, as sparse rows."""

import numpy as np

from pylinear import parallel
from pylinear._loops import products
from pylinear.arrays import Array
from pylinear.matrix.base import Matrix
from pylinear.matrix.shifted import Shifted
from pylinear.matrix.sparse import Sparse
from pylinear.matrix.stored import Stored


def columns_of(X: Matrix) -> tuple[Sparse, Array]:
    """(S, offsets) such that row j of S, plus offsets[j], is column j of X."""
    if isinstance(X, Shifted):
        columns, offsets = columns_of(X.stored)
        return columns, offsets + X.shift
    assert isinstance(X, Stored), "rows that are computed at each use have no columns to hold"
    offsets = np.zeros(X.shape[1])
    offsets[X.n_stored_columns :] = X.bias
    return transposed(X), offsets


def transposed(X: Stored) -> Sparse:
    """The stored columns of X as rows, in float64; the row for a bias is empty."""

    def count(start: int, stop: int) -> tuple[tuple[int, int], Array]:
        return (start, stop), X.row_range(start, stop).column_counts()

    spans, cursors = zip(*parallel.over_ranges(count, X.shape[0], X.n_entries), strict=True)
    ends = np.cumsum(sum(cursors))
    for counts in reversed(cursors):  # each part's entries end where the next one's begin
        ends = np.subtract(ends, counts, out=counts)
    starts = np.append(cursors[0], X.n_entries)
    values, indices = np.empty(X.n_entries), np.empty(X.n_entries, np.int32)

    def scatter(part: int) -> None:
        products.scatter_columns(X.rows, cursors[part], values, indices, *spans[part])

    parallel.each(scatter, range(len(spans)))
    return Sparse(values, indices, starts, X.shape[0])

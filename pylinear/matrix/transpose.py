"""A matrix with a second copy of its entries, by columns."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from pylinear import parallel
from pylinear._loops import transpose
from pylinear.arrays import Array
from pylinear.matrix.base import Matrix
from pylinear.matrix.blocks import Blocks
from pylinear.matrix.shifted import Shifted
from pylinear.matrix.sparse import Sparse, even_bounds
from pylinear.matrix.stored import Stored

# A pass by columns is about this many times quicker than one by rows, which misses the cache if
# they are wide. But one by rows skips those that are multiplied by 0.
COLUMN_SPEEDUP = 3


# Puts a matrix out of memory, and returns the function that fetches it.
type Write = Callable[[Sparse], Callable[[], Sparse]]


class WithColumns(Matrix):
    """Column j of X is row j of `columns`, plus `offsets[j]`. Its entries begin at `starts[j]`."""

    def __init__(self, X: Matrix, write: Write | None = None, kept: Array | None = None) -> None:
        """Rows that are in blocks need `write`, and get their columns in as many blocks.

        Rows in memory may be cut down to the ascending columns `kept`, which gives only `dot` and
        `transposed_dot`.
        """
        stored, shift = (X.stored, X.shift) if isinstance(X, Shifted) else (X, 0)
        if isinstance(stored, Blocks):
            assert write and kept is None
            self.columns, self.starts = _transposed_blocks(stored, write)
        else:
            assert isinstance(stored, Stored), "rows that are computed at each use cannot be held"
            self.columns = Blocks.of(columns := transposed(stored, kept))
            self.starts = columns.starts
        self.X, self.shape = X, (X.shape[0], len(self.starts) - 1)
        self.n_entries = int(self.starts[-1])
        # Whether a pass by rows may be the quicker.
        self.by_rows = kept is None and not isinstance(stored, Blocks)
        offsets = np.zeros(X.shape[1])
        offsets[stored.n_stored_columns :] = stored.bias
        self.offsets = (offsets + shift)[slice(None) if kept is None else kept]
        self.squares = self.columns.row_squares()  # of each column's entries and of its offset
        self.typical_entry = math.sqrt(self.squares.sum() / max(self.n_entries, 1))
        self.squares += X.shape[0] * self.offsets**2

    def dot(self, W: Array) -> Array:
        """It reads only the columns whose weights are not 0."""
        scores = np.asfortranarray(self.columns.transposed_dot(W))
        scores += self.offsets @ W
        return scores

    def transposed_dot(self, R: Array) -> Array:
        if self.by_rows and (R.shape[1] > 1 or COLUMN_SPEEDUP * np.count_nonzero(R) < R.size):
            return self.X.transposed_dot(R)
        out = self.columns.dot(R)
        if self.offsets.any():
            out += np.outer(self.offsets, R.sum(axis=0))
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


def transposed(X: Stored, kept: Array | None = None) -> Sparse:
    """The stored columns of X as rows, with int32 indices; the row for a bias is empty."""
    spans, chosen = X.spans(X.n_entries), slice(None) if kept is None else kept
    counts = parallel.each(lambda span: X.row_range(*span).column_counts()[chosen], spans)
    starts = np.cumulative_sum(sum(counts[1:], counts[0]), include_initial=True)
    values = np.empty(starts[-1], np.result_type(X.values, np.float32))
    indices = np.empty(starts[-1], np.int32)
    # Each part's entries begin where the last one's end.
    firsts = list(accumulate(counts[:-1], initial=starts[:-1]))

    def scatter(part: int) -> None:
        cursors = np.full(X.shape[1], -1)
        cursors[chosen] = firsts[part]
        transpose.scatter(X.rows, cursors, values, indices, *spans[part])

    parallel.each(scatter, range(len(spans)))
    return Sparse(values, indices, starts, X.shape[0])


def _transposed_blocks(X: Blocks, write: Write) -> tuple[Blocks, Array]:
    """Each block of rows is transposed alone, and each block of columns takes its part of all."""
    tiles = list(X.each(lambda block, _: write(transposed(block))))
    starts = sum(tile().starts for tile in tiles)
    assert not isinstance(starts, int)
    bounds = even_bounds(starts, len(tiles))

    def gathered(span: tuple[int, int]) -> Callable[[], Sparse]:
        own = starts[span[0] : span[1] + 1] - starts[span[0]]
        values, indices = np.empty(own[-1], dtype), np.empty(own[-1], np.int32)
        cursors = own[:-1].copy()
        for tile, rows in zip(tiles, X.spans, strict=True):
            part = tile().row_range(*span)
            lengths, shifts = np.diff(part.starts), cursors - part.starts[:-1]
            places = shifts.repeat(lengths) + np.arange(part.n_entries)
            values[places], indices[places] = part.values, part.indices + rows.start
            cursors += lengths
        return write(Sparse(values, indices, own, X.shape[0]))

    dtype = np.result_type(*(tile().values.dtype for tile in tiles))
    blocks = list(parallel.stream(gathered, pairwise(bounds), ahead=1))
    return Blocks(lambda number: blocks[number](), bounds, X.shape[0], int(starts[-1])), starts


def within(columns: Sparse, chosen: Array, is_kept: Array) -> Sparse:
    """The `chosen` columns, with only their entries in kept rows."""
    room = int((columns.starts[chosen + 1] - columns.starts[chosen]).sum()) + 1
    values, indices = np.empty(room, columns.values.dtype), np.empty(room, np.int32)
    starts = np.zeros(len(chosen) + 1, np.int64)
    transpose.keep_rows(columns.rows, chosen, is_kept, values, indices, starts)
    return Sparse(values[: starts[-1]], indices[: starts[-1]], starts, columns.shape[1])

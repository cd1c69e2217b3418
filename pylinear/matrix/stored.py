"""Matrices whose rows are in memory, dense or sparse."""

from abc import abstractmethod
from copy import copy
from functools import cached_property, reduce
from operator import iadd
from typing import Any, Self

import numpy as np

from pylinear import parallel
from pylinear._loops import products
from pylinear._loops.rows import Rows
from pylinear.arrays import Array, DType
from pylinear.matrix.base import Matrix

VECTOR_WIDTH = 4  # float64 values in an AVX2 register
PADDING_LIMIT = 1 << 17  # larger weights are not worth copying to pad them to whole registers
BLAS_TARGETS = 24  # from here BLAS repays packing its operands, and beats the loops on dense rows
BLOCK_CELLS = 1 << 20  # of a block of rows expanded for BLAS


class Stored(Matrix):
    """Rows that compiled loops can read one at a time, as coordinate descent needs."""

    values: Array
    bias = -1.0

    @abstractmethod
    def _compile(self) -> Rows: ...

    @abstractmethod
    def take(self, rows: Array) -> "Sparse":
        """A copy of X[rows] in float64, without the bias."""

    @abstractmethod
    def scaled(self, scale: Array, shift: Array) -> "Stored":
        """X·scale + shift on the stored entries alone."""

    @cached_property
    def rows(self) -> Rows:
        return self._compile()

    @property
    def n_stored_columns(self) -> int:
        return self.shape[1] - (self.bias >= 0)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "rows"}

    def with_bias(self, bias: float) -> Self:
        widened = copy(self)
        widened.shape = (self.shape[0], self.n_stored_columns + (bias >= 0))
        widened.bias = bias
        return widened

    def dot(self, W: Array) -> Array:
        out = np.empty((self.shape[0], W.shape[1]), order="F")
        W = _padded(W)

        def fill(start: int, stop: int) -> None:
            products.dot(self.rows, W, out, np.empty(W.shape[1]), start, stop)

        parallel.over_ranges(fill, self.shape[0], self._work(W.shape[1]))
        return out

    def transposed_dot(self, R: Array) -> Array:
        return self._accumulate(R, None)

    def weighted_normal_dot(self, R: Array, V: Array) -> Array:
        return self._accumulate(R, V)

    def _accumulate(self, R: Array, V: Array | None) -> Array:
        n_features, n_targets = self.shape[1], R.shape[1]
        sample = R[:: len(R) // 64 + 1]
        targets_per_row = np.count_nonzero(sample) / max(len(sample), 1)
        # Measured: all targets at once cost about as much as 1 + n_targets / 6 single ones.
        if targets_per_row <= 1 + n_targets / 6:
            by_target = None if V is None else np.ascontiguousarray(V.T)
            shape = (n_targets, n_features)
            return self._sum(products.add_by_target, (R, by_target), shape, n_targets).T
        together = None if V is None else _padded(V)
        width = _padded_width(n_features, n_targets)

        def add(X: Rows, out: Array, start: int, stop: int) -> None:
            products.add_together(X, R, together, out, np.zeros(width), start, stop)

        return self._sum(add, (), (n_features, width), n_targets)[:, :n_targets]

    def column_squares(self, R: Array) -> Array:
        shape = (R.shape[1], self.shape[1])
        return self._sum(products.add_squares, (R,), shape, R.shape[1]).T

    def row_squares(self) -> Array:
        out = np.empty(self.shape[0])
        parallel.over_ranges(
            lambda *span: products.square_rows(self.rows, out, *span), len(out), self.n_entries
        )
        return out

    def grams(self, R: Array, dtype: DType) -> Array:
        n_features, n_targets = self.shape[1], R.shape[1]
        row_length = self.n_entries / max(self.shape[0], 1)
        if outer_product_time(row_length) < blas_gram_time(n_features):
            shape = (n_targets, n_features, n_features)
            return self._sum(products.add_outer_products, (R,), shape, n_targets * row_length)
        grams = np.zeros((n_targets, n_features, n_features), dtype)
        for_target = parallel.each if self._work(n_targets * n_features) > 4e6 else map
        list(for_target(lambda j: self._add_gram(R[:, j], grams[j]), range(n_targets)))
        return grams

    def _add_gram(self, weights: Array, gram: Array) -> None:
        """Blocks of rows scaled by √|weight| go through BLAS's symmetric product."""
        n_features = self.shape[1]
        size = max(BLOCK_CELLS // n_features, n_features // 2)

        def block_gram(rows: Array) -> Array:
            block = self.dense_rows(rows, gram.dtype, np.sqrt(np.abs(weights[rows])))
            return np.asarray(block.T @ block)

        for chosen, combine in ((weights > 0, np.add), (weights < 0, np.subtract)):
            rows = np.flatnonzero(chosen)
            blocks = (rows[start : start + size] for start in range(0, len(rows), size))
            for part in parallel.stream(block_gram, blocks, ahead=1):
                combine(gram, part, out=gram)

    def dense_rows(self, rows: Array, dtype: DType, scale: Array | float = 1.0) -> Array:
        """X[rows] as a new array, with each row multiplied by its `scale`."""
        block = np.empty((len(rows), self.shape[1]), dtype)
        products.expand(self.rows, rows.astype(np.int64), scale * np.ones(len(rows)), block)
        return block

    def column_counts(self) -> Array:
        counts = np.zeros(self.shape[1], np.int64)
        products.count_columns(self.rows, counts, 0, self.shape[0])
        return counts

    def transposed(self) -> "tuple[Sparse, Array]":
        def count(start: int, stop: int) -> tuple[int, int, Array]:
            counts = np.zeros(self.shape[1], np.int64)
            products.count_columns(self.rows, counts, start, stop)
            return start, stop, counts

        parts = parallel.over_ranges(count, self.shape[0], self.n_entries)
        counts = np.array([part[2] for part in parts])
        starts = np.concatenate([[0], counts.sum(axis=0).cumsum()])
        cursors = starts[:-1] + counts.cumsum(axis=0) - counts
        values, indices = np.empty(self.n_entries), np.empty(self.n_entries, np.int32)
        parallel.each(
            lambda p: products.scatter_columns(self.rows, cursors[p], values, indices, *parts[p][:2]),
            range(len(parts)),
        )
        offsets = np.zeros(self.shape[1])
        offsets[self.n_stored_columns :] = self.bias
        return Sparse(values, indices, starts, self.shape[0]), offsets

    def _work(self, n_targets: float) -> float:
        return self.n_entries * (1 + n_targets / VECTOR_WIDTH)

    def _sum(
        self, loop: Any, arguments: tuple[Any, ...], shape: tuple[int, ...], n_targets: float
    ) -> Array:
        """Run a loop that adds into an array of `shape`; each thread has an array of its own."""

        def part(start: int, stop: int) -> Array:
            out = np.zeros(shape)
            loop(self.rows, *arguments, out, start, stop)
            return out

        total: Array = reduce(
            iadd, parallel.over_ranges(part, self.shape[0], self._work(n_targets))
        )
        return total


class Dense(Stored):
    def __init__(self, values: Array) -> None:
        self.values = values
        self.shape = (values.shape[0], values.shape[1])
        self.n_entries = values.size

    def _compile(self) -> Rows:
        return Rows(self.values.reshape(-1), None, None, self.values.shape[1], self.bias)

    def row_range(self, start: int, stop: int) -> Self:
        return type(self)(self.values[start:stop]).with_bias(self.bias)

    def take(self, rows: Array) -> "Sparse":
        block = self.values[rows].astype(np.float64)
        starts = np.concatenate([[0], np.count_nonzero(block, axis=1).cumsum()])
        return Sparse(block[block != 0], block.nonzero()[1].astype(np.int32), starts, block.shape[1])

    def scaled(self, scale: Array, shift: Array) -> "Dense":
        values = self.values * scale
        values += shift
        return Dense(values)

    def dot(self, W: Array) -> Array:
        if W.shape[1] < BLAS_TARGETS:
            return super().dot(W)
        out = np.empty((self.shape[0], W.shape[1]), order="F")
        size = max(BLOCK_CELLS // max(self.shape[1], W.shape[1]) // 4, 64)

        def fill(start: int) -> None:
            block = self.values[start : start + size].astype(np.float64, copy=False)
            np.matmul(W[: block.shape[1]].T, block.T, out=out[start : start + size].T)
            if self.bias > 0:
                out[start : start + size] += self.bias * W[-1]

        parallel.each(fill, range(0, self.shape[0], size))
        return out


class Sparse(Stored):
    """Compressed rows: int32 `indices`, ascending and distinct in each row; int64 `starts`."""

    def __init__(self, values: Array, indices: Array, starts: Array, n_columns: int) -> None:
        self.values, self.indices, self.starts = values, indices, starts
        self.shape = (len(starts) - 1, n_columns)
        self.n_entries = len(values)

    def _compile(self) -> Rows:
        return Rows(self.values, self.indices, self.starts, self.n_stored_columns, self.bias)

    def row_range(self, start: int, stop: int) -> Self:
        starts = self.starts[start : stop + 1]
        span = slice(starts[0], starts[-1])
        return type(self)(
            self.values[span], self.indices[span], starts - starts[0], self.n_stored_columns
        ).with_bias(self.bias)

    def take(self, rows: Array) -> "Sparse":
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate([[0], lengths.cumsum()])
        entries = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], lengths)
        values, indices = self.values[entries].astype(np.float64), self.indices[entries]
        return Sparse(values, indices.astype(np.int32), starts, self.n_stored_columns)

    def __add__(self, other: "Sparse") -> "Sparse":
        """The rows of both, one after the other."""
        values, indices = np.r_[self.values, other.values], np.r_[self.indices, other.indices]
        starts = np.r_[self.starts, self.n_entries + other.starts[1:]]
        return Sparse(values, indices, starts, self.shape[1])

    def scaled(self, scale: Array, shift: Array) -> "Sparse":
        values = scale[self.indices]
        values *= self.values
        if shift.any():
            values += shift[self.indices]
        return Sparse(values, self.indices, self.starts, self.shape[1])


def outer_product_time(row_length: float) -> float:
    """Measured nanoseconds for one row's share of a Gram matrix, by the loop."""
    return row_length * (4 + 0.5 * row_length)


def blas_gram_time(n_features: int) -> float:
    """Measured nanoseconds for one row's share of a float32 Gram matrix, by BLAS."""
    return 30 + n_features * (1 + n_features / 64)


def _padded_width(n_features: int, n_targets: int) -> int:
    if n_targets == 1 or n_features * n_targets > PADDING_LIMIT:
        return n_targets
    return -(-n_targets // VECTOR_WIDTH) * VECTOR_WIDTH


def _padded(W: Array) -> Array:
    """W in C order, with zero columns up to a whole number of vector registers."""
    width = _padded_width(W.shape[0], W.shape[1])
    if width == W.shape[1]:
        return np.ascontiguousarray(W, np.float64)
    padded = np.zeros((len(W), width))
    padded[:, : W.shape[1]] = W
    return padded

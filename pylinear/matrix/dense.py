"""Rows with every cell stored."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from pylinear import parallel
from pylinear._loops.rows import Rows
from pylinear.arrays import Array
from pylinear.matrix.sparse import Sparse
from pylinear.matrix.stored import Stored, targets_per_row

# Measured: BLAS beats the loops with this many targets, or with at most this many features.
BLAS_TARGETS, BLAS_FEATURES = 24, 32
BLOCK_CELLS = 1 << 17


class Dense(Stored):
    def __init__(self, values: Array, unit: float = 1.0) -> None:
        """`values` are float32 or float64, or int8 multiples of `unit`."""
        self.values, self.unit = values, unit
        self.shape = (values.shape[0], values.shape[1])
        self.n_entries = values.size

    def _compile(self) -> Rows:
        return Rows(
            self.values.reshape(-1), None, None, self.n_stored_columns, self.bias, self.unit
        )

    def row_range(self, start: int, stop: int) -> Self:
        return type(self)(self.values[start:stop], self.unit).with_bias(self.bias)

    def take(self, rows: Array) -> Dense:
        return Dense(self.values.take(rows, axis=0), self.unit).with_bias(self.bias)

    def compressed(self) -> Sparse:
        block = self._in_float64(slice(None))
        starts = np.concatenate([[0], np.count_nonzero(block, axis=1).cumsum()])
        return Sparse(
            block[block != 0], block.nonzero()[1].astype(np.int32), starts, block.shape[1]
        )

    def scaled(self, scale: Array, shift: Array) -> Dense:
        values = self.values * (self.unit * scale)
        values += shift
        return Dense(values)

    def dot(self, W: Array) -> Array:
        if not self._suits_blas(W.shape[1]):
            return super().dot(W)
        out = np.empty((self.shape[0], W.shape[1]), order="F")

        def fill(start: int, stop: int) -> None:
            for span, block in self._blocks(start, stop, W.shape[1]):
                np.matmul(W[: block.shape[1]].T, block.T, out=out[span].T)
                if self.bias > 0:
                    out[span] += self.bias * W[-1]

        parallel.over_ranges(fill, len(out), self._work(W.shape[1]))
        return out

    def transposed_dot(self, R: Array) -> Array:
        if not self._suits_blas(R.shape[1]) or targets_per_row(R) < R.shape[1] / 12:
            return super().transposed_dot(R)

        def add(_: Rows, out: Array, start: int, stop: int) -> None:
            for span, block in self._blocks(start, stop, R.shape[1]):
                # `@` would hold the GIL, as it does whenever its result is small.
                out[:, : block.shape[1]] += np.dot(R[span].T, block)
            if self.bias > 0:
                out[:, -1] = self.bias * R[start:stop].sum(axis=0)

        return self._sum(add, (), (R.shape[1], self.shape[1]), R.shape[1]).T

    def _suits_blas(self, n_targets: int) -> bool:
        return n_targets >= BLAS_TARGETS or self.shape[1] <= BLAS_FEATURES

    def _blocks(self, start: int, stop: int, n_targets: int) -> Iterator[tuple[slice, Array]]:
        """Rows in float64, few enough to stay in cache."""
        size = max(BLOCK_CELLS // (self.shape[1] + n_targets), 64)
        for first in range(start, stop, size):
            span = slice(first, min(first + size, stop))
            yield span, self._in_float64(span)

    def _in_float64(self, rows: slice) -> Array:
        if self.unit == 1:
            return self.values[rows].astype(np.float64, copy=False)
        return np.asarray(self.values[rows] * self.unit)

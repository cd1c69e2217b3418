"""Rows that are computed from others at each use, for features too large to hold."""

from collections.abc import Callable, Sequence

import numpy as np

from pylinear.arrays import Array, DType
from pylinear.matrix.base import Matrix
from pylinear.matrix.dense import Dense


class Computed(Matrix):
    """transform(source), row by row. A row that has weight 0 for every target is never computed."""

    def __init__(
        self, source: Matrix, transform: Callable[[Matrix], Dense], width: int, bias: float = -1.0
    ) -> None:
        self.source, self.transform, self.width, self.bias = source, transform, width, bias
        self.shape = (source.shape[0], width + (bias >= 0))
        self.n_entries = source.shape[0] * width

    def dot(self, W: Array) -> Array:
        return self.stored().dot(W)

    def transposed_dot(self, R: Array) -> Array:
        X, R = self._in_use(R)
        return X.transposed_dot(R)

    def weighted_normal_dot(self, R: Array, V: Array, dtype: DType = np.float64) -> Array:
        X, R = self._in_use(R)
        return X.weighted_normal_dot(R, V, dtype)

    def add_grams(self, R: Array, out: Sequence[Array]) -> None:
        X, R = self._in_use(R)
        X.add_grams(R, out)

    def column_squares(self, R: Array) -> Array:
        X, R = self._in_use(R)
        return X.column_squares(R)

    def row_squares(self) -> Array:
        return self.stored().row_squares()

    def row_range(self, start: int, stop: int) -> Computed:
        return Computed(self.source.row_range(start, stop), self.transform, self.width, self.bias)

    def take(self, rows: Array) -> Computed:
        return Computed(self.source.take(rows), self.transform, self.width, self.bias)

    def with_bias(self, bias: float) -> Computed:
        return Computed(self.source, self.transform, self.width, bias)

    def stored(self) -> Dense:
        return self.transform(self.source).with_bias(self.bias)

    def _in_use(self, R: Array) -> tuple[Dense, Array]:
        rows = np.flatnonzero(R.any(axis=1))
        return self.take(rows).stored(), R[rows]

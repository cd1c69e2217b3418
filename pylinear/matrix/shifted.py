"""Sparse rows plus a constant row, without making them dense."""

from collections.abc import Sequence

import numpy as np

from pylinear.arrays import Array
from pylinear.matrix.base import Matrix
from pylinear.matrix.blocks import Blocks
from pylinear.matrix.stored import Stored


class Shifted(Matrix):
    """S + 1·shiftᵀ"""

    def __init__(self, stored: Stored | Blocks, shift: Array) -> None:
        self.stored, self.shift = stored, shift
        self.shape, self.n_entries = stored.shape, stored.n_entries

    def dot(self, W: Array) -> Array:
        scores = self.stored.dot(W)
        scores += self.shift @ W
        return scores

    def transposed_dot(self, R: Array) -> Array:
        return np.asarray(self.stored.transposed_dot(R) + np.outer(self.shift, R.sum(axis=0)))

    def add_grams(self, R: Array, out: Sequence[Array]) -> None:
        means = self.stored.transposed_dot(R) + np.outer(self.shift, R.sum(axis=0) / 2)
        for weights, mean, gram in zip(R.T, means.T, out, strict=True):
            # The terms can cancel, so float32 would not be enough.
            total = np.column_stack([mean, self.shift]) @ np.vstack([self.shift, mean])
            self.stored.add_grams(weights[:, None], [total])
            gram += total

    def column_squares(self, R: Array) -> Array:
        shift = self.shift[:, None]
        cross = shift * (2 * self.stored.transposed_dot(R) + shift * R.sum(axis=0))
        return np.asarray(self.stored.column_squares(R) + cross)

    def row_squares(self) -> Array:
        cross = 2 * self.stored.dot(self.shift[:, None])[:, 0] + self.shift @ self.shift
        return np.asarray(np.maximum(self.stored.row_squares() + cross, 0))

    def row_range(self, start: int, stop: int) -> Shifted:
        return Shifted(self.stored.row_range(start, stop), self.shift)

    def take(self, rows: Array) -> Shifted:
        return Shifted(self.stored.take(rows), self.shift)

    def with_bias(self, bias: float) -> Shifted:
        return self if bias < 0 else Shifted(self.stored.with_bias(bias), np.append(self.shift, 0))

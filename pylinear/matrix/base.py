"""What a solver may ask of the data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from pylinear.arrays import Array, DType


class Matrix(ABC):
    """X, of shape (n_samples, n_features). Each column of W, V and R belongs to one target."""

    shape: tuple[int, int]
    n_entries: int  # what one pass reads

    @abstractmethod
    def dot(self, W: Array) -> Array:
        """XW, in Fortran order."""

    @abstractmethod
    def transposed_dot(self, R: Array) -> Array:
        """XᵀR"""

    def weighted_normal_dot(self, R: Array, V: Array, dtype: DType = np.float64) -> Array:
        """Xᵀ(R ∘ XV), to at least the precision of `dtype`."""
        return self.transposed_dot(R * self.dot(V))

    @abstractmethod
    def add_grams(self, R: Array, out: Sequence[Array]) -> None:
        """out[j] += Xᵀ diag(R[:, j]) X, to at least the precision of `out`."""

    def grams(self, R: Array, dtype: DType) -> Array:
        """Xᵀ diag(R[:, j]) X for each j, stacked."""
        out = np.zeros((R.shape[1], self.shape[1], self.shape[1]), dtype)
        self.add_grams(R, list(out))
        return out

    @abstractmethod
    def column_squares(self, R: Array) -> Array:
        """(X ∘ X)ᵀR, the diagonals of `grams`."""

    @abstractmethod
    def row_squares(self) -> Array:
        """‖xᵢ‖² for each row."""

    @abstractmethod
    def row_range(self, start: int, stop: int) -> Self:
        """X[start:stop], sharing memory with X."""

    @abstractmethod
    def take(self, rows: Array) -> Matrix:
        """A copy of X[rows]."""

    @abstractmethod
    def with_bias(self, bias: float) -> Matrix:
        """X with a last column of `bias`, which takes no memory; X itself if `bias` is negative."""

"""Nyström features (Williams and Seeger, 2001): φ(x) = k(x, landmarks)·L⁻ᵀ.

L is the Cholesky factor of the landmarks' own kernel matrix. Prediction multiplies the weights by
L⁻ᵀ instead, so it costs no more than the kernel.
"""

from functools import cached_property

import numpy as np

from pylinear.arrays import Array, checked
from pylinear.errors import PylinearError
from pylinear.features.kernel import Points
from pylinear.features.landmarks import Landmarks, Owners
from pylinear.matrix import Matrix, Sparse, Stored

# Landmarks may repeat. This ridge also keeps L⁻ᵀ from magnifying float32's rounding past 1e-4.
RIDGE = 1e-6


class Nystroem(Landmarks):
    def __init__(self, sigma: float, seed: int, landmarks: Sparse, whitening: Array) -> None:
        super().__init__(sigma, seed, landmarks)
        self.whitening = whitening

    @classmethod
    def fit(cls, sigma: float, seed: int, landmarks: Sparse) -> Nystroem:
        points = Points.of(landmarks, sigma, np.float64)
        kernel = points.kernel(points, np.empty((len(points), len(points))))
        np.fill_diagonal(kernel, 1 + RIDGE)
        try:
            whitening = np.triu(np.linalg.inv(np.linalg.cholesky(kernel.T, upper=True)))
        except np.linalg.LinAlgError:
            raise PylinearError(f"the features are too large for sigma = {sigma:g}") from None
        whitening[np.abs(whitening) < 1e-15] = 0
        return cls(sigma, seed, landmarks, whitening.astype(np.float32))

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {"whitening": self.whitening}

    def unwhitened(self, weights: Array) -> Array:
        """The weights that give the same scores with `Landmarks`."""
        return np.asarray(self._whitening_in_float64 @ weights)

    def dot(self, X: Matrix, weights: Array) -> Array:
        return super().dot(X, self.unwhitened(weights))

    @cached_property
    def _whitening_in_float64(self) -> Array:
        return self.whitening.astype(np.float64)

    @cached_property
    def _precise_points(self) -> Points:
        """Whitening magnifies the kernel's errors, which weights of moderate size do not."""
        return Points.of(self.landmarks, self.sigma, np.float64)

    def _fill(self, X: Stored, out: Array) -> None:
        points = self._precise_points
        np.matmul(points.beside(X).kernel(points, np.empty_like(out)), self.whitening, out=out)


def restore(
    sigma: float, seed: int, n_inputs: int, arrays: dict[str, Array], n_paired: int = 0
) -> Landmarks:
    """`n_paired` is the number of classes, if the model is of pairs."""
    values = checked(arrays, "values", np.float64, None)
    starts = checked(arrays, "starts", np.int64, None)
    indices, count = checked(arrays, "indices", np.int32, len(values)), len(starts) - 1
    if count < 0 or starts[0] or starts[-1] != len(values) or (starts[1:] < starts[:-1]).any():
        raise ValueError("the mapping's landmarks are not whole rows")
    if ((indices < 0) | (indices >= n_inputs)).any():
        raise ValueError("the mapping's landmarks name a feature that the model lacks")
    landmarks = Sparse(values, indices, starts, n_inputs)
    if "whitening" in arrays:
        whitening = checked(arrays, "whitening", np.float32, count, count)
        return Nystroem(sigma, seed, landmarks, whitening)
    if "classes" not in arrays:
        return Landmarks(sigma, seed, landmarks)
    classes = checked(arrays, "classes", np.int64, count)
    if not n_paired or ((classes < 0) | (classes >= n_paired)).any():
        raise ValueError("the mapping's landmarks name a class that is in no pair")
    return Landmarks(sigma, seed, landmarks, Owners(classes, n_paired))

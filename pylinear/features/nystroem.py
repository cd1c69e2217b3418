"""Nyström features (Williams and Seeger, 2001): φ(x) = k(x, landmarks)·L⁻ᵀ.

L is the Cholesky factor of the landmarks' own kernel matrix.
"""

from functools import cached_property

import numpy as np

from pylinear.arrays import Array, checked
from pylinear.errors import PylinearError
from pylinear.features.distances import Anchors
from pylinear.features.mapping import Mapping
from pylinear.matrix import Sparse, Stored

# Landmarks may repeat. This ridge also keeps L⁻ᵀ from magnifying float32's rounding past 1e-4.
RIDGE = 1e-6
# A squared distance in σs; the kernel beyond is below 1e-13, and would turn subnormal.
FARTHEST = 60.0


class Nystroem(Mapping):
    name = "nystroem"

    def __init__(self, sigma: float, seed: int, landmarks: Sparse, whitening: Array) -> None:
        self.sigma, self.seed, self.landmarks, self.whitening = sigma, seed, landmarks, whitening
        self.n_outputs = landmarks.shape[0]

    @classmethod
    def fit(cls, sigma: float, seed: int, landmarks: Sparse) -> Nystroem:
        kernel = _kernel(Anchors(landmarks, sigma), landmarks, np.dtype(np.float64))
        np.fill_diagonal(kernel, 1 + RIDGE)
        try:
            whitening = np.triu(np.linalg.inv(np.linalg.cholesky(kernel.T, upper=True)))
        except np.linalg.LinAlgError:
            raise PylinearError(f"the features are too large for sigma = {sigma:g}") from None
        whitening[np.abs(whitening) < 1e-15] = 0
        return cls(sigma, seed, landmarks, whitening.astype(np.float32))

    @classmethod
    def restore(cls, sigma: float, seed: int, n_inputs: int, arrays: dict[str, Array]) -> Nystroem:
        values = checked(arrays, "values", np.float64, None)
        starts = checked(arrays, "starts", np.int64, None)
        indices, count = checked(arrays, "indices", np.int32, len(values)), len(starts) - 1
        if count < 1 or starts[0] or starts[-1] != len(values) or (starts[1:] < starts[:-1]).any():
            raise ValueError("the mapping's landmarks are not whole rows")
        if ((indices < 0) | (indices >= n_inputs)).any():
            raise ValueError("the mapping's landmarks name a feature that the model lacks")
        whitening = checked(arrays, "whitening", np.float32, count, count)
        return cls(sigma, seed, Sparse(values, indices, starts, n_inputs), whitening)

    def arrays(self) -> dict[str, Array]:
        parts = {name: getattr(self.landmarks, name) for name in ("values", "indices", "starts")}
        return parts | {"whitening": self.whitening}

    @cached_property
    def _anchors(self) -> Anchors:
        return Anchors(self.landmarks, self.sigma)

    def _fill(self, X: Stored, out: Array) -> None:
        np.matmul(_kernel(self._anchors, X, out.dtype), self.whitening, out=out)


def _kernel(anchors: Anchors, X: Stored, dtype: np.dtype[np.floating]) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        exponents = np.fmin(anchors.squared_distances(X), FARTHEST).astype(dtype, copy=False)
    exponents *= -0.5
    return np.exp(exponents, out=exponents)

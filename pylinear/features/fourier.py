"""Random Fourier features: φ(x) = √(1/D)·[sin Wx, cos Wx], for D frequencies.

Independent Gaussian frequencies are from Rahimi and Recht (2007), orthogonal ones from Yu et al.
(2016). W is kept multiplied by σ, so that float32 holds it at any σ.
"""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from pylinear import memory, parallel
from pylinear.arrays import Array, DType, checked
from pylinear.errors import PylinearError
from pylinear.features.mapping import Mapping
from pylinear.matrix import Stored

MAX_MATRIX_BYTES = 1 << 30
# float32 gives a phase of this size to about 1e-4; larger ones are found in float64.
FLOAT32_PHASE = 500
FLOAT64_PHASE = 1e15  # beyond, a phase is all rounding error
BLAS_DENSITY = 0.08  # measured: from here, expanding rows for BLAS beats the sparse loop


class Waves(Mapping):
    """Sines and cosines of phases."""

    @abstractmethod
    def _phases(self, X: Stored, dtype: DType) -> Array:
        """XWᵀ, to at least this precision."""

    def _fill(self, X: Stored, out: Array) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            longest = np.sqrt(X.row_squares().max())
            if longest / self.sigma <= FLOAT32_PHASE:
                phases = self._phases(X, out.dtype)
            else:
                phases = self._phases(X, np.float64)
                if not np.abs(phases).max() < FLOAT64_PHASE:
                    raise PylinearError(f"the features are too large for sigma = {self.sigma:g}")
                phases -= 2 * np.pi * np.rint(phases / (2 * np.pi))
        phases = np.ascontiguousarray(phases, out.dtype)
        half = self.n_outputs // 2
        np.sin(phases, out=out[:, :half])
        np.cos(phases, out=out[:, half:])
        out *= self.amplitude

    @property
    def amplitude(self) -> float:
        return float((self.n_outputs // 2) ** -0.5)


class Fourier(Waves):
    def __init__(self, name: str, sigma: float, seed: int, frequencies: Array) -> None:
        """`frequencies` is σWᵀ, of shape (n_inputs, D)."""
        self.name, self.sigma, self.seed, self.frequencies = name, sigma, seed, frequencies
        self.n_outputs = 2 * frequencies.shape[1]

    @classmethod
    def restore(
        cls, name: str, sigma: float, seed: int, n_inputs: int, arrays: dict[str, Array]
    ) -> Fourier:
        frequencies = checked(arrays, "frequencies", np.float32, n_inputs, None)
        if not frequencies.shape[1]:
            raise ValueError("the mapping has no frequencies")
        return cls(name, sigma, seed, frequencies)

    def arrays(self) -> dict[str, Array]:
        return {"frequencies": self.frequencies}

    @cached_property
    def _in_float64(self) -> Array:
        return self.frequencies.astype(np.float64)

    def _phases(self, X: Stored, dtype: DType) -> Array:
        if X.n_entries < BLAS_DENSITY * X.shape[0] * X.shape[1]:
            return X.dot(self._in_float64) / self.sigma
        rows = X.dense_rows(np.arange(X.shape[0]), dtype, 1 / self.sigma)
        return np.asarray(rows @ (self.frequencies if dtype == np.float32 else self._in_float64))


def has_room(n_inputs: int, n_frequencies: int) -> bool:
    return 4 * n_inputs * n_frequencies <= MAX_MATRIX_BYTES


def require_room(n_inputs: int, n_frequencies: int) -> None:
    if not has_room(n_inputs, n_frequencies):
        size, limit = map(memory.describe, (4 * n_inputs * n_frequencies, MAX_MATRIX_BYTES))
        raise PylinearError(
            f"{n_frequencies} frequencies of {n_inputs} features would take {size}, "
            f"and the limit is {limit}; use --nystroem or fewer --components"
        )


def gaussian(n_inputs: int, n_frequencies: int, seed: int) -> Array:
    """σWᵀ with independent standard normal entries."""
    return np.random.default_rng(seed).standard_normal((n_inputs, n_frequencies), np.float32)


def orthogonal(n_inputs: int, n_frequencies: int, seed: int, fixed_norm: bool = False) -> Array:
    """σWᵀ in independent blocks of orthogonal frequencies, with χ-distributed or fixed lengths."""
    if not n_inputs:
        return np.zeros((0, n_frequencies), np.float32)
    random = np.random.default_rng(seed)
    n_whole, rest = divmod(n_frequencies, n_inputs)
    shapes = [(n_whole, n_inputs, n_inputs), (rest > 0, n_inputs, rest)]
    draws = [random.standard_normal(tuple(map(int, s)), np.float32) for s in shapes if s[0]]
    frequencies = np.hstack(parallel.each(_orthonormal_columns, draws))
    squares = n_inputs if fixed_norm else random.chisquare(n_inputs, n_frequencies)
    frequencies *= np.sqrt(squares, dtype=np.float32)
    return frequencies


def _orthonormal_columns(draws: Array) -> Array:
    """The Q of each matrix's QR, side by side. A positive diagonal of R makes Q uniform."""
    _, n_rows, n_columns = draws.shape
    if n_rows >= 4 * n_columns + 32:
        # A tall Gaussian matrix is so well conditioned that Cholesky gives R, and far sooner.
        Q = draws @ np.linalg.inv(np.linalg.cholesky(draws.mT @ draws)).mT
    else:
        Q, R = np.linalg.qr(draws)
        Q *= np.copysign(1, R.diagonal(axis1=1, axis2=2))[:, None]
    return np.ascontiguousarray(Q.transpose(1, 0, 2).reshape(n_rows, -1))

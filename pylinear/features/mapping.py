"""Features φ(x) whose inner products approximate the kernel exp(−‖x − y‖² / 2σ²)."""

from abc import ABC, abstractmethod

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array, DType
from pylinear.matrix import Dense, Matrix, Stored

BLOCK_CELLS = 1 << 20  # of input or output, so that a block's temporaries stay in cache


class Mapping(ABC):
    name: str
    sigma: float
    seed: int
    n_outputs: int

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """What `restore` needs."""

    @abstractmethod
    def _fill(self, X: Stored, out: Array) -> None:
        """Write φ(X) for a block of rows, in the precision of `out`."""

    def transform(self, X: Matrix, dtype: DType = np.float32) -> Array:
        """φ(X). Sampling error dwarfs the rounding of float32."""
        out = np.empty((X.shape[0], self.n_outputs), dtype)
        parallel.each(lambda block: self._fill(block[1], out[block[0]]), self._blocks(X))
        return out

    def stored(self, X: Matrix, bits: int | None = None) -> Dense:
        """φ(X) for training. In 8 bits, the rounding is still far below the sampling error."""
        if bits != 8:
            return Dense(self.transform(X))
        out, unit = np.empty((X.shape[0], self.n_outputs), np.int8), self.amplitude / 127

        def fill(block: tuple[slice, Stored]) -> None:
            features = self.transform(block[1])
            features /= unit
            np.rint(features, out=out[block[0]], casting="unsafe")

        parallel.each(fill, self._blocks(X))
        return Dense(out, unit)

    @property
    def amplitude(self) -> float:
        """The largest size of a feature."""
        return 1.0

    def restricted(self, start: int, stop: int) -> Mapping:
        """That of the cell which owns these rows of a model's weights."""
        return self

    def dot(self, X: Matrix, weights: Array) -> Array:
        """φ(X) @ weights, without holding all of φ(X)."""
        scores = np.empty((X.shape[0], weights.shape[1]))

        def fill(block: tuple[slice, Stored]) -> None:
            scores[block[0]] = Dense(self.transform(block[1])).dot(weights)

        parallel.each(fill, self._blocks(X))
        return scores

    def _blocks(self, X: Matrix) -> list[tuple[slice, Stored]]:
        assert isinstance(X, Stored), "the kernel ignores shifts, so none is ever applied"
        n_rows = X.shape[0]
        size = max(BLOCK_CELLS // max(self.n_outputs, X.n_entries // max(n_rows, 1)), 16)
        spans = [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
        return [(span, X.row_range(span.start, span.stop)) for span in spans]

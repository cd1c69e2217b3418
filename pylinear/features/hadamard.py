"""Structured orthogonal random features: W = (√d/σ)·HD₁HD₂HD₃ (Yu et al., 2016).

H is the normalised Walsh-Hadamard matrix and each D holds random signs, so a block of d frequencies
takes d·log d operations for a row, and 3d bytes.
"""

from functools import cached_property

import numpy as np

from pylinear._loops import hadamard
from pylinear.arrays import Array, DType, checked
from pylinear.features.fourier import Fourier, Waves, has_room
from pylinear.matrix import Stored

# All frequencies have one length, which biases the kernel by about 1/d; padding makes that small.
MIN_SIZE = 64
BLOCK_CELLS = 1 << 15  # for each of the rows that the loop rotates at once


class Hadamard(Waves):
    name = "sorf"

    def __init__(self, sigma: float, seed: int, n_inputs: int, signs: Array, count: int) -> None:
        self.sigma, self.seed, self.n_inputs, self.signs = sigma, seed, n_inputs, signs
        self.n_outputs = 2 * count

    @classmethod
    def draw(cls, sigma: float, seed: int, n_inputs: int, count: int) -> Hadamard:
        random = np.random.default_rng(seed)
        signs = random.choice(np.array([-1, 1], np.int8), _shape(n_inputs, count))
        return cls(sigma, seed, n_inputs, signs, count)

    @classmethod
    def restore(cls, sigma: float, seed: int, n_inputs: int, arrays: dict[str, Array]) -> Hadamard:
        count = int(checked(arrays, "count", np.int64))
        signs = checked(arrays, "signs", np.int8, *_shape(n_inputs, count))
        if count < 1 or (np.abs(signs) != 1).any():
            raise ValueError("the mapping's signs are not all 1 or -1")
        return cls(sigma, seed, n_inputs, signs, count)

    def arrays(self) -> dict[str, Array]:
        return {"signs": self.signs, "count": np.array(self.n_outputs // 2, np.int64)}

    def _phases(self, X: Stored, dtype: DType) -> Array:
        count, size = self.n_outputs // 2, self.signs.shape[2]
        row_length = X.n_entries / X.shape[0]
        # Measured: a sign costs the transform as much as 5 products cost the sparse loop.
        is_very_sparse = row_length < min(5 * self.signs.size / count, size / 64)
        if is_very_sparse and has_room(self.n_inputs, count):
            return self._explicit._phases(X, dtype)
        phases = np.empty((X.shape[0], count), dtype)
        step = hadamard.WIDTH * (1 + BLOCK_CELLS // size)
        for start in range(0, len(phases), step):
            rows = np.arange(start, min(start + step, len(phases)))
            block = X.dense_rows(rows, dtype, 1 / (self.sigma * size))
            scratch = np.empty((size, hadamard.WIDTH), dtype)
            hadamard.rotate(block, self.signs, scratch, phases[start : start + step])
        return phases

    @cached_property
    def _explicit(self) -> Fourier:
        """The same W as a matrix, for very sparse rows. Its rows are D₃HD₂HD₁H of unit vectors."""
        count, size = self.n_outputs // 2, self.signs.shape[2]
        frequencies = np.empty((self.n_inputs, count), np.float32)
        scratch, width = np.empty((size, hadamard.WIDTH), np.float32), 4 * hadamard.WIDTH
        for start in range(0, count, width):
            first, second, third = self.signs[start // size]
            units = np.eye(min(width, count - start), size, start % size, np.float32) / size
            reversed_signs = np.array([[second, first, np.ones(size, np.int8)]])
            hadamard.rotate(units, reversed_signs, scratch, units)
            frequencies[:, start : start + width] = (units * third)[:, : self.n_inputs].T
        return Fourier(self.name, self.sigma, self.seed, frequencies)


def _shape(n_inputs: int, count: int) -> tuple[int, int, int]:
    size = max(MIN_SIZE, 1 << (n_inputs - 1).bit_length())
    return -(-count // size), 3, size

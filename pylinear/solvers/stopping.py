"""When a solver may stop, and what it then returns."""

from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array

# Sums over millions of rows are not known better than this, relative to their size.
ROUNDING = 1e-13


class Goal(NamedTuple):
    """A bound on the duality gap, relative to the objective and to its fall from w = 0.

    The second matters when C is tiny: w = 0 is then nearly optimal by value, and predicts nothing.
    """

    tolerance: float
    value_at_zero: Array  # (targets,)
    negligible: float = 0.0  # a gap that is always small enough

    def allowed_gap(self, value: Array) -> Array:
        scale = np.minimum(np.abs(value), self.value_at_zero - value)
        floor = np.maximum(ROUNDING * np.abs(value), self.negligible)
        return np.asarray(np.maximum(self.tolerance * scale, floor))

    def fraction_reached(self, value: Array, gap: Array) -> float:
        """For a progress bar: how far the gaps have fallen, on a logarithmic scale."""
        excess = np.log(np.maximum(gap / np.maximum(self.allowed_gap(value), 1e-300), 1))
        return float(np.mean(1 / (1 + excess / 4)))

    def take(self, targets: Array) -> Goal:
        return self._replace(value_at_zero=self.value_at_zero[targets])


class Solution(NamedTuple):
    """Every field but `weights` has shape (targets,)."""

    weights: Array  # (n_weights, targets)
    value: Array
    gap: Array  # the value exceeds the optimum by no more than this
    iterations: Array
    converged: Array

    @classmethod
    def blank(cls, n_weights: int, n_targets: int) -> Solution:
        value, gap = np.zeros((2, n_targets))
        counts, flags = np.zeros(n_targets, int), np.zeros(n_targets, bool)
        return cls(np.zeros((n_weights, n_targets)), value, gap, counts, flags)

    def put(self, targets: Array, part: Solution) -> None:
        for whole, piece in zip(self, part, strict=True):
            whole[..., targets] = piece

"""A bias in dual ascent, by the proximal method (Rockafellar, 1976).

A constant column B is in every row, so a step on one row is undone by the steps on the others, the
more so the longer B is beside the rest. Ascent therefore sees a shorter stand-in, which holds the
intercept b too firmly, but to a point that keeps moving to where b has got. An unpenalised bias is
the case where B is infinite.
"""

import math
from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array

SHARE = 0.05  # of the dual's diagonal, which the stand-in may have
MAX_SHORTENING = 100  # or b could take too many moves to get far


class Bias(NamedTuple):
    length: float  # B; negative if there is none
    is_free: bool

    def stand_in(self, mean_square: float, cost: float) -> float:
        """The column that ascent sees, given the mean ‖x‖² with this one."""
        diagonal = max(mean_square - self.length * self.length, 0) + 0.5 / max(cost, 1e-100)
        short = math.sqrt(SHARE * diagonal)
        return short if self.is_free else min(self.length, max(short, self.length / MAX_SHORTENING))


class Tether:
    """It changes `weights`, the stand-in's row of W, in place; b is `column` times that."""

    def __init__(self, bias: Bias, column: float, weights: Array, duals: Array) -> None:
        self.column, self.weights, self.duals = column, weights, duals
        self.ratio = column / bias.length if column > 0 else 1.0  # of the true weights to these
        self.share = 0.0 if bias.is_free else self.ratio**2  # of ½‖weights‖², the true penalty
        self.is_needed = self.share < 1

    def surplus_and_gap(self) -> tuple[float, float]:
        """How far ½‖W‖² overstates the penalty, and the duality gap beyond the rows' own.

        As in Newton's method, the gap for a free bias holds for intercepts within 1 + |b|.
        """
        if not self.is_needed:
            return 0, 0
        surplus, pull = (1 - self.share) * np.vdot(self.weights, self.weights) / 2, self._pull()
        if self.share:
            return float(surplus), float(np.vdot(pull, pull)) / (2 * self.share)
        return float(surplus), float(np.vdot(abs(pull), 1 / self.column + abs(self.weights)))

    def move(self) -> Array:
        """Tie b to where it is; return the change of `weights`."""
        self.weights += (pull := self._pull())
        return pull

    def _pull(self) -> Array:
        return np.asarray(self.column * self.duals.sum(axis=0) - self.share * self.weights)

"""A cheap stand-in M for the Hessian, in which an L1 norm's proximal step is easy to find.

For each column of scores, XᵀDX is the Hessian of the centred columns plus ΣD·mean·meanᵀ. M keeps
the diagonal of the first term and all of the second, which is very stiff if columns have one sign.
A step in such a metric needs only one root (Becker and Fadili, 2012).
"""

from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.objectives.losses import TINY
from pylinear.objectives.objective import Point, stacked, unstacked
from pylinear.objectives.penalties import column_dots

LEAST_VARIANCE = 1e-6  # of a column's square, for one that is constant
FLAT = 1e-12  # the least curvature that is assumed
MAX_TRIALS = 30
ROOT_ERROR = 1e-4  # of the step's squared size


class Metric(NamedTuple):
    """For some features. Its methods take and return their weights, stacked."""

    diagonal: Array  # (weights, 1)
    means: Array  # (features, width)
    total: Array  # ΣD, for each column of scores

    @classmethod
    def at(cls, point: Point) -> Metric:
        """For all features, at a point with one target."""
        squares, (sums, total) = point.loss_diagonal(), point.curvature_sums()
        means = sums / (total + TINY)
        variances = squares - (sums * means).reshape(-1, 1)
        diagonal = np.maximum(variances, LEAST_VARIANCE * squares) + FLAT
        point.objective.penalty.add_hessian_dot(diagonal, np.ones(squares.shape))
        return cls(diagonal, means, total)

    @property
    def width(self) -> int:
        return len(self.total)

    def weights_of(self, features: Array) -> Array:
        places: Array = self.width * features[:, None] + np.arange(self.width)
        return places.ravel()

    def take(self, features: Array) -> Metric:
        return Metric(self.diagonal[self.weights_of(features)], self.means[features], self.total)

    def square(self, step: Array) -> float:
        """stepᵀ·M·step"""
        shifts = column_dots(self.means, unstacked(step, self.width))
        return float(np.vdot(step, self.diagonal * step) + self.total @ shifts**2)

    def proximal_step(self, w: Array, gradient: Array, l1: Array, length: float) -> Array:
        """The step s that minimises gradient·s + sᵀMs/(2·length) + Σ l1·|w + s|.

        Once the shift of the mean score is known, each weight's step follows by itself. That shift
        is found by Newton's method, within a bracket.
        """
        w, gradient, l1, diagonal = (
            unstacked(a, self.width) for a in (w, gradient, l1, self.diagonal)
        )
        unshifted, limits = w - length * gradient / diagonal, length * l1 / diagonal
        responses = self.total * self.means / diagonal
        shift, (low, high) = np.zeros(self.width), np.outer([-np.inf, np.inf], np.ones(self.width))
        for _ in range(MAX_TRIALS):
            new = unshifted - shift * responses
            new -= new.clip(-limits, limits)
            step = new - w
            error = shift - column_dots(self.means, step)
            if self.total @ error**2 <= ROOT_ERROR * np.vdot(step, diagonal * step):
                break
            low, high = np.where(error < 0, shift, low), np.where(error > 0, shift, high)
            shift = shift - error / (1 + column_dots(self.means, responses * (new != 0)))
            is_outside = (shift < low) | (shift > high)
            shift[is_outside] = (low[is_outside] + high[is_outside]) / 2
        return stacked(step, self.width)

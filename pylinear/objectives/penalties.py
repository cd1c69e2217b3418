"""The penalty on the weights: L2, L1 or both, with or without a free intercept."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array

# steps -> the slope and curvature of a convex function at each; a step of NaN is not asked for
type Derivatives = Callable[[Array], tuple[Array, Array]]


class Penalty(NamedTuple):
    """l1·‖w‖₁ + ½·l2·‖w‖² + intercept_slope·b, for each column of W.

    A column has `width` weights for each of `n_columns` features. With a free intercept, those of
    the last feature are b, and are not part of w. Only the one-class SVM has a slope.
    """

    n_columns: int
    width: int = 1
    l1: float = 0.0
    l2: float = 1.0
    free_intercept: bool = False
    intercept_slope: float = 0.0

    @property
    def n_weights(self) -> int:
        return self.n_columns * self.width

    @property
    def intercepts(self) -> slice:
        """The rows of W that are free."""
        return slice(self.n_weights - self.width * self.free_intercept, None)

    @property
    def is_penalised(self) -> Array:
        mask = np.ones(self.n_weights, bool)
        mask[self.intercepts] = False
        return mask

    def value(self, W: Array) -> Array:
        w, total = self._penalised(W), self.intercept_slope * W[self.intercepts].sum(axis=0)
        if self.l1:
            total += self.l1 * np.abs(w).sum(axis=0)
        return np.asarray(total + self.l2 / 2 * column_dots(w, w))

    def square(self, V: Array) -> Array:
        """‖v‖², without the intercepts."""
        return column_dots(self._penalised(V), self._penalised(V))

    def add_hessian_dot(self, total: Array, V: Array) -> Array:
        if self.l2:
            self._penalised(total)[...] += self._penalised(V if self.l2 == 1 else self.l2 * V)
        return total

    def add_gradient(self, total: Array, W: Array) -> Array:
        """Add the gradient of the smooth terms, which are all but the L1 norm."""
        total[self.intercepts] += self.intercept_slope
        return self.add_hessian_dot(total, W)

    def along(self, W: Array, V: Array) -> Derivatives:
        """Slope and curvature of the smooth terms at W + step·V."""
        slope = self.l2 * column_dots(self._penalised(W), self._penalised(V))
        slope += self.intercept_slope * V[self.intercepts].sum(axis=0)
        curvature = self.l2 * self.square(V)
        return lambda steps: (slope + steps * curvature, curvature)

    def feasible_scale(self, image: Array) -> Array:
        """The largest θ ≤ 1 for which the conjugate is finite at θ·image."""
        if self.l2:
            return np.ones(image.shape[1])
        largest = np.abs(self._penalised(image)).max(axis=0, initial=self.l1)
        return np.asarray(self.l1 / largest)

    def conjugate(self, image: Array) -> Array:
        """max over w of image·w − penalty(w), where the image is known to make that finite."""
        if not self.l2:
            return np.zeros(image.shape[1])
        excess = np.maximum(np.abs(image) - self.l1, 0) if self.l1 else image
        return self.square(excess) / (2 * self.l2)

    def _penalised(self, W: Array) -> Array:
        return W[: self.intercepts.start]


def column_dots(A: Array, B: Array) -> Array:
    if A.shape[1] > 1 and A.strides[1] < A.strides[0]:  # one pass, and not one for each column
        return np.asarray(np.einsum("ij,ij->j", A, B))
    return np.asarray(np.vecdot(A.T, B.T))

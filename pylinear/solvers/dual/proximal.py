"""Proximal-point acceleration for dual coordinate ascent (Rockafellar, 1976).

A column that most rows have, such as the bias, couples all dual variables and slows ascent. Adding
a proximal term (ρⱼ/2)·(wⱼ − cⱼ)² for each such column j weakens that coupling: a step then changes
wⱼ by only 1/(1 + ρⱼ) of the usual amount, a factor that is called the column's *damping* here. So
w = centre + damping·Xᵀα, and the centre keeps moving until the term vanishes. The same term lets
ascent handle a free intercept, which would otherwise constrain the sum of the duals.
"""

from collections.abc import Callable

import numpy as np

from pylinear.arrays import Array
from pylinear.matrix import Stored
from pylinear.matrix.blocks import Blocks
from pylinear.objectives.penalties import column_dots

BIAS_PART = 0.05  # the most that the bias may add to the diagonal of the dual's Hessian
LEAST_DAMPING = 1e-4  # or a weight could need too many moves of its centre to get far
# ρⱼ is this times the root of the loss's curvature in wⱼ; fitted on one-hot, tabular and text data.
RHO_FACTOR = 0.25
ROWS_PER_COLUMN = 10  # curved rows for each damped column, without which the centres move slowly
ENTRIES_PER_COLUMN = 100  # of a sample, for each of the columns that it can judge
LEAST_SHORTENING = 1.5  # of the mean ‖x‖², in a sample
SAMPLE_ENTRIES, SAMPLE_ROW_COST = 400_000, 60  # a row counts for so many entries besides its own

# some rows -> the loss's curvature in each one's score, and how many of them are curved
Curvature = Callable[[slice], tuple[Array, float]]


def bias_damping(bias: float, is_free: bool, mean_square: float, cost: float) -> float:
    """`mean_square` is the mean ‖x‖² without the bias."""
    room = BIAS_PART * (mean_square + 0.5 / max(cost, 1e-100))
    if is_free:
        return room
    return 1.0 if bias <= room**0.5 else max(room / bias / bias, LEAST_DAMPING)


def common_damping(X: Stored | Blocks, n_active: int, curvature_of: Curvature) -> Array | None:
    """Each column's damping, if a sample shows that it shortens the rows enough."""
    row_length = X.n_entries / X.shape[0]
    stride = int(n_active * (row_length + SAMPLE_ROW_COST) / SAMPLE_ENTRIES) + 1
    curvature, n_curved = curvature_of(slice(None, None, stride))
    n_common = int(stride * n_curved / ROWS_PER_COLUMN)
    if n_common < row_length * (1 - 1 / LEAST_SHORTENING):
        return None
    rows = np.flatnonzero(curvature)
    sample = X.take(stride * rows)
    totals = sample.column_squares(stride * curvature[rows, None])[:, 0]
    totals = totals[totals > 0]
    seen_well = min(n_common, sample.n_entries // ENTRIES_PER_COLUMN)
    if not LEAST_SHORTENING * (_damping(totals, seen_well) @ totals) < totals.sum():
        return None
    return _damping(X.column_squares(curvature_of(slice(None))[0][:, None])[:, 0], n_common)


def _damping(curvature: Array, n_common: int) -> Array:
    used = np.flatnonzero(curvature > 0)
    common = used[np.argsort(-curvature[used])[:n_common]]
    damping = np.ones(len(curvature), np.float32)
    rho = RHO_FACTOR * np.sqrt(curvature[common])
    damping[common] = np.maximum(1 / (1 + rho), LEAST_DAMPING)
    return damping


class ProximalTerm:
    """It changes W in place. Its arrays have a row for each of its `columns`, which ascend."""

    def __init__(self, W: Array, n_stored: int, free_bias: bool) -> None:
        self.W, self.n_stored, self.free_bias = W, n_stored, free_bias
        self.columns, self.centres = np.zeros(0, int), W[:0]
        self.damping, self.is_penalised = np.zeros((0, 1)), np.zeros((0, 1), bool)

    def reset(self, columns: Array, damping: Array) -> None:
        """From now on these columns have this damping, and any other's weights are its image."""
        held = self.W[columns]
        self.W[self.columns] = self._images()
        images, self.W[columns] = self.W[columns], held
        self.columns, self.damping = columns, damping[:, None]
        self.centres = self.W[columns] - self.damping * images
        self.is_penalised = columns[:, None] < len(self.W) - self.free_bias

    def lag(self) -> Array:
        """How far the centres must shift to follow the weights."""
        return np.asarray(-self.damping * self._gradient())

    def shift(self, changes: Array) -> None:
        self.W[self.columns] += changes
        self.centres = self.centres + changes

    def gaps(self, score_size: float) -> Array:
        """What each column of W adds to the gap, if a free bias b is within |b| + `score_size`."""
        gradient = self._gradient()
        free = abs(gradient) * (score_size + abs(self.W[self.columns]))
        return np.asarray(np.where(self.is_penalised, gradient**2 / 2, free).sum(axis=0))

    def dual_squares(self) -> Array:
        """‖Xᵀα‖² for each column of W, as in the dual objective.

        The bias's term would be far too noisy, so it is the Lagrangian's at the present weight.
        """
        w, images = self.W[self.columns], self._images()
        is_bias = self.columns[:, None] == self.n_stored
        terms = np.where(is_bias, w * (2 * images - self.is_penalised * w), images**2)
        return np.asarray(column_dots(self.W, self.W) + (terms - w**2).sum(axis=0))

    def _gradient(self) -> Array:
        return np.asarray(self.is_penalised * self.W[self.columns] - self._images())

    def _images(self) -> Array:
        """Xᵀα"""
        return np.asarray((self.W[self.columns] - self.centres) / self.damping)

"""How far to go along a direction, for each target of a batch."""

import numpy as np

from pylinear.arrays import Array
from pylinear.objectives.penalties import Derivatives

MAX_TRIALS = 40


def best_steps(derivatives: Derivatives, start_slope: Array, reduction: float) -> Array:
    """Steps that leave at most this fraction of the slope, by Newton's method within a bracket."""
    steps, searching = np.ones(len(start_slope)), start_slope < 0
    low, high = np.zeros(len(steps)), np.full(len(steps), np.inf)
    for _ in range(MAX_TRIALS):
        slope, curvature = derivatives(np.where(searching, steps, np.nan))
        searching &= ~(np.abs(slope) <= reduction * -start_slope)
        if not searching.any():
            return np.where(start_slope < 0, steps, 0)
        low, high = np.where(slope < 0, steps, low), np.where(slope < 0, high, steps)
        with np.errstate(all="ignore"):
            newton = steps - slope / curvature
            middle = np.sqrt(low * high)
            bisected = np.where(low > 0, np.minimum(middle, 4 * low), high / 8)
        trial = np.where((low < newton) & (newton < high), newton, bisected)
        steps = np.where(searching, trial, steps)
    return np.where(searching, low, np.where(start_slope < 0, steps, 0))

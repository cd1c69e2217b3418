"""Where a solve begins: its weights, and how softly a hinge is first smoothed."""

from collections.abc import Callable

import numpy as np

from pylinear import progress
from pylinear.arrays import Array
from pylinear.objectives.objective import Objective
from pylinear.objectives.shards import Examples, Shards
from pylinear.solvers import newton
from pylinear.solvers.stopping import Goal

THINNING = 8
# Measured: the weights of a smaller sample overfit so much that they save no time.
SAMPLE_ROWS_PER_WEIGHT, MIN_SAMPLE_ROWS = 30, 4000
SAMPLE_STEPS, SAMPLE_TOLERANCE = 8, 0.01
# C·stiffness·‖x‖² up to this takes few steps; far more, and rows cross the margin one at a time.
EASY_CONDITION = 20


def zeros(objective: Objective) -> Array:
    return np.zeros((objective.n_weights, len(objective.losses)))


def at_mean_label(objective: Objective) -> Array | None:
    """Where regression with a free bias begins, however far its labels are from 0."""
    shards, losses, penalty = objective
    if not losses.regression or penalty.n_ridged == penalty.n_weights:
        return None
    weights = zeros(objective)
    weights[-1] = _mean(shards, _weight_and_total)
    return weights


def rough_weights(objective: Objective) -> Array:
    """The first steps from 0 only find roughly which rows matter, and a sample does that too."""
    needed = max(SAMPLE_ROWS_PER_WEIGHT * objective.n_weights, MIN_SAMPLE_ROWS)
    if objective.shards.n_rows < THINNING * needed:
        weights = at_mean_label(objective)
        return zeros(objective) if weights is None else weights
    sample = objective._replace(shards=objective.shards.thinned(THINNING))
    goal = Goal(SAMPLE_TOLERANCE, sample.value_at_zero())
    with progress.part(1 / THINNING):
        start = sample.at(rough_weights(sample))
        return newton.minimize(start, goal, max_iterations=SAMPLE_STEPS).weights


def stiffness_for_classes(cost: float, mean_square: float) -> float:
    """Below 1, every row is curved at w = 0."""
    return min(0.25, EASY_CONDITION / (cost * mean_square or 1))


def stiffness_for_regression(shards: Shards) -> float:
    """Residuals are in the labels' units."""
    return 1 / (_mean(shards, _weight_and_size) or 1)


def _mean(shards: Shards, sums: Callable[[Examples], tuple[float, float]]) -> float:
    weight, total = shards.examples.sum(sums)
    return total / weight if weight else 0


def _weight_and_total(examples: Examples) -> tuple[float, float]:
    weights = examples.row_weights
    return float(weights.sum()), float(examples.y @ weights)


def _weight_and_size(examples: Examples) -> tuple[float, float]:
    return _weight_and_total(examples._replace(y=np.abs(examples.y)))

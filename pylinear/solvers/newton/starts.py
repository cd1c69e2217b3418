"""Weights to start from, where no earlier solve gives any."""

from collections.abc import Callable

import numpy as np

from pylinear.arrays import Array
from pylinear.objectives.objective import Objective
from pylinear.objectives.shards import Examples, Shards


def at_mean_label(objective: Objective) -> Array | None:
    """Where regression with a free intercept begins, however far its labels are from 0."""
    if not (objective.losses.regression and objective.penalty.free_intercept):
        return None
    weights = objective.zeros()
    weights[-1] = mean_over_rows(objective.shards, np.positive)
    return weights


def mean_over_rows(shards: Shards, function: Callable[[Array], Array]) -> float:
    """Of a function of the labels."""
    weight, total = shards.examples.sum(_weight_and_total, function)
    return total / weight if weight else 0


def _weight_and_total(
    examples: Examples, function: Callable[[Array], Array]
) -> tuple[float, float]:
    return examples.total_weight(), float(function(examples.y) @ examples.row_weights)

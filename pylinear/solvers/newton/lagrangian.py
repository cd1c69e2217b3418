"""The augmented Lagrangian method, which lets Newton's method minimise a hinge (Yan and Li, 2020).

The hinge is smoothed around a multiplier for each row. Whenever the smooth problem is nearly
solved, its duals become the multipliers, and the penalty parameter grows, which smooths less.
"""

from collections.abc import Callable

import numpy as np

from pylinear.arrays import Array
from pylinear.objectives.losses import OneClassHinge
from pylinear.objectives.objective import Objective, Point
from pylinear.solvers.newton.starts import mean_over_rows

# C·penalty·‖x‖² up to this takes few steps; far more, and rows cross the margin one at a time.
EASY_CONDITION = 20
# For margins of 1. Below the first, the hinge is all but gone; below the second, every row is
# curved at w = 0. The first matters if one column in large units makes up most of ‖x‖².
FIRST_PENALTY_RANGE = (1e-6, 0.25)
# The smooth problem counts as solved when a step gains less than this fraction of the proximal
# term. The fraction halves within so many steps, and goes on falling (Rockafellar, 1976).
INNER_FRACTION, HALVING_STEPS = 0.3, 40
GROWTH_BY_STEPS = np.array([2, 2, 2, 1.5, 1.5, 1.5, 1])  # that the smooth problem took
MAX_GROWTH = 1e12


def softened(objective: Objective, mean_square: Callable[[], float], w: Array | None) -> Objective:
    """With the first penalty parameter, which is the inverse of the width that is smoothed."""
    shards, losses, _ = objective
    if not losses.has_kinks:
        return objective
    if losses.regression:  # residuals are in the labels' units
        first = 1 / (mean_over_rows(shards, np.abs) or 1)
    elif isinstance(losses, OneClassHinge) and w is not None:  # a tenth of the scores' size at w
        first = 10 / float(np.sqrt(mean_square()) * np.linalg.norm(w[:-1]) or 1)
    else:
        easy = EASY_CONDITION / (losses.typical_cost * mean_square() or 1)
        first = float(np.clip(easy, *FIRST_PENALTY_RANGE))
    return objective._replace(losses=losses.with_al_penalty(np.full(len(losses), first)))


class Multipliers:
    """The method's outer loop, which each target of a batch runs at its own pace."""

    def __init__(self, point: Point) -> None:
        self.largest_penalty = MAX_GROWTH * point.objective.losses.al_penalty.max(initial=1)
        self.n_steps, self.n_inner_steps = -1, np.full(len(point.value), -1)

    def updated(self, point: Point, going: Array, promised: Array, allowed_gap: Array) -> Point:
        """`point` has the columns `going` of the last one, whose steps `promised` these gains."""
        if not point.objective.losses.has_kinks:
            return point
        self.n_steps, self.n_inner_steps = self.n_steps + 1, self.n_inner_steps[going] + 1
        penalty, gradient = point.objective.penalty, point.gradient
        intercepts = np.abs(gradient[penalty.intercepts]) * (
            1 + abs(point.weights[penalty.intercepts])
        )
        inner_gap = np.minimum(promised, penalty.square(gradient) / 2 + intercepts.sum(axis=0))
        fraction = INNER_FRACTION / (1 + (self.n_steps / HALVING_STEPS) ** 2)
        chosen = (inner_gap <= fraction * point.sums.proximal) & (point.slack > allowed_gap / 2)
        if not chosen.any():
            return point
        growth = np.where(chosen, GROWTH_BY_STEPS.take(self.n_inner_steps, mode="clip"), 1)
        self.n_inner_steps[chosen] = 0
        grown = np.minimum(point.objective.losses.al_penalty * growth, self.largest_penalty)
        return point.with_new_multipliers(chosen, grown)

"""Proximal Newton's method for a smooth loss plus a penalty with an L1 norm, on a batch of targets.

After Yuan, Ho and Lin (2012). Each step minimises the penalty plus a quadratic model of the loss,
over a working set of weights that are not 0 or whose gradient exceeds the L1 norm's. It then
searches along that line.

With a large C, the first steps from w = 0 give wide data far more weights than it keeps, and those
leave slowly. So the penalty starts stronger and falls in stages, each solved roughly from the last
(Friedman, Hastie and Tibshirani, 2010).
"""

import math
from functools import partial
from typing import Protocol

import numpy as np

from pylinear import progress
from pylinear.arrays import Array
from pylinear.objectives.certificate import lower_bound_at
from pylinear.objectives.objective import Line, Objective, Point
from pylinear.objectives.penalties import column_dots
from pylinear.solvers.line_search import best_steps
from pylinear.solvers.stopping import ROUNDING, Run

LINE_REDUCTION = 0.2  # of the slope; loose, because only a whole step gives exact zeros
# While C times an entry is below this, a feature has to occur in several rows to get a weight.
EASY_GRADIENT = 0.3
# The penalty falls by this ratio after so many steps, or one that gains this part of the objective.
STAGE_RATIO, STAGE_STEPS, STAGE_GAIN = 4.0, 8, 0.03
# Duals are worth repairing once the last step promised under so many allowed gaps, and again
# each time that a step promises this many times less than at the last try.
SMALL_STEP, RETRY_RATIO = 3, 3


class Model(Protocol):
    """A way to minimise the quadratic model."""

    typical_entry: float  # of the rows; 0 if the penalty need not fall in stages

    def __call__(self, point: Point, targets: Array, run: Run) -> Line:
        """The line to the minimisers, for a point whose columns are these targets of the batch."""

    def repaired_bound(self, point: Point, run: Run) -> float:
        """A lower bound from better duals than the point's own, or −∞."""


def minimize(objective: Objective, model: Model, run: Run, start: Array | None) -> None:
    point = objective.at(objective.zeros() if start is None else start)
    if start is None:
        with progress.part(0):
            point = _through_stages(point, model, run)
    targets, promised = np.arange(len(point.value)), np.full(len(point.value), np.inf)
    last_try = np.inf
    while True:
        gap, allowed = _gap(point), run.allowed_gap(point.value)
        is_near = promised.max() <= min(SMALL_STEP * allowed.min(), last_try / RETRY_RATIO)
        if is_near and (gap > allowed).any():
            bound, last_try = model.repaired_bound(point, run), promised.max()
            run.best.bound[run.targets] = np.fmax(run.best.bound[run.targets], bound)
        going = run.review(point.weights, point.value, gap, partial(lower_bound_at, point))
        if not len(going):
            return
        targets = targets[going]
        point, promised = _step(model(point.take(going), targets, run))


def working_set(w: Array, gradient: Array, l1: Array) -> tuple[Array, Array]:
    """The weights that may move, and the size of the least subgradient at each."""
    chosen = np.flatnonzero((w != 0) | (np.abs(gradient) > l1))
    w, gradient, l1 = w[chosen], gradient[chosen], l1[chosen]
    return chosen, np.abs(gradient + l1 * np.sign(w)) - l1 * (w == 0)


def _through_stages(point: Point, model: Model, run: Run) -> Point:
    penalty, targets = point.objective.penalty, np.arange(len(point.value))
    excess = point.objective.losses.typical_cost * model.typical_entry / EASY_GRADIENT / penalty.l1
    for stage in range(int(math.log(np.clip(excess, 1, 1e30), STAGE_RATIO)), 0, -1):
        point = _with_l1(point, STAGE_RATIO**stage * penalty.l1)
        for _ in range(STAGE_STEPS if run.time_left > 0 else 0):
            before, point = point.value, _step(model(point, targets, run))[0]
            if (before - point.value <= STAGE_GAIN * point.value).all():
                break
    return _with_l1(point, penalty.l1)


def _with_l1(point: Point, l1: float) -> Point:
    old = point.objective.penalty
    if l1 == old.l1:
        return point
    objective = point.objective._replace(penalty=old._replace(l1=l1))
    change = objective.penalty.value(point.weights) - old.value(point.weights)
    return point._replace(objective=objective, value=point.value + change)


def _gap(point: Point) -> Array:
    """The penalty's part of the duality gap; scaling the duals costs the loss's part far less."""
    penalty, image, w = point.objective.penalty, point.image, point.weights
    overlap = column_dots(image, w) - column_dots(image[penalty.intercepts], w[penalty.intercepts])
    gap = point.value - point.sums.smooth_loss + penalty.conjugate(image)
    return np.asarray(gap - penalty.feasible_scale(image) * overlap)


def _step(line: Line) -> tuple[Point, Array]:
    """The next point, and the decrease that the step promised."""
    start, penalty = line.start, line.start.objective.penalty
    moving = np.flatnonzero((line.direction != 0).any(axis=1))
    w, change = start.weights[moving], line.direction[moving]
    l1 = penalty.l1 * penalty.is_penalised[moving]
    promised = l1 @ (np.abs(w) - np.abs(w + change)) - column_dots(start.gradient[moving], change)

    def derivatives(steps: Array) -> tuple[Array, Array]:
        slope, curvature = line.derivatives(steps)
        signs = np.sign(w + steps * change)
        slope += l1 @ (signs * change)
        kink = l1 @ np.abs(change * (signs == 0))
        return slope - np.clip(slope, -kink, kink), curvature

    steps = best_steps(derivatives, -promised, LINE_REDUCTION)
    point = line.at(steps)
    # A slope that is small beside a vast promise can still have climbed far.
    if (is_worse := point.value > start.value * (1 + ROUNDING)).any():
        point = line.at(np.where(is_worse, best_steps(derivatives, -promised, 0), steps))
    return point, promised * np.maximum(steps, 1)

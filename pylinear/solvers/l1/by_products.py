"""Minimising the quadratic model of proximal Newton's method by products with its Hessian.

This suits many rows for each weight. Centred columns are then often nearly uncorrelated, so a
product gains about as much as a sweep over the columns. But it reads the rows in order, on every
thread and wherever they are, and needs no second copy of them.

Steps are proximal gradient steps whose lengths follow Barzilai and Borwein, and which may climb for
a while (Wright, Nowak and Figueiredo, 2009).
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pylinear import costs, parallel
from pylinear.arrays import Array
from pylinear.objectives.certificate import lower_bound_at
from pylinear.objectives.objective import Line, Point
from pylinear.solvers.l1 import repair
from pylinear.solvers.l1.metric import Metric
from pylinear.solvers.newton.preconditioner import STEP_CALLS
from pylinear.solvers.stopping import Run

REDUCTION = 0.01  # of the squared size of a step of length 1, at which the model counts as solved
MAX_PRODUCTS = 30  # for one model
# Independent words and one-hot fields took 2 to 4 products for the first model, and real text took
# 6 or more. Sweeps over columns cope better with such correlation.
TRIAL_PRODUCTS = 5
MEMORY = 5  # a step must end below the highest of so many last values
LENGTH_RANGE = (1e-3, 1e3)
STEP_PRODUCTS = 3  # that the metric, the line search and the new gradient cost
WEIGHT_TIME = 30 * costs.CELL  # for each weight, in the arithmetic around a product


class _Iterate(NamedTuple):
    weights: Array
    gradient: Array  # of the model's smooth part
    value: float  # less that at the start
    energy: float  # the squared size of the last step, as if its length had been 1


class ByProducts:
    """For one target at a time."""

    typical_entry = 0.0
    metric: Metric  # at the start of the last step

    def __init__(self, is_on_trial: bool) -> None:
        """On trial, it hands over to the next method if the first model is slow to solve."""
        self._is_on_trial = is_on_trial

    def __call__(self, point: Point, targets: Array, run: Run) -> Line:
        penalty, self.metric = point.objective.penalty, Metric.at(point)
        run.spend(STEP_PRODUCTS * _product_time(point) + STEP_CALLS * costs.CALL)
        l1: Array = penalty.l1 * penalty.is_penalised[:, None]
        iterates = _descend(point, self.metric, point.weights, l1, run)
        best = first = next(iterates)
        for n_products, iterate in enumerate(iterates, 2):
            best = iterate if iterate.value < best.value else best
            if iterate.energy <= REDUCTION * first.energy:
                break
            if self._is_on_trial and n_products == TRIAL_PRODUCTS:
                run.spend(run.time_left)
        self._is_on_trial = False
        return Line(point, best.weights - point.weights)

    def repaired_bound(self, point: Point, run: Run) -> float:
        return _projected_bound(point, self.metric, run)


def _projected_bound(point: Point, metric: Metric, run: Run) -> float:
    """The bound of a nearby point whose gradient is within the penalty.

    As in `repair`, the gradient is projected to a margin inside its limits. That projection is
    the model's minimiser from weights of 0, under a penalty that is less by the margins.
    """
    penalty, allowed, bound = point.objective.penalty, run.allowed_gap(point.value)[0], -np.inf
    is_penalised = penalty.is_penalised[:, None]
    w, near = point.weights * is_penalised, point
    margins = repair.margins(np.sqrt(metric.diagonal), w, penalty.l1, allowed)
    limits, norm = (penalty.l1 - margins) * is_penalised, penalty.l1 * np.abs(w).sum()
    for _ in range(repair.MAX_ROUNDS):
        for change, gradient, *_ in _descend(near, metric, 0 * w, limits, run):
            # The gap to second order, if the duals are scaled to remove what excess is left.
            overlap = np.vdot(gradient, w)
            fixed = norm + np.vdot(change, gradient - near.gradient) / 2
            scale = penalty.l1 / np.abs(gradient).max(where=is_penalised, initial=penalty.l1)
            if fixed + overlap > allowed:  # the weights must first get better
                return bound
            if fixed + scale * overlap <= repair.MAX_GAP * allowed:
                break
        else:
            return bound
        near = Line(near, change).at(np.ones(1))
        bound = max(bound, lower_bound_at(near, np.arange(1))[0])
        if point.value[0] - bound <= allowed:
            break
    return bound


def _descend(point: Point, whole: Metric, w: Array, l1: Array, run: Run) -> Iterator[_Iterate]:
    """Iterates from `w`, at which the model has the point's gradient."""
    gradient, length, values = point.gradient, 1.0, deque([0.0], MEMORY)
    for _ in range(MAX_PRODUCTS):
        parallel.checkpoint()
        may_move = (w != 0) | (np.abs(gradient) > l1)
        features = np.flatnonzero(may_move.reshape(-1, whole.width).any(axis=1))
        metric, rows = whole.take(features), whole.weights_of(features)
        own, pull, weighting, step = w[rows], gradient[rows], l1[rows], np.zeros(w.shape)
        step[rows] = move = metric.proximal_step(own, pull, weighting, length)
        product = point.hessian_dot(step, np.arange(1), np.float64)
        square, curvature = metric.square(move), np.vdot(move, product[rows])
        slope = np.vdot(pull, move) + np.vdot(weighting, np.abs(own + move) - np.abs(own))
        # The L1 norm is convex, so this parabola bounds the model along the step.
        is_sound = values[-1] + slope + curvature / 2 <= max(values) or curvature <= 0
        part = 1.0 if is_sound else max(-slope / curvature, 0)
        values.append(values[-1] + part * (slope + part * curvature / 2))
        if not is_sound:
            step, product = part * step, part * product
        w, gradient = np.add(w, step, out=step), np.add(gradient, product, out=product)
        yield _Iterate(w, gradient, values[-1], square / length**2)
        length = float(np.clip(square / curvature if curvature > 0 else np.inf, *LENGTH_RANGE))
        run.spend(_product_time(point))
        if run.time_left <= 0:
            return


def _product_time(point: Point) -> float:
    rows = point.sums.n_curved[0] * costs.row_product(point.objective.shards.shape)
    return float(rows + WEIGHT_TIME * len(point.weights) + STEP_CALLS * costs.CALL)

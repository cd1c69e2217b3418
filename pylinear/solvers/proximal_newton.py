"""Proximal Newton's method for ‖w‖₁ plus a smooth loss, on a batch of targets.

After Yuan, Ho and Lin (2012). Each step minimises ‖w‖₁ plus a quadratic model of the loss, over the
weights that are not zero or are pulled away from it, and then backtracks.

Stopping: shrunk by θ = 1 / max(1, ‖gradient‖∞), the loss's duals are feasible. The dual objective is
concave and 0 at 0, so θ·(loss − gradient·w) is a lower bound on the optimum.
"""

import os
from collections.abc import Callable

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.objectives.objective import Line, Point, column_dots
from pylinear.solvers.stopping import ROUNDING, Goal, Solution

MAX_ITERATIONS = 1000
MAX_BACKTRACKS = 60
SUFFICIENT_DECREASE = 0.01
TRACE = os.environ.get("TRACE")

# (point, the batch's numbers for its targets) -> the minimisers of the model
Model = Callable[[Point, Array], Array]


def minimize(point: Point, penalties: Array, goal: Goal, model: Model) -> Solution:
    """`point` holds the loss alone; `penalties` is 1 for each weight but a free bias."""
    solution = Solution.blank(*point.weights.shape)
    targets = np.arange(len(point.value))
    gain = np.full(len(targets), np.inf)
    bound = np.zeros(len(targets))
    for iteration in range(MAX_ITERATIONS + 1):
        parallel.checkpoint()
        value = _value(point, penalties)
        bound = np.maximum(bound, _lower_bound(point, penalties))
        # As in Newton's method, rounding can end the search before the bound shows it.
        gap = np.where(gain <= 1e-2 * ROUNDING * value, 0, np.maximum(value - bound, 0))
        converged = gap <= goal.allowed_gap(value)
        if TRACE: print(iteration, len(targets), value.sum(), gap.sum(), gain.sum(), np.count_nonzero(point.weights), __import__("time").process_time())
        if converged.any() or iteration == MAX_ITERATIONS:
            counts = np.full(len(targets), iteration)
            solution.put(targets, Solution(point.weights, value, gap, counts, converged))
            if converged.all() or iteration == MAX_ITERATIONS:
                break
            live = np.flatnonzero(~converged)
            point, goal = point.take(live), goal.take(live)
            targets, bound = targets[live], bound[live]
        point, gain = _backtrack(point, penalties, model(point, targets))
    return solution


def _value(point: Point, penalties: Array) -> Array:
    return np.asarray(point.value + penalties @ np.abs(point.weights))


def _lower_bound(point: Point, penalties: Array) -> Array:
    gradient, weights = point.gradient, point.weights
    bound = point.value - column_dots(gradient, weights)
    if not penalties[-1:].all():
        bound += gradient[-1] * weights[-1] - np.abs(gradient[-1]) * (1 + np.abs(weights[-1]))
        gradient = gradient[:-1]
    return np.asarray(bound / np.abs(gradient).max(axis=0, initial=1))


def _backtrack(point: Point, penalties: Array, proposal: Array) -> tuple[Point, Array]:
    """The next point, and the gain that the model promised. A full step gives exact zeros."""
    direction = proposal - point.weights
    slope = column_dots(point.gradient, direction)
    slope += penalties @ (np.abs(proposal) - np.abs(point.weights))
    line, value, steps = Line(point, direction), _value(point, penalties), np.ones(len(slope))
    for _ in range(MAX_BACKTRACKS):
        trial = line.at(steps)
        wanted = value * (1 + ROUNDING) + SUFFICIENT_DECREASE * steps * slope
        too_far = _value(trial, penalties) > wanted
        if not too_far.any():
            break
        steps[too_far] /= 2
    if TRACE: print("    step", steps.min())
    return trial, -slope

"""Proximal Newton's method for ‖w‖₁ plus a smooth loss, on a batch of targets.

After Yuan, Ho and Lin (2012). Each step minimises ‖w‖₁ plus a quadratic model of the loss, over the
weights that are not zero or are pulled away from it, and then searches along that line.

Stopping, by whichever bound on the excess is smaller:

- Shrunk by θ = 1 / max(1, ‖gradient‖∞), the loss's duals are feasible. The dual objective is
  concave and 0 at 0, so θ·(loss − gradient·w) is below the optimum.
- By convexity, moving each weight by up to rⱼ gains at most Σ rⱼ·|vⱼ|, where v is the least
  subgradient. Here rⱼ is a fifth of |wⱼ| plus a fifth of the mean weight that is not 0. This counts
  only once the steps have become small, which shows that the optimum is that near.
"""

from collections.abc import Callable

import numpy as np

from pylinear.arrays import Array
from pylinear.objectives.objective import Line, Point, column_dots
from pylinear.solvers.batch import Batch
from pylinear.solvers.line_search import best_steps
from pylinear.solvers.stopping import ROUNDING, Goal, Solution

MAX_ITERATIONS = 2000
LINE_REDUCTION = 0.2  # of the slope; loose, because only a whole step gives exact zeros
NEARBY = 0.2
SMALL_STEP = 10  # a step is small if it promised no more than this many allowed gaps

# (point, the batch's numbers for its targets) -> the line to the minimisers of the model
Model = Callable[[Point, Array], Line]


def minimize(
    point: Point, penalties: Array, goal: Goal, model: Model, max_iterations: int
) -> Solution:
    """`point` holds the loss alone; `penalties` has each |wⱼ|'s factor, 0 for a free bias."""
    batch = Batch(point, goal, max_iterations)
    value = _value(point, penalties)
    while live := batch.unfinished(point, value, _gap(point, penalties, value, batch)):
        point, batch.gain = _step(model(live, batch.targets), penalties)
        value = _value(point, penalties)
    return batch.solution


def _value(point: Point, penalties: Array) -> Array:
    return np.asarray(point.value + penalties @ np.abs(point.weights))


def _gap(point: Point, penalties: Array, value: Array, batch: Batch) -> Array:
    gaps, gain = np.empty(len(value)), batch.gain
    is_near = gain <= SMALL_STEP * batch.goal.allowed_gap(value)
    for column, (w, gradient) in enumerate(zip(point.weights.T, point.gradient.T, strict=True)):
        chosen, violations = working_set(w, gradient, penalties)
        w, gradient, is_free = w[chosen], gradient[chosen], penalties[chosen] == 0
        free = np.abs(gradient[is_free]) @ (1 + np.abs(w[is_free]))
        dual = point.value[column] - gradient[~is_free] @ w[~is_free] - free
        pulls = np.abs(gradient[~is_free]) / penalties[chosen[~is_free]]
        gaps[column] = value[column] - dual / pulls.max(initial=1)
        if w.any() and is_near[column]:
            radii = NEARBY * (np.abs(w) + np.abs(w).sum() / np.count_nonzero(w))
            gaps[column] = min(gaps[column], radii @ violations + free)
    # As in Newton's method, rounding can end the search before either bound shows it.
    return np.where(gain <= 1e-2 * ROUNDING * value, 0, np.maximum(gaps, 0))


def working_set(w: Array, gradient: Array, penalties: Array) -> tuple[Array, Array]:
    """The weights that may move, and the size of the least subgradient at each."""
    chosen = np.flatnonzero((w != 0) | (np.abs(gradient) > penalties))
    w, gradient, penalties = w[chosen], gradient[chosen], penalties[chosen]
    return chosen, np.abs(gradient + penalties * np.sign(w)) - penalties * (w == 0)


def _step(line: Line, penalties: Array) -> tuple[Point, Array]:
    """The next point, and the gain that the step promised."""
    moving = np.flatnonzero(line.direction.any(axis=1))
    w, change, penalties = line.start.weights[moving], line.direction[moving], penalties[moving]
    promised = penalties @ (np.abs(w) - np.abs(w + change))
    promised -= column_dots(line.start.gradient[moving], change)

    def derivatives(steps: Array) -> tuple[Array, Array]:
        slope, curvature = line.derivatives(steps)
        signs = np.sign(w + steps * change)
        slope += penalties @ (signs * change)
        kink = penalties @ np.abs(change * (signs == 0))
        return slope - np.clip(slope, -kink, kink), curvature

    steps = best_steps(derivatives, -promised, LINE_REDUCTION)
    point = line.at(steps)
    moved = np.abs(point.weights[moving]) - np.abs(w)
    is_worse = point.value + penalties @ moved > line.start.value * (1 + ROUNDING)
    if is_worse.any():  # a slope that is small beside a vast promise can still have climbed far
        steps = np.where(is_worse, best_steps(derivatives, -promised, 0), steps)
        point = line.at(steps)
    return point, promised * np.maximum(steps, 1)

"""Newton's method for ½‖w‖² plus a convex loss, on a batch of targets.

Steps come from preconditioned conjugate gradients and an almost exact line search (Keerthi and
DeCoste, 2005). A hinge is handled by the augmented Lagrangian method (Yan and Li, 2020): its loss
is smoothed, and the smoothing is renewed whenever the smooth problem is nearly solved.

Stopping: with the duals that the loss gives at w, the duality gap is ½‖gradient‖² plus the slack of
the smoothing. Targets leave the batch as their gaps meet the goal.
"""

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.objectives.losses import Separable
from pylinear.objectives.objective import Arrival, Line, Point, column_dots
from pylinear.problems import Task
from pylinear.solvers.batch import Batch
from pylinear.solvers.line_search import best_steps
from pylinear.solvers.preconditioner import Preconditioner
from pylinear.solvers.stopping import ROUNDING, Goal, Solution

MAX_ITERATIONS = 2000
MAX_CG_ITERATIONS = 1000
CG_REDUCTION = 0.3  # of the residual, in the preconditioner's norm
LINE_REDUCTION = 0.05  # of the slope
# The first step fits every row by least squares, which leaves half of them inside the margin, and
# each later step sheds about half of those. Going past it sheds them at once.
OVERSHOOT = 2.2


def minimize(
    point: Point,
    goal: Goal,
    preconditioner: Preconditioner | None = None,
    numbers: Array | None = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Solution:
    """A `preconditioner` from an earlier solve knows the targets by these `numbers`."""
    numbers = np.arange(len(point.value)) if numbers is None else numbers
    batch, smoothing = Batch(point, goal, max_iterations), _Smoothing(point)
    preconditioner = preconditioner or Preconditioner(point.objective)
    while live := batch.unfinished(point, point.value, _gap(point, batch.gain)):
        point = live = smoothing.renewed(live, batch)
        preconditioner.prepare(point, numbers[batch.targets], batch.distance)
        arrival, batch.gain = _step(point, _newton_direction(point, preconditioner))
        del point, live  # or two points' arrays for every row would be held at once
        point = arrival.evaluated()
        del arrival
    return batch.solution


def _step(point: Point, direction: Array) -> tuple[Arrival, Array]:
    """The next point, and the gain that the step promised."""
    line, slope = Line(point, direction), column_dots(point.gradient, direction)
    steps = best_steps(line.derivatives, slope, LINE_REDUCTION)
    if _is_hinge_at_zero(point):
        steps *= OVERSHOOT
    lengths = np.maximum(steps, 1)
    gain = -0.5 * slope * lengths
    # Rounding in the scores can promise the same tiny gain for ever.
    for column in np.flatnonzero(gain <= ROUNDING**0.5 * np.abs(point.value)):
        change, w = lengths[column] * direction[:, column], point.weights[:, column]
        gain[column] *= (np.abs(change) > ROUNDING * np.abs(w)).any()
    return line.arrival(steps), gain


class _Smoothing:
    """The outer loop of the augmented Lagrangian method, which each target runs at its own pace."""

    # The smooth problem counts as solved when a step gains less than this share of the proximal
    # term. The share shrinks over time, as the method's convergence needs (Rockafellar, 1976).
    SHARE, PATIENCE = 0.3, 40
    # It then stiffens, the more the fewer steps it took.
    GROWTH_BY_STEPS = np.array([2, 2, 2, 1.5, 1.5, 1.5, 1])
    MAX_GROWTH = 1e12

    def __init__(self, point: Point) -> None:
        self.stiffest = self.MAX_GROWTH * point.objective.losses.stiffness.max(initial=1)
        self.renewed_at = np.zeros(len(point.value), int)

    def renewed(self, point: Point, batch: Batch) -> Point:
        if not point.objective.losses.smoothed:
            return point
        share = self.SHARE / (1 + (batch.iteration / self.PATIENCE) ** 2)
        smooth_gap = _smooth_gap(point, batch.gain)
        solved = np.minimum(batch.gain, smooth_gap) <= share * point.sums.proximal
        chosen = solved & (point.slack > batch.goal.allowed_gap(point.value) / 2)
        if not chosen.any():
            return point
        growth = self.GROWTH_BY_STEPS.take(
            batch.iteration - self.renewed_at[batch.targets], mode="clip"
        )
        self.renewed_at[batch.targets[chosen]] = batch.iteration
        stiffness = point.objective.losses.stiffness * np.where(chosen, growth, 1)
        return point.recentred(chosen, np.minimum(stiffness, self.stiffest))


def _is_hinge_at_zero(point: Point) -> bool:
    """Whether it starts a one-against-the-rest problem, where few rows end inside the margin."""
    losses = point.objective.losses
    is_rest = isinstance(losses, Separable) and losses.problem.task is Task.CLASSIFICATION
    return is_rest and losses.piecewise and len(losses) > 2 and not point.weights.any()


def _gap(point: Point, gain: Array) -> Array:
    return np.asarray(point.slack + _smooth_gap(point, gain))


def _smooth_gap(point: Point, gain: Array) -> Array:
    """How far the smoothed objective can be above its minimum.

    The penalty gives the bound ½‖gradient‖². A free bias b has no such help, so its term holds for
    biases within 1 + |b|. On badly scaled data rounding keeps the gradient from vanishing; there a
    Newton step that promises less than the objective's own rounding error ends the search.
    """
    penalty, gradient = point.objective.penalty, point.gradient
    bound = 0.5 * penalty.square(gradient)
    if penalty.n_ridged < penalty.n_weights:
        bound += np.abs(gradient[-1]) * (1 + np.abs(point.weights[-1]))
    return np.where(gain <= 1e-3 * ROUNDING * np.abs(point.value), 0, bound)


def _newton_direction(point: Point, preconditioner: Preconditioner) -> Array:
    """Solve Hessian·direction = −gradient roughly, by conjugate gradients on every target."""
    live = np.arange(len(point.value))
    residual = -point.gradient
    search = preconditioner.solve(residual, live)
    direction = np.where(preconditioner.is_exact, search, 0)
    live = live[~preconditioner.is_exact]
    if not len(live):
        return direction
    if len(live) < len(point.value):
        residual, search = residual[:, live], search[:, live]
    size = column_dots(residual, search)
    enough = CG_REDUCTION**2 * size
    for _ in range(MAX_CG_ITERATIONS):
        parallel.checkpoint()
        product = point.hessian_dot(search, live, preconditioner.factors.dtype)
        curvature = column_dots(search, product)
        length = np.divide(size, curvature, out=np.ones_like(size), where=curvature > 0)
        direction[:, live] += length * search
        residual = residual - length * product
        solved = preconditioner.solve(residual, live)
        size, previous = column_dots(residual, solved), size
        overspent = preconditioner.charge(live)
        going = (size > enough) & (curvature > 0) & ~overspent
        if not going.any():
            break
        search = solved + np.divide(size, previous, out=size * 0, where=going) * search
        if not going.all():
            live, size, enough = live[going], size[going], enough[going]
            residual, search = residual[:, going], search[:, going]
    return direction

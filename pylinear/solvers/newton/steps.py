"""Newton's method for ½‖w‖² plus a convex loss, on a batch of targets.

Steps come from preconditioned conjugate gradients and an almost exact line search (Keerthi and
DeCoste, 2005). With the duals that the loss gives at w, the duality gap is ½‖gradient‖², plus the
slack of the augmented Lagrangian if the loss has kinks.
"""

from functools import partial

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.objectives.certificate import lower_bound_at
from pylinear.objectives.objective import Arrival, Line, Point
from pylinear.objectives.penalties import column_dots
from pylinear.solvers.line_search import best_steps
from pylinear.solvers.newton.lagrangian import Multipliers
from pylinear.solvers.newton.preconditioner import Preconditioner
from pylinear.solvers.stopping import ROUNDING, Run

MAX_CG_ITERATIONS = 1000
# Conjugate gradients reduce the residual, in the preconditioner's norm, by a factor in this range:
# by as much as the last step's quadratic model proved accurate (Eisenstat and Walker, 1996).
CG_REDUCTIONS = (0.02, 0.3)
RESIDUAL_GAP = 0.3  # of the allowed gap; no smaller ½‖residual‖² is of any use
LINE_REDUCTION = 0.05  # of the slope
# The first step fits every row by least squares, which leaves half of them inside the margin, and
# each later step sheds about half of those. Going past it sheds them at once.
OVERSHOOT = 2.2


def minimize(point: Point, run: Run, preconditioner: Preconditioner, numbers: Array) -> None:
    """The preconditioner, which may have served earlier solves, knows the targets by `numbers`."""
    multipliers, promised = Multipliers(point), np.full(len(numbers), np.inf)
    before, expected = np.full((2, len(numbers)), np.nan)  # the gradient's norm, around a step
    while True:
        gap = point.slack + point.objective.penalty.square(point.gradient) / 2
        going = run.review(point.weights, point.value, gap, partial(lower_bound_at, point))
        if not len(going):
            return
        point, numbers, allowed = point.take(going), numbers[going], run.allowed_gap
        point = multipliers.updated(point, going, promised[going], allowed(point.value))
        preconditioner.prepare(point, numbers, gap[going] / allowed(point.value), run)
        error = np.abs(_norms(point.gradient) - expected[going]) / before[going]
        reduction, before = np.fmin(error, CG_REDUCTIONS[1]), _norms(point.gradient)
        # Where factors are affordable, a fresh one is the cheaper way to an accurate step.
        least = CG_REDUCTIONS[1] if preconditioner.has_factors else CG_REDUCTIONS[0]
        direction, expected = _newton_direction(point, preconditioner, run, reduction.clip(least))
        arrival, promised = _step(point, direction)
        _estimate_where_rounding_hides_the_gap(point, promised, preconditioner, run)
        del point  # or two points' arrays for every row would be held at once
        point = arrival.evaluated()
        del arrival


def _estimate_where_rounding_hides_the_gap(
    point: Point, promised: Array, preconditioner: Preconditioner, run: Run
) -> None:
    """In a column of vast values, rounding keeps the gradient from vanishing at the optimum.

    If an exact Newton step then promises no more than the objective's rounding error, that promise
    stands in for ½‖gradient‖².
    """
    is_hidden = preconditioner.is_accurate & (np.abs(promised) <= ROUNDING * np.abs(point.value))
    estimate = point.value - point.slack - np.abs(promised)
    run.best.estimate[run.targets[is_hidden]] = estimate[is_hidden]


def _step(point: Point, direction: Array) -> tuple[Arrival, Array]:
    """The next point, and the decrease that the step promised."""
    slope = column_dots(point.gradient, direction)
    direction[:, ~np.isfinite(slope)] = 0  # rounding can make conjugate gradients diverge
    line = Line(point, direction)
    steps = best_steps(line.derivatives, slope, LINE_REDUCTION)
    losses = point.objective.losses
    # With each class against the rest, few rows end inside the margin.
    if (
        losses.is_piecewise
        and not losses.regression
        and len(losses) > 2
        and not point.weights.any()
    ):
        steps *= OVERSHOOT
    return line.arrival(steps), -0.5 * slope * np.maximum(steps, 1)


def _norms(V: Array) -> Array:
    return np.asarray(np.sqrt(column_dots(V, V)))


def _newton_direction(
    point: Point, preconditioner: Preconditioner, run: Run, reduction: Array
) -> tuple[Array, Array]:
    """Solve Hessian·direction = −gradient roughly, by conjugate gradients on every target.

    Returns the residual's norm too.
    """
    live, left = np.arange(len(point.value)), np.zeros(len(point.value))
    negligible = (
        RESIDUAL_GAP * run.allowed_gap(point.value) * (not point.objective.losses.has_kinks)
    )
    residual = -point.gradient
    search = preconditioner.solve(residual, live)
    direction = np.where(preconditioner.gives_step, search, 0)
    live = live[~preconditioner.gives_step]
    if not len(live):
        return direction, left
    if len(live) < len(point.value):
        residual, search = residual[:, live], search[:, live]
    size = column_dots(residual, search)
    enough = reduction[live] ** 2 * size
    for _ in range(MAX_CG_ITERATIONS):
        parallel.checkpoint()
        product = point.hessian_dot(search, live, preconditioner.factors.dtype)
        curvature = column_dots(search, product)
        length = np.divide(size, curvature, out=np.ones_like(size), where=curvature > 0)
        direction[:, live] += length * search
        residual = residual - length * product
        solved = preconditioner.solve(residual, live)
        size, previous = column_dots(residual, solved), size
        wants_factor = preconditioner.charge(live, run)
        left[live] = norms = _norms(residual)
        going = (
            (size > enough) & (curvature > 0) & ~wants_factor & (norms**2 / 2 > negligible[live])
        )
        if not going.any() or run.time_left <= 0:
            break
        search = solved + np.divide(size, previous, out=size * 0, where=going) * search
        if not going.all():
            live, size, enough = live[going], size[going], enough[going]
            residual, search = residual[:, going], search[:, going]
    return direction, left

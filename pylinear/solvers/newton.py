"""Newton's method for ½‖w‖² plus a convex loss, on a batch of targets.

Steps come from preconditioned conjugate gradients and an almost exact line search (Keerthi and
DeCoste, 2005). A hinge is handled by the augmented Lagrangian method (Yan and Li, 2020): its loss is
smoothed, and the smoothing is renewed whenever the smooth problem is nearly solved.

Stopping: with the duals that the loss gives at w, the duality gap is ½‖gradient‖² plus the slack of
the smoothing. Targets leave the batch as their gaps meet the goal.
"""

import os

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.objectives.objective import Line, Point, column_dots
from pylinear.solvers.preconditioner import Preconditioner
from pylinear.solvers.stopping import ROUNDING, Goal, Solution

MAX_ITERATIONS = 2000
MAX_CG_ITERATIONS = 1000
MAX_LINE_TRIALS = 40
CG_REDUCTION = float(os.environ.get("ETA", 0.2))  # of the residual, in the preconditioner's norm
LINE_REDUCTION = 0.05  # of the slope
# Smoothing is renewed when a step gains less than this share of the proximal term.
RENEWAL_SHARE = float(os.environ.get("THETA", 0.3))
STIFFENING = float(os.environ.get("GROW", 3))
MAX_STIFFENING = 1e10
TRACE = os.environ.get("TRACE")


def minimize(point: Point, goal: Goal) -> Solution:
    solution = Solution.blank(*point.weights.shape)
    preconditioner = Preconditioner(point.objective)
    targets = np.arange(len(point.value))
    stiffest = MAX_STIFFENING * point.objective.losses.stiffness.max()
    gain = np.full(len(targets), np.inf)  # what each target's last step promised
    for iteration in range(MAX_ITERATIONS + 1):
        parallel.checkpoint()
        smooth_gap = _smooth_gap(point, gain)
        gap, allowed = smooth_gap + point.slack, goal.allowed_gap(point.value)
        converged = gap <= allowed
        if TRACE:
            print(iteration, len(targets), f"f {point.value.sum():.8g} sg {smooth_gap.sum():.2g} slack {point.slack.sum():.2g} prox {point.sums.proximal.sum():.2g} gain {gain.sum():.2g} curved {point.sums.n_curved.sum():.0f} st {point.objective.losses.stiffness.max():.2g}", __import__("time").process_time())
        if converged.any() or iteration == MAX_ITERATIONS:
            counts = np.full(len(targets), iteration)
            solution.put(targets, Solution(point.weights, point.value, gap, counts, converged))
            if converged.all() or iteration == MAX_ITERATIONS:
                break
            live = np.flatnonzero(~converged)
            point, goal = point.take(live), goal.take(live)
            targets, gain, smooth_gap, allowed = (
                array[live] for array in (targets, gain, smooth_gap, allowed)
            )
        solved = np.minimum(gain, smooth_gap) <= RENEWAL_SHARE * point.sums.proximal
        renewed = (solved | (smooth_gap == 0)) & (point.slack > allowed / 2)
        if renewed.any():
            stiffness = point.objective.losses.stiffness * np.where(renewed, STIFFENING, 1)
            point = point.recentred(renewed, np.minimum(stiffness, stiffest))
        preconditioner.prepare(point, targets)
        direction = _newton_direction(point, preconditioner, allowed)
        slope = column_dots(point.gradient, direction)
        line = Line(point, direction)
        steps = search(line, slope)
        if TRACE: print("    step", steps.min(), steps.max())
        point, gain = line.at(steps), -0.5 * slope * np.maximum(steps, 1)
    return solution


def _smooth_gap(point: Point, gain: Array) -> Array:
    """How far the smoothed objective can be above its minimum.

    The penalty gives the bound ½‖gradient‖². A free bias b has no such help, so its term holds for
    biases within 1 + |b|. On badly scaled data rounding keeps the gradient from vanishing; there a
    Newton step that promises less than the objective's own rounding error ends the search.
    """
    ridge, gradient = point.objective.penalty.ridge, point.gradient
    bound = 0.5 * column_dots(ridge * gradient, gradient)
    if not ridge[-1:].all():
        bound += np.abs(gradient[-1]) * (1 + np.abs(point.weights[-1]))
    return np.where(gain <= 1e-3 * ROUNDING * np.abs(point.value), 0, bound)


def _newton_direction(point: Point, preconditioner: Preconditioner, allowed: Array) -> Array:
    """Solve Hessian·direction = −gradient roughly, by conjugate gradients on all targets at once."""
    live = np.arange(len(point.value))
    residual = -point.gradient
    search = preconditioner.solve(residual, live)
    if preconditioner.is_exact.all():
        return search
    direction = np.zeros_like(residual)
    size = column_dots(residual, search)
    enough = CG_REDUCTION**2 * size
    n = 0
    for _ in range(MAX_CG_ITERATIONS):
        product = point.hessian_dot(search, live)
        n += len(live)
        curvature = column_dots(search, product)
        length = np.divide(size, curvature, out=np.ones_like(size), where=curvature > 0)
        direction[:, live] += length * search
        residual = residual - length * product
        solved = preconditioner.solve(residual, live)
        size, previous = column_dots(residual, solved), size
        overspent = preconditioner.charge(live)
        going = (size > enough[live]) & (curvature > 0) & ~overspent
        if not going.any():
            break
        search = solved + np.divide(size, previous, out=size * 0, where=going) * search
        if not going.all():
            live, size = live[going], size[going]
            residual, search = residual[:, going], search[:, going]
    if TRACE: print("    cg", _ + 1, n, "factored", preconditioner.factored.sum(), (preconditioner.spent[preconditioner.targets]).round(-6)/1e6, preconditioner.price.round(-6)/1e6)
    return direction


def search(line: Line, start_slope: Array) -> Array:
    """Steps at which the slope along `line` nearly vanishes: Newton's method within a bracket."""
    steps, searching = np.ones(len(start_slope)), start_slope < 0
    low, high = np.zeros(len(steps)), np.full(len(steps), np.inf)
    for _ in range(MAX_LINE_TRIALS):
        slope, curvature = line.derivatives(np.where(searching, steps, np.nan))
        searching &= ~(np.abs(slope) <= LINE_REDUCTION * -start_slope)
        if not searching.any():
            return np.where(start_slope < 0, steps, 0)
        low, high = np.where(slope < 0, steps, low), np.where(slope < 0, high, steps)
        with np.errstate(all="ignore"):
            newton = steps - slope / curvature
            bisected = np.where(low > 0, np.minimum(np.sqrt(low * high), 4 * low), high / 8)
        trial = np.where((low < newton) & (newton < high), newton, bisected)
        steps = np.where(searching, trial, steps)
    return np.where(searching, low, np.where(start_slope < 0, steps, 0))

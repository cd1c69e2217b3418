"""Feasible duals near those of a point, for wide data.

Duals are feasible if no column's image exceeds its penalty. Scaling them all down to meet that
costs the largest excess times ‖w‖₁, and the longest columns stay far over long after the objective
has settled. But moving one column's image inwards costs only that column's weight times the move.
So the duals are projected on one column's constraint after another (Agmon, Motzkin and Schoenberg,
1954), and each projection goes on past the boundary by a margin, which is wide for a long column.

Nothing here needs to be exact: the certificate computes the image of the result afresh.
"""

import numpy as np

from pylinear import parallel
from pylinear._loops.lasso import Sweeper
from pylinear.arrays import Array
from pylinear.backends import Local
from pylinear.matrix.transpose import WithColumns
from pylinear.objectives.certificate import lower_bound
from pylinear.objectives.losses import Separable
from pylinear.objectives.objective import Objective, Point
from pylinear.solvers.l1.quadratic import TINY, Quadratic
from pylinear.solvers.stopping import Run

# Parts of the allowed gap: the most that the weights' own slack may take before the repair, what
# the margins may cost, and what the repair may end at, since it tracks the gap only to first order.
MAX_SLACK, MARGIN_COST, MAX_GAP = 0.5, 0.2, 0.95
EVEN_PART = 0.25  # of the margins' cost, spread evenly; the rest goes by the columns' sizes
MAX_MARGIN = 0.5  # of the penalty
# A column is watched if so many margins take its image to this part of its limit.
NEAR_MARGINS, NEAR = 3, 0.9
MAX_SWEEPS = 30  # in all rounds; if they are not enough, the weights must first get better
MAX_ROUNDS = 3  # each mends what the last one missed: columns not watched, and duals clipped


def repaired_bound(X: WithColumns, point: Point, run: Run) -> float:
    """A lower bound for a point with one column of scores, or −∞ if it would be of no use."""
    penalty, cache = point.objective.penalty, point.cache.whole
    assert cache is not None
    allowed, w, image = run.allowed_gap(point.value)[0], point.weights[:, 0], point.image[:, 0]
    support, is_penalised = np.flatnonzero(w != 0), penalty.is_penalised
    if not len(support):
        return -np.inf
    inwards = margins(X.squares, w, penalty.l1, allowed)
    watched = NEAR * penalty.l1 - NEAR_MARGINS * inwards
    watched[support] = watched[penalty.intercepts] = -np.inf
    duals, bound, n_sweeps = None, -np.inf, 0
    for _ in range(MAX_ROUNDS):
        chosen = np.flatnonzero(np.abs(image) > watched)
        # A weight is optimal if its column's image is at the limit, on the side of its sign.
        limits = (penalty.l1 + penalty.l2 * np.abs(w[chosen])) * is_penalised[chosen]
        fields = {"gradient": -image[chosen], "penalty": limits, "margin": inwards[chosen]}
        quadratic = Quadratic(X, chosen, cache.curvature[:, 0], np.inf, **fields)
        if duals is None and _shift(quadratic, w[chosen]) > MAX_SLACK * allowed:
            break
        norm = limits @ np.abs(w[chosen])
        room = MAX_GAP * allowed - (norm - image[support] @ w[support])
        changes = _project(quadratic, cache.scores[:, 0], room, norm / penalty.l1, n_sweeps)
        n_sweeps += quadratic.sweeper.n_sweeps
        run.spend(quadratic.sweeper.n_sweeps * quadratic.sweep_time)
        if changes is None:
            break
        start = point.duals().whole if duals is None else duals
        duals = _in_domain(point.objective, changes[:, None] + np.asarray(start))
        images = X.transposed_dot(duals)
        bound = max(bound, lower_bound(point.objective, Local.of(duals), images)[0])
        if point.value[0] - bound <= allowed:
            break
        image = images[:, 0]
    return bound


def _project(
    quadratic: Quadratic, scores: Array, room: float, price: float, n_done: int
) -> Array | None:
    """Changes of the duals that widen the gap by no more than `room`, if sweeps find any.

    Scaling removes the excess that is left over the limits, at this `price` for each unit of it.
    """
    quadratic.sweeper.stiffness = quadratic.low_stiffness
    for _ in range(n_done, MAX_SWEEPS):
        parallel.checkpoint()
        excess, changes = max(quadratic.sweep(Sweeper.project)), quadratic.dual_changes()
        if (left := room + scores @ changes) < 0:
            break
        if price * excess <= left:
            return changes
    return None


def _in_domain(objective: Objective, duals: Array) -> Array:
    losses, examples = objective.losses, objective.shards.examples.whole
    assert isinstance(losses, Separable) and examples is not None
    if losses.regression:
        return duals
    aims, costs = (array[:, None] for array in losses.aims_and_costs(examples))
    sizes: Array = aims * duals
    sizes.clip(0, None if losses.is_piecewise else costs, out=sizes)
    sizes *= aims
    return sizes


def margins(noise: Array, w: Array, l1: float, allowed: float) -> Array:
    """For each weight's column, whose image the other projections disturb by so much `noise`."""
    sizes, cost = np.abs(w), MARGIN_COST * allowed
    even = EVEN_PART * cost / (sizes.sum() + TINY)
    by_noise = (1 - EVEN_PART) * cost / (np.vdot(noise, sizes) + TINY)
    return np.asarray(np.minimum(even + by_noise * noise, MAX_MARGIN * l1))


def _shift(quadratic: Quadratic, w: Array) -> float:
    """Shift all scores alike, to fit the support's images to their limits by least squares.

    Returns the slack that is left: what the images that are within their limits add to the gap.
    """
    features = quadratic.features
    pulls = quadratic.total_curvature * features["mean"]
    errors = features["gradient"] + np.sign(w) * features["penalty"]
    fit = (w != 0) * pulls / (features["variance"] + pulls * features["mean"] + TINY)
    shift = -(fit @ errors) / (fit @ pulls + TINY)
    quadratic.sweeper.anchor = quadratic.sweeper.mean = shift
    inwards = np.sign(w) * (errors + shift * pulls)
    slack: Array = inwards.clip(0, 2 * features["penalty"])
    return float(abs(w) @ slack)

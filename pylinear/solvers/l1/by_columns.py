"""Minimising the quadratic model of proximal Newton's method by coordinate descent on columns.

This suits wide data, one target at a time: a sweep reads only the columns that may move. A loss
that couples classes gets a model for each class, which leaves out the coupling.
"""

import math

import numpy as np

from pylinear import costs, parallel
from pylinear._loops.lasso import Sweeper
from pylinear.arrays import Array
from pylinear.matrix.transpose import WithColumns
from pylinear.objectives.objective import Line, Point, stacked, unstacked
from pylinear.solvers.l1 import repair
from pylinear.solvers.l1.proximal_newton import working_set
from pylinear.solvers.l1.quadratic import Quadratic
from pylinear.solvers.stopping import Run

# A step ends when a sweep gains this part of what its first did, or the smaller part while its
# sweeps have taken less time than this part of a pass over all rows and weights.
REDUCTION, CHEAP_REDUCTION, CHEAP_TIME = 0.1, 1e-3, 0.4
# So many sweeps feel little of the mean. If they are not enough, the columns are correlated in
# other ways too, and the rest extrapolate instead: the two together can diverge.
CENTRED_SWEEPS, MAX_SWEEPS = 8, 1000
# The most that one weight may move a score in a step. Where the loss is nearly flat, the model
# would send a few weights so far that the line search had to hold back all the others.
REACH = 20.0
# The support may double in one step, or gain a weight for every ten rows.
NEWCOMERS_PER_ROW, MIN_NEWCOMERS = 0.1, 10
# A row just outside its margin blocks a step that ignores it. So after so many steps, a row's
# curvature only fades: by this factor in each step, until it is this faint.
SLOW_STEPS, FADING, FAINT = 10, 0.2, 1e-3
# Columns whose mean is this part of their square go first, to take up any shift of all scores.
LEADING_SHARE = 0.1


class ByColumns:
    def __init__(self, X: WithColumns) -> None:
        self.X, self.typical_entry = X, X.typical_entry
        self.pass_time = 15 * costs.CALL + costs.ENTRY * X.n_entries + costs.ROW * sum(X.shape)
        self.n_steps, self.curvature = 0, np.zeros(0)

    def __call__(self, point: Point, targets: Array, run: Run) -> Line:
        (_, losses, penalty), cache = point.objective, point.cache.whole
        assert cache is not None
        curvature = losses.own_curvature(cache.curvature)
        if losses.is_piecewise and self.n_steps >= SLOW_STEPS:
            faded = FADING * self.curvature
            curvature = np.maximum(curvature, faded * (faded > FAINT * curvature.max()))
        self.n_steps, self.curvature = self.n_steps + 1, curvature
        W, images = (unstacked(array, losses.width) for array in (point.weights, point.image))
        # Residuals of a regression are in the labels' units, and its loss is never nearly flat.
        reach, direction = np.inf if losses.regression else REACH, np.zeros(W.shape, order="F")
        l1 = penalty.l1 * penalty.is_penalised[:: losses.width]

        def solve(k: int) -> float:
            gradient = unstacked(point.gradient, losses.width)[:, k]
            movers = _movers(W[:, k], gradient, l1, len(curvature))
            w, ridge = W[movers, k], penalty.l2 * (l1[movers] > 0)
            fields = {"gradient": -images[movers, k], "penalty": l1[movers], "ridge": ridge}
            quadratic = Quadratic(self.X, movers, curvature[:, k], reach, weight=w, **fields)
            minimiser = _descend(quadratic, len(curvature), CHEAP_TIME * self.pass_time)
            direction[movers, k] = minimiser - w
            return quadratic.sweeper.n_sweeps * quadratic.sweep_time

        run.spend(self.pass_time + sum(parallel.each(solve, range(losses.width))))
        return Line(point, stacked(direction, losses.width))

    def repaired_bound(self, point: Point, run: Run) -> float:
        is_coupled = point.objective.losses.width > 1  # one class's duals cannot move alone
        return -np.inf if is_coupled else repair.repaired_bound(self.X, point, run)


def _movers(w: Array, gradient: Array, l1: Array, n_rows: int) -> Array:
    """The support, and the other weights that violate optimality most."""
    chosen, violations = working_set(w, gradient, l1)
    stays = (w[chosen] != 0) | (l1[chosen] == 0)
    size = int(stays.sum())
    room = size + max(size, int(NEWCOMERS_PER_ROW * n_rows), MIN_NEWCOMERS)
    if len(chosen) <= room:
        return chosen
    return np.sort(chosen[np.where(stays, -np.inf, -violations).argpartition(room)[:room]])


def _descend(quadratic: Quadratic, n_rows: int, cheap_time: float) -> Array:
    """The model's minimiser, roughly."""
    sweeper, features = quadratic.sweeper, quadratic.features
    w, start = features["weight"], features["weight"].copy()
    order, leads = quadratic.order, quadratic.mean_shares > LEADING_SHARE
    first = sweeper.sweep(order[leads])
    first += sum(quadratic.sweep(lambda own, part: own.sweep(part[~leads[part]])))
    safe, n_cheap = w.copy(), math.ceil(cheap_time / quadratic.sweep_time)

    def enough() -> float:
        return first * (CHEAP_REDUCTION if sweeper.n_sweeps < n_cheap else REDUCTION)

    sweeper.anchor, sweeper.stiffness = sweeper.mean, quadratic.low_stiffness
    for _ in range(CENTRED_SWEEPS):
        parallel.checkpoint()
        energy = sum(quadratic.sweep(Sweeper.sweep))
        sweeper.anchor = sweeper.felt_mean  # the method of multipliers
        if energy + quadratic.total_curvature * (sweeper.mean - sweeper.anchor) ** 2 <= enough():
            break
    else:
        sweeper.stiffness, previous = 1, np.zeros(n_rows, np.float32)
        while sweeper.n_sweeps < MAX_SWEEPS:
            parallel.checkpoint()
            if sweeper.accelerate(order, min(n_cheap, MAX_SWEEPS), enough(), previous):
                break
    # Only the first sweep is sure to descend, so the result must promise what that one did.
    slopes = features["gradient"] + features["ridge"] * start
    promised = features["penalty"] @ (abs(start) - abs(w)) - slopes @ (w - start)
    return np.asarray(w if promised >= first / 2 else safe)

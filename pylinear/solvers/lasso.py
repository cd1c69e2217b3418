"""Two ways to minimise ‖w‖₁ plus the loss's quadratic model: by its Hessian, or by columns."""

import numpy as np

from pylinear import parallel
from pylinear._loops import lasso
from pylinear.arrays import Array
from pylinear.matrix import Dense, Sparse
from pylinear.matrix.shifted import Shifted
from pylinear.matrix.transpose import transposed
from pylinear.objectives.objective import Objective, Point
from pylinear.solvers import cholesky
from pylinear.solvers.hessians import Hessians
from pylinear.solvers.proximal_newton import working_set

REDUCTION = 0.1  # of the largest violation of optimality, in one step
ENERGY_REDUCTION = 0.1  # of the gain of a sweep over columns, in one step
MAX_SWEEPS = 1000
FLAT = 1e-12  # the least curvature that is assumed
# Columns that are still unsolved after this many steps are correlated, and get a Hessian if few.
SLOW_STEPS, FEW_COLUMNS = 10, 1200


class ByHessian:
    """For narrow data: a sweep costs nothing per row, and exact solves undo any correlation."""

    def __init__(self, objective: Objective, penalties: Array) -> None:
        self.hessians, self.penalties = Hessians(objective.shards, objective.losses), penalties

    def __call__(self, point: Point, targets: Array) -> Array:
        hessians = self.hessians
        shared = hessians.are_alike(point)
        hessians.update(point, targets, np.arange(1 if shared else len(targets)))
        sources = targets[:1].repeat(len(targets)) if shared else targets
        diagonals = None if hessians.cheap else point.loss_diagonal()
        proposal = point.weights.copy()

        def solve(column: int) -> None:
            w, gradient, source = proposal[:, column], point.gradient[:, column], sources[column]
            chosen, _ = working_set(w, gradient, self.penalties)
            block = hessians.matrices[source].take(chosen, 0).take(chosen, 1)
            hessian = np.multiply(block, hessians.units[source], dtype=np.float64)
            if diagonals is not None:  # a sample of rows can miss a rare feature altogether
                least = np.maximum(hessian.diagonal(), diagonals[chosen, column])
                np.fill_diagonal(hessian, least * (1 + 16 * np.finfo(block.dtype).eps))
            w[chosen] = _descend(hessian, gradient[chosen], self.penalties[chosen], w[chosen])

        parallel.each(solve, range(len(targets)))
        return proposal


def _descend(hessian: Array, gradient: Array, penalties: Array, w: Array) -> Array:
    diagonal = np.maximum(hessian.diagonal() * (1 + 1e-14), FLAT)
    np.fill_diagonal(hessian, diagonal)
    rows, enough = (
        Dense(hessian).rows,
        REDUCTION * working_set(w, gradient, penalties)[1].max(initial=0),
    )
    order = np.arange(len(w), dtype=np.int32)
    period = 10 + len(w) // 10  # sweeps that cost about as much as one exact solve
    for sweep in range(1, MAX_SWEEPS + 1):
        if lasso.sweep_gram(rows, diagonal, penalties, w, gradient, order, sweep) <= enough:
            break
        if sweep % period == 0:
            parallel.checkpoint()
            change = _step_on_support(hessian, gradient, penalties, w)
            w += change
            gradient += hessian @ change
    return w


def _step_on_support(hessian: Array, gradient: Array, penalties: Array, w: Array) -> Array:
    """Newton's step with the signs held, cut short until it descends with sign changes zeroed."""
    support = np.flatnonzero(w)
    block, signs = hessian.take(support, 0).take(support, 1), np.sign(w[support])
    slope = gradient[support] + penalties[support] * signs
    factor, _ = cholesky.factorise(block[None], 0)
    newton = cholesky.solve(factor, np.zeros(1, np.int64), -slope[:, None])[:, 0]
    crossing = (newton * signs < 0) & (penalties[support] > 0)
    reach = np.full(len(support), np.inf)
    reach[crossing] = -w[support][crossing] / newton[crossing]
    change, safe, length = np.zeros(len(w)), reach.min(initial=1), 1.0
    while True:
        length = max(length, safe)
        step = np.where(reach <= length, -w[support], length * newton)
        if step @ (slope + 0.5 * (block @ step)) < 0:
            change[support] = step
            return change
        if length == safe:
            return change
        length /= 4


class ByColumns:
    """For wide data and one target: a sweep reads only the columns that may move."""

    def __init__(self, columns: Sparse, offsets: Array, penalties: Array) -> None:
        self.columns, self.offsets, self.penalties = columns, offsets, penalties
        self.n_steps = 0

    def __call__(self, point: Point, targets: Array) -> Array:
        cache = point.cache.whole
        assert cache is not None
        w, gradient, curvature = (
            point.weights[:, 0].copy(),
            point.gradient[:, 0],
            cache.curvature[:, 0],
        )
        chosen, _ = working_set(w, gradient, self.penalties)
        self.n_steps += 1
        if self.n_steps > SLOW_STEPS and 0 < len(chosen) <= FEW_COLUMNS:
            X = Shifted(transposed(self.columns.take(chosen)), self.offsets[chosen])
            (hessian,) = X.grams(cache.curvature, np.float64)
            w[chosen] = _descend(hessian, gradient[chosen], self.penalties[chosen], w[chosen])
            return w[:, None]
        table = np.empty((len(chosen), 6))
        table.T[:4] = [field[chosen] for field in (w, gradient, self.penalties, self.offsets)]
        model = lasso.Columns(
            self.columns.rows, chosen, table, curvature, np.zeros(len(curvature)), curvature.sum()
        )
        parallel.over_ranges(model.measure, len(chosen), 50 * len(chosen))
        order = np.arange(len(chosen), dtype=np.int32)
        first = model.sweep(order, 0)
        for sweep in range(1, MAX_SWEEPS):
            parallel.checkpoint()
            if model.sweep(order, sweep) <= ENERGY_REDUCTION * first:
                break
        w[chosen] = table[:, 0]
        return w[:, None]

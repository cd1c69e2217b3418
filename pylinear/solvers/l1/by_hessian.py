"""Minimising the quadratic model of proximal Newton's method by coordinate descent on its Hessian.

This suits narrow data: a sweep costs nothing per row, and exact solves undo any correlation. It
needs only sums over the rows, so it also runs on rows that are streamed.
"""

import numpy as np

from pylinear import costs, parallel
from pylinear._loops import lasso
from pylinear.arrays import Array
from pylinear.matrix import Dense
from pylinear.objectives.objective import Line, Objective, Point
from pylinear.solvers import cholesky
from pylinear.solvers.l1.proximal_newton import working_set
from pylinear.solvers.newton.hessians import Hessians
from pylinear.solvers.stopping import Run

REDUCTION = 0.1  # of the largest violation of optimality, in one step
MAX_SWEEPS = 1000
FLAT = 1e-12  # the least curvature that is assumed


class ByHessian:
    typical_entry = 0.0

    def __init__(self, objective: Objective) -> None:
        self.hessians = Hessians(objective)

    def __call__(self, point: Point, targets: Array, run: Run) -> Line:
        hessians, penalty = self.hessians, point.objective.penalty
        is_shared = hessians.are_alike(point)
        hessians.update(point, targets, np.arange(1 if is_shared else len(targets)))
        sources = targets[:1].repeat(len(targets)) if is_shared else targets
        diagonals = None if hessians.is_cheap else point.loss_diagonal()
        proposal, l1 = point.weights.copy(), penalty.l1 * penalty.is_penalised

        def solve(column: int) -> float:
            w, gradient, source = proposal[:, column], point.gradient[:, column], sources[column]
            chosen, _ = working_set(w, gradient, l1)
            block = hessians.matrices[source].take(chosen, 0).take(chosen, 1)
            hessian = np.multiply(block, hessians.units[source], dtype=np.float64)
            diagonal = hessian.diagonal()
            if diagonals is not None:  # a sample of rows can miss a rare feature altogether
                diagonal = np.maximum(diagonal, diagonals[chosen, column])
                diagonal *= 1 + 16 * np.finfo(block.dtype).eps
            np.fill_diagonal(hessian, diagonal + penalty.l2 * (l1[chosen] > 0))
            w[chosen], time = _descend(hessian, gradient[chosen], l1[chosen], w[chosen])
            return time

        run.spend(sum(parallel.each(solve, range(len(targets)))))
        run.spend(15 * costs.CALL + point.sums.n_curved.sum() * hessians.row_time)
        return Line(point, proposal - point.weights)

    def repaired_bound(self, point: Point, run: Run) -> float:
        """There is no need: exact solves soon make the point's own duals nearly feasible."""
        return -np.inf


def _descend(hessian: Array, gradient: Array, penalties: Array, w: Array) -> tuple[Array, float]:
    """The model's minimiser, roughly, from `w`, and the time taken. It overwrites its arrays."""
    diagonal = np.maximum(hessian.diagonal() * (1 + 1e-14), FLAT)
    np.fill_diagonal(hessian, diagonal)
    rows = Dense(hessian).rows
    enough = REDUCTION * working_set(w, gradient, penalties)[1].max(initial=0)
    order = np.arange(len(w), dtype=np.int32)
    period = 10 + len(w) // 10  # sweeps that cost about as much as one exact solve
    n_sweeps, state = 0, (rows, diagonal, penalties, w, gradient, order)
    while n_sweeps < MAX_SWEEPS:
        count, is_done = lasso.descend_on_gram(*state, period, enough)
        n_sweeps += count
        if is_done:
            break
        parallel.checkpoint()
        change = _step_on_support(hessian, gradient, penalties, w)
        w += change
        gradient += hessian @ change
    return w, n_sweeps * (costs.CALL / 5 + 2 * costs.CELL * hessian.size)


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

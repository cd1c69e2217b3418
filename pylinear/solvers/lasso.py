"""Two ways to minimise ‖w‖₁ plus the loss's quadratic model: by its Hessian, or by columns."""

import os

import numpy as np

from pylinear import parallel
from pylinear._loops import lasso, triangular
from pylinear.arrays import Array
from pylinear.matrix import Dense, Sparse
from pylinear.objectives.objective import Objective, Point
from pylinear.solvers.hessians import Hessians
from pylinear.solvers.preconditioner import cholesky

REDUCTION = float(os.environ.get("RED", 0.1))  # of the largest violation of optimality, in one step
MAX_SWEEPS = 1000
TRACE = os.environ.get("TRACE")


def _working_set(w: Array, gradient: Array, penalties: Array) -> tuple[Array, float]:
    """The weights that may move, and the violation that counts as solved."""
    chosen = np.flatnonzero((w != 0) | (np.abs(gradient) > penalties))
    w, gradient, penalties = w[chosen], gradient[chosen], penalties[chosen]
    violations = np.abs(gradient + penalties * np.sign(w)) - penalties * (w == 0)
    return chosen, REDUCTION * violations.max(initial=0)


class ByHessian:
    """For narrow data: a sweep costs nothing per row, and exact solves undo any correlation."""

    def __init__(self, objective: Objective, penalties: Array) -> None:
        self.hessians, self.penalties = Hessians(objective), penalties

    def __call__(self, point: Point, targets: Array) -> Array:
        columns = np.arange(len(targets))
        self.hessians.update(point, targets, columns)
        diagonals = None if self.hessians.exact else point.loss_diagonal()
        proposal = point.weights.copy()

        def solve(column: int) -> None:
            w, gradient = proposal[:, column], point.gradient[:, column]
            chosen, enough = _working_set(w, gradient, self.penalties)
            hessian = self.hessians.matrices[targets[column]]
            jitter = 1 + 16 * float(np.finfo(hessian.dtype).eps)
            hessian = hessian.take(chosen, 0).take(chosen, 1).astype(np.float64)
            diagonal = np.einsum("ii->i", hessian)
            # A sample of rows can miss a rare feature altogether.
            least = 0 if diagonals is None else diagonals[chosen, column]
            diagonal[...] = np.maximum(np.maximum(diagonal, least) * jitter, 1e-12)
            w[chosen] = _descend(hessian, gradient[chosen], self.penalties[chosen], w[chosen], enough)

        parallel.each(solve, columns)
        return proposal


def _descend(hessian: Array, gradient: Array, penalties: Array, w: Array, enough: float) -> Array:
    rows, diagonal = Dense(hessian).rows, hessian.diagonal().copy()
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
    if TRACE: print("      sweeps", sweep, len(w))
    return w


def _step_on_support(hessian: Array, gradient: Array, penalties: Array, w: Array) -> Array:
    """Newton's step with the signs held, cut short until it descends with sign changes zeroed."""
    support = np.flatnonzero(w)
    block, signs = hessian.take(support, 0).take(support, 1), np.sign(w[support])
    slope = gradient[support] + penalties[support] * signs
    newton = -slope[None]
    triangular.solve(cholesky(block[None].copy(), np.zeros(1))[0], np.zeros(1, np.int64), newton)
    crossing = (newton[0] * signs < 0) & (penalties[support] > 0)
    reach = np.full(len(support), np.inf)
    reach[crossing] = -w[support][crossing] / newton[0][crossing]
    change, safe, length = np.zeros(len(w)), reach.min(initial=1), 1.0
    while True:
        length = max(length, safe)
        step = np.where(reach <= length, -w[support], length * newton[0])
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
        self.table = np.empty((len(offsets), 6))

    def __call__(self, point: Point, targets: Array) -> Array:
        cache, table, rows = point.cache.whole, self.table, self.columns.rows
        assert cache is not None
        w, gradient = point.weights[:, 0].copy(), point.gradient[:, 0]
        chosen, enough = _working_set(w, gradient, self.penalties)
        for field, values in ((0, w), (1, gradient), (3, self.penalties), (4, self.offsets)):
            table[chosen, field] = values[chosen]
        examples = np.column_stack([cache.curvature, np.zeros(len(cache.curvature))])
        common, order = np.array([point.sums.curvature[0], 0, 0]), chosen.astype(np.int32)
        lasso.measure_columns(rows, table, examples, common[0], order)
        for sweep in range(MAX_SWEEPS):
            parallel.checkpoint()
            if lasso.sweep_columns(rows, table, examples, common, order, sweep) <= enough:
                break
        if TRACE: print("      sweeps", sweep, len(chosen))
        w[chosen] = table[chosen, 0]
        return w[:, None]

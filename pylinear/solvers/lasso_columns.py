"""Minimising ‖w‖₁ plus the loss's quadratic model, by coordinate descent on columns.

This suits wide data, one target at a time: a sweep reads only the columns that may move.
"""

from functools import partial

import numpy as np

from pylinear import parallel
from pylinear._loops import lasso
from pylinear.arrays import Array
from pylinear.matrix import Sparse
from pylinear.matrix.shifted import Shifted
from pylinear.matrix.transpose import transposed
from pylinear.objectives.objective import Line, Point
from pylinear.places import Local
from pylinear.solvers.lasso_hessian import descend
from pylinear.solvers.proximal_newton import working_set

REDUCTION = 0.1  # of the gain of a sweep, in one step
MAX_SWEEPS = 200
MOMENTUM = 0.9  # the most of a sweep's move that is repeated; it helps if columns are correlated
# The most that one weight may move a score in a step. Where the loss is nearly flat, the model
# would send a few weights so far that the line search had to hold back all the others.
REACH = 5.0
# The support may double in one step, or gain a weight for every ten rows.
NEWCOMERS_PER_ROW, MIN_NEWCOMERS = 0.1, 10
SLOW_STEPS = 10  # a problem that is still unsolved after these gets two more aids
# A row just outside its margin blocks a step that ignores it, so a row's curvature only fades: by
# this factor in each step, until it is this faint.
FADING, FAINT = 0.5, 0.01
# Correlated columns get a Hessian if they are very few, or else few and well outnumbered by curved
# rows, so that it is far from singular.
VERY_FEW_COLUMNS, FEW_COLUMNS = 100, 1200


class ByColumns:
    """Feature j is row j of `columns`, plus `offsets[j]`."""

    def __init__(self, columns: Sparse, offsets: Array, penalties: Array) -> None:
        self.columns, self.offsets, self.penalties = columns, offsets, penalties
        self.n_steps, self.curvature = 0, np.zeros(0)

    def __call__(self, point: Point, targets: Array) -> Line:
        self.n_steps += 1
        self._follow_curvature(point)
        w, gradient = point.weights[:, 0], point.gradient[:, 0]
        chosen = self._movers(w, gradient)
        table = np.zeros((len(chosen), 10))
        table.T[:4] = [field[chosen] for field in (w, gradient, self.penalties, self.offsets)]
        direction = np.zeros((len(w), 1))
        direction[chosen, 0] = self._minimiser(chosen, table) - w[chosen]
        changes = self.columns.transposed_dot(direction) + self.offsets[chosen] @ direction[chosen]
        return Line(point, direction, Local.of(changes))

    def _follow_curvature(self, point: Point) -> None:
        assert point.cache.whole is not None
        curvature = point.cache.whole.curvature[:, 0]
        if point.objective.losses.piecewise and self.n_steps > SLOW_STEPS:
            faded = FADING * self.curvature
            curvature = np.maximum(curvature, faded * (faded > FAINT * curvature.max()))
        self.curvature = curvature

    def _movers(self, w: Array, gradient: Array) -> Array:
        """The support, and the weights that are pulled hardest to join it."""
        chosen, violations = working_set(w, gradient, self.penalties)
        stays = (w[chosen] != 0) | (self.penalties[chosen] == 0)
        size = int(stays.sum())
        room = size + max(size, int(NEWCOMERS_PER_ROW * len(self.curvature)), MIN_NEWCOMERS)
        if len(chosen) <= room:
            return chosen
        return np.sort(chosen[np.where(stays, -np.inf, -violations).argpartition(room)[:room]])

    def _minimiser(self, chosen: Array, table: Array) -> Array:
        columns, is_curved = self.columns, self.curvature != 0
        n_curved = np.count_nonzero(is_curved)
        if 2 * n_curved < len(is_curved):
            columns, chosen = _within(columns, chosen, is_curved), np.arange(len(chosen))
        most = np.clip(n_curved / 2, VERY_FEW_COLUMNS, FEW_COLUMNS)
        if self.n_steps <= SLOW_STEPS or not 0 < len(chosen) <= most:
            return _sweep(columns, chosen, table, self.curvature)
        w, gradient, penalties, offsets = table.T[:4].copy()
        X = Shifted(transposed(columns.take(chosen)), offsets)
        return descend(X.grams(self.curvature[:, None], np.float64)[0], gradient, penalties, w)


def _sweep(columns: Sparse, chosen: Array, table: Array, curvature: Array) -> Array:
    unit, samples = curvature.max() or 1, np.zeros((len(curvature), 2), np.float32)
    samples[:, 0] = curvature / unit
    total = unit * samples[:, 0].sum(dtype=np.float64)
    model = lasso.Columns(columns.rows, chosen, table, samples, unit, total)
    parallel.over_ranges(partial(model.measure, REACH), len(chosen), 50 * len(chosen))
    order = np.arange(len(chosen), dtype=np.int32)
    w, gradient, penalties = table.T[:3]
    start, first = w.copy(), model.sweep(order, 0)
    safe, last_weighted, n_pushes = w.copy(), np.zeros(len(curvature), np.float32), 0
    for sweep in range(1, MAX_SWEEPS + 1):
        parallel.checkpoint()
        if model.sweep(order, sweep) <= REDUCTION * first or sweep == MAX_SWEEPS:
            break
        n_pushes = min(n_pushes, 1) if model.has_turned() else n_pushes
        model.push(min(n_pushes / (n_pushes + 2), MOMENTUM), last_weighted)
        n_pushes += 1
    # Pushes need not descend, and a step that promises nothing would pass for convergence.
    promised = penalties @ (abs(start) - abs(w)) - gradient @ (w - start)
    return np.asarray(w if promised >= first / 2 else safe)


def _within(columns: Sparse, chosen: Array, is_kept: Array) -> Sparse:
    """The `chosen` columns, with only their entries in kept rows."""
    room = int((columns.starts[chosen + 1] - columns.starts[chosen]).sum()) + 1
    values, indices = np.empty(room), np.empty(room, np.int32)
    starts = np.zeros(len(chosen) + 1, np.int64)
    lasso.keep_rows(columns.rows, chosen, is_kept, values, indices, starts)
    return Sparse(values[: starts[-1]], indices[: starts[-1]], starts, columns.shape[1])

"""Minimising the quadratic model of proximal Newton's method by coordinate descent on columns.

This suits wide data, one target at a time: a sweep reads only the columns that may move. A loss
that couples classes gets a model for each class, which leaves out the coupling.
"""

import math
from functools import cached_property, partial

import numpy as np

from pylinear import costs, parallel
from pylinear._loops import lasso
from pylinear.arrays import Array
from pylinear.matrix import Sparse
from pylinear.objectives.objective import Line, Point, stacked, unstacked
from pylinear.objectives.penalties import Penalty
from pylinear.places import Local
from pylinear.solvers.l1.proximal_newton import working_set
from pylinear.solvers.stopping import Run

REDUCTION = 0.1  # of the gain of a sweep, in one step
MAX_SWEEPS = 200
MOMENTUM = 0.9  # the most of a sweep's move that is repeated; it helps if columns are correlated
# The most that one weight may move a score in a step. Where the loss is nearly flat, the model
# would send a few weights so far that the line search had to hold back all the others.
REACH = 5.0
# The support may double in one step, or gain a weight for every ten rows.
NEWCOMERS_PER_ROW, MIN_NEWCOMERS = 0.1, 10


class ByColumns:
    """Feature j is row j of `columns`, plus `offsets[j]`."""

    proves_slowly = True

    def __init__(self, columns: Sparse, offsets: Array) -> None:
        self.columns, self.offsets = columns, offsets

    @cached_property
    def typical_entry(self) -> float:
        values = self.columns.values
        return math.sqrt(values @ values / max(len(values), 1))

    def __call__(self, point: Point, targets: Array, run: Run) -> Line:
        (_, losses, penalty), cache = point.objective, point.cache.whole
        assert cache is not None
        curvature = losses.own_curvature(cache.curvature)
        W, G = (unstacked(array, losses.width) for array in (point.weights, point.gradient))
        # Residuals of a regression are in the labels' units, and its loss is never nearly flat.
        reach, direction = np.inf if losses.regression else REACH, np.zeros(W.shape, order="F")

        def solve(k: int) -> float:
            return self._descend(W[:, k], G[:, k], curvature[:, k], penalty, reach, direction[:, k])

        run.spend(15 * costs.CALL + sum(parallel.each(solve, range(losses.width))))
        changes = self.columns.transposed_dot(direction) + self.offsets @ direction
        return Line(point, stacked(direction, losses.width), Local.of(np.asfortranarray(changes)))

    def _descend(
        self,
        w: Array,
        gradient: Array,
        curvature: Array,
        penalty: Penalty,
        reach: float,
        out: Array,
    ) -> float:
        """Write the move to the model's minimiser into `out`, and return the time taken."""
        l1 = penalty.l1 * penalty.is_penalised[: len(w)]
        movers = _movers(w, gradient, l1, len(curvature))
        table = np.zeros((len(movers), lasso.N_FEATURE_FIELDS))
        table.T[:4] = [field[movers] for field in (w, gradient, l1, self.offsets)]
        table[:, 4] = penalty.l2 * (l1[movers] > 0)
        columns, chosen, is_curved = self.columns, movers, curvature != 0
        if 2 * np.count_nonzero(is_curved) < len(is_curved):
            columns, chosen = _within(columns, chosen, is_curved), np.arange(len(chosen))
        minimiser, n_sweeps = _sweep(columns, chosen, table, curvature, reach)
        out[movers] = minimiser - w[movers]
        n_entries = (columns.starts[chosen + 1] - columns.starts[chosen]).sum()
        return float(
            n_sweeps * (costs.CALL / 5 + costs.ROW * len(chosen) + costs.ENTRY * n_entries)
        )


def _movers(w: Array, gradient: Array, l1: Array, n_rows: int) -> Array:
    """The support, and the other weights that violate optimality most."""
    chosen, violations = working_set(w, gradient, l1)
    stays = (w[chosen] != 0) | (l1[chosen] == 0)
    size = int(stays.sum())
    room = size + max(size, int(NEWCOMERS_PER_ROW * n_rows), MIN_NEWCOMERS)
    if len(chosen) <= room:
        return chosen
    return np.sort(chosen[np.where(stays, -np.inf, -violations).argpartition(room)[:room]])


def _sweep(
    columns: Sparse, chosen: Array, table: Array, curvature: Array, reach: float
) -> tuple[Array, int]:
    """Sweeps with Nesterov's extrapolation between them. Returns the weights and the count."""
    unit, samples = curvature.max() or 1, np.zeros((len(curvature), 2), np.float32)
    samples[:, 0] = curvature / unit
    total = unit * samples[:, 0].sum(dtype=np.float64)
    model = lasso.Columns(columns.rows, chosen, table, samples, unit, total)
    w, gradient, l1 = table.T[:3]
    start, slopes = w.copy(), gradient.copy()
    parallel.over_ranges(partial(model.measure, reach), len(chosen), 50 * len(chosen))
    order = np.arange(len(chosen), dtype=np.int32)
    first = model.sweep(order, 0)
    safe, last_weighted, count = w.copy(), np.zeros(len(curvature), np.float32), 0
    for sweep in range(1, MAX_SWEEPS + 1):
        parallel.checkpoint()
        if model.sweep(order, sweep) <= REDUCTION * first or sweep == MAX_SWEEPS:
            break
        count = min(count, 1) if model.has_turned() else count
        model.extrapolate(min(count / (count + 2), MOMENTUM), last_weighted)
        count += 1
    # Extrapolation need not descend, so the result must promise what the first sweep did.
    promised = l1 @ (abs(start) - abs(w)) - slopes @ (w - start)
    return np.asarray(w if promised >= first / 2 else safe), sweep + 1


def _within(columns: Sparse, chosen: Array, is_kept: Array) -> Sparse:
    """The `chosen` columns, with only their entries in kept rows."""
    room = int((columns.starts[chosen + 1] - columns.starts[chosen]).sum()) + 1
    values, indices = np.empty(room), np.empty(room, np.int32)
    starts = np.zeros(len(chosen) + 1, np.int64)
    lasso.keep_rows(columns.rows, chosen, is_kept, values, indices, starts)
    return Sparse(values[: starts[-1]], indices[: starts[-1]], starts, columns.shape[1])

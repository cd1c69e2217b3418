"""Coordinate ascent on the dual of one target's problem, where the penalty is ½‖w‖².

After Hsieh et al. (2008) and Keerthi et al. (2008). Rows are visited in random order, and a row
that a bound holds firmly is left out until the next audit of all rows.

Stopping: an audit gives the exact duality gap. If the work allowed runs out first, the caller can
go on from the weights and duals by another method.
"""

import numpy as np

from pylinear import parallel, progress
from pylinear.arrays import Array
from pylinear.objectives.losses import Losses
from pylinear.objectives.objective import stacked
from pylinear.solvers.dual_state import DualState, TrainingRows
from pylinear.solvers.stopping import Goal, Solution

# The gap seen during a sweep lags behind the true one by about this factor.
LAG = 3.0
FIRM = 0.1  # a row is left out if held by more than this share of the last sweep's largest pull
AUDIT_PASSES = 8  # of sweeping, before the rows left out are first looked at again
SWEEP_OVERHEAD = 200  # rows' worth of time that any sweep takes
# Common columns are tied once these passes have shown which rows are curved, unless the gap seen is
# within this many allowed ones by then.
TIE_PASSES, NEARLY_DONE = 1.5, 100


def maximize(
    rows: TrainingRows, losses: Losses, goal: Goal, max_passes: float, start: Array | None = None
) -> tuple[Solution, Array]:
    """Return the solution and its duals; `start` holds weights, (n_features, width)."""
    state, n_rows = DualState(rows, losses), len(rows.squares)
    sweeper = _Sweeper(state, goal)
    value, gap = state.begin_at_zero() if start is None else state.begin_near(start, goal)
    lag, most = LAG, max_passes * n_rows
    while not (converged := gap <= goal.allowed_gap(value)) and sweeper.work < most:
        audit_at = min(sweeper.work + max(sweeper.work // 2, AUDIT_PASSES * n_rows), most)
        seen_gap = sweeper.sweep_until(audit_at, value - gap, lag)
        value, gap = state.audit(sweeper.firmness, rows.X.dot(state.W))
        lag = min(max(0.9 * seen_gap / (gap or 1), LAG / 10), 2 * LAG)
        sweeper.work += n_rows // 2 + SWEEP_OVERHEAD
        progress.reach(goal.fraction_reached(value, np.array([gap])))
    weights, counts = stacked(state.W, losses.width), np.array([sweeper.count])
    return Solution(weights, value, np.array([gap]), counts, converged), state.duals


class _Sweeper:
    """Sweeps, and what comes between them. Work is counted in rows."""

    def __init__(self, state: DualState, goal: Goal) -> None:
        self.state, self.goal, self.momentum = state, goal, state.new_momentum()
        self.work, self.count, self.firmness = 0, 0, np.inf
        self._shift_at, self._tie_at = 1.0, TIE_PASSES * len(state.duals)

    def sweep_until(self, work: float, bound: Array, lag: float) -> float:
        """Or until the active rows seem solved; return the gap seen. The dual is at `bound`."""
        ascent, seen_gap = self.state.ascent, 0.0
        self._follow_weights()  # even if no row is active
        while ascent.n_active and self.work < work:
            parallel.checkpoint()
            self._follow_weights()
            self.work += ascent.n_active + SWEEP_OVERHEAD
            self.count += 1
            if self.state.losses.piecewise:
                self.momentum.note_sweep(ascent.n_active)
            seed = (self.state.rows.seed * 1_000_003 + self.count) % 2**64
            rise, seen_gap, pull = ascent.sweep(self.firmness, seed)
            bound, self.firmness = bound + rise, FIRM * pull
            allowed = self.goal.allowed_gap(bound)[0]
            if seen_gap <= lag * allowed:
                break
            if self.work >= self._tie_at and seen_gap > NEARLY_DONE * allowed:
                self._tie_at = np.inf
                if self.state.tie_common_columns():
                    self.momentum = self.state.new_momentum()
        return seen_gap

    def _follow_weights(self) -> None:
        """The duals first need half a pass to answer the last shift."""
        tether = self.state.tether
        if len(tether.columns) and self.work >= self._shift_at:
            tether.shift(lag := tether.lag())
            self.momentum.ignore(tether.columns, lag)
            self._shift_at = self.work + len(self.state.duals) / 2


def relative_gap_after(rows: TrainingRows, losses: Losses, passes: float) -> float:
    """The duality gap over the dual objective, after a trial of so many passes."""
    with progress.part(0):
        solution, _ = maximize(rows, losses, Goal(0, np.zeros(1)), passes)
    gap = max(float(solution.gap[0]), 0)
    return gap / max(float(solution.value[0]) - gap, 1e-300)

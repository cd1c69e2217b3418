"""Coordinate ascent on the dual of one target's problem, where the penalty is ½‖w‖².

After Hsieh et al. (2008) and Keerthi et al. (2008). Rows are visited in random order. Shrinking
leaves a row out of the sweeps while its gradient presses its dual firmly against a bound. Every so
often all rows are scored, which unshrinks them and gives the exact objective.
"""

import numpy as np

from pylinear import costs, parallel, progress
from pylinear.arrays import Array
from pylinear.objectives.certificate import lower_bound
from pylinear.objectives.objective import Objective, stacked, unstacked
from pylinear.places import Local
from pylinear.solvers.dual.state import DualState, TrainingRows
from pylinear.solvers.stopping import Incumbent, Run

LAG = 3.0  # the gap seen during a sweep exceeds the one at its end by about this factor
SHRINKING_THRESHOLD = 0.1  # of the last sweep's largest projected gradient
UNSHRINKING_PASSES = 8  # of sweeping, before the rows left out are first looked at again
SWEEP_OVERHEAD = 200  # rows' worth of time that any sweep takes
# Common columns get proximal terms once these passes have shown which rows are curved, unless the
# gap seen is within this many allowed ones by then.
PROXIMAL_PASSES, NEARLY_DONE = 1.5, 100


def maximize(
    objective: Objective, rows: TrainingRows, run: Run, start: Array | None
) -> tuple[Array, Array]:
    """Returns the last weights and duals."""
    width = objective.losses.width
    state, n_rows = DualState(rows, objective.losses), len(rows.squares)
    sweeper, row_time = _Sweeper(state, run), costs.row_step(objective.shards.shape)
    lag, most = LAG, run.time_left / row_time

    def goes_on(weights: Array, value: Array, gap: Array) -> bool:
        duals = Local.of(state.duals)
        return bool(len(run.review(weights, value, gap, lambda _: lower_bound(objective, duals))))

    weights = objective.zeros() if start is None else start
    value, gap = (
        state.begin_at_zero() if start is None else state.begin_near(unstacked(start, width))
    )
    while goes_on(weights, value, gap):
        work, count = sweeper.work, sweeper.count
        until = min(work + max(work // 2, UNSHRINKING_PASSES * n_rows), most)
        seen_gap = sweeper.sweep_until(until, value - gap, lag)
        value, gap = state.unshrink(sweeper.threshold, rows.X.dot(state.W))
        weights = stacked(state.W.copy(order="F"), width)
        lag = min(max(0.9 * seen_gap / (gap[0] or 1), LAG / 10), 2 * LAG)
        sweeper.work += n_rows // 2 + SWEEP_OVERHEAD
        run.spend((sweeper.work - work) * row_time)
        run.best.iterations[run.targets] += sweeper.count - count - 1
    return weights, state.duals


def relative_gap_after(
    objective: Objective, rows: TrainingRows, value_at_zero: Array, passes: float
) -> float:
    """The duality gap over the dual objective, after a trial of so many passes."""
    state = DualState(rows, objective.losses)
    best = Incumbent(0, value_at_zero, 0)
    sweeper, (value, gap) = _Sweeper(state, Run(best, np.arange(1))), state.begin_at_zero()
    with progress.part(0):
        sweeper.sweep_until(passes * len(rows.squares), value - gap, LAG)
    value, gap = state.unshrink(sweeper.threshold, rows.X.dot(state.W))
    return float(max(gap[0], 0) / max(value[0] - gap[0], 1e-300))


class _Sweeper:
    """Sweeps, and what comes between them. Work is counted in rows."""

    def __init__(self, state: DualState, run: Run) -> None:
        self.state, self.run, self.momentum = state, run, state.new_momentum()
        self.work, self.count, self.threshold = 0, 0, np.inf
        self._recentre_at, self._damp_at = 1.0, PROXIMAL_PASSES * len(state.duals)

    def sweep_until(self, work: float, dual_value: Array, lag: float) -> float:
        """Or until the active rows seem solved; return the gap seen."""
        ascent, seen_gap = self.state.ascent, 0.0
        self._recentre()  # even if no row is active
        while ascent.n_active and self.work < work:
            parallel.checkpoint()
            self._recentre()
            self.work += ascent.n_active + SWEEP_OVERHEAD
            self.count += 1
            if self.state.losses.is_piecewise:
                self.momentum.note_sweep(ascent.n_active)
            seed = (self.state.rows.seed * 1_000_003 + self.count) % 2**64
            rise, seen_gap, gradient = ascent.sweep(self.threshold, seed)
            dual_value, self.threshold = dual_value + rise, SHRINKING_THRESHOLD * gradient
            allowed = self.run.allowed_gap(dual_value)[0]
            if seen_gap <= lag * allowed:
                break
            if self.work >= self._damp_at and seen_gap > NEARLY_DONE * allowed:
                self._damp_at = np.inf
                if self.state.damp_common_columns():
                    self.momentum = self.state.new_momentum()
        return seen_gap

    def _recentre(self) -> None:
        """Move the proximal term's centre to w, once the duals have had half a pass to answer."""
        term = self.state.proximal_term
        if len(term.columns) and self.work >= self._recentre_at:
            term.shift(lag := term.lag())
            self.momentum.ignore(term.columns, lag)
            self._recentre_at = self.work + len(self.state.duals) / 2

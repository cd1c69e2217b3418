"""Coordinate ascent on the duals of a batch of targets, where the penalty is ½‖w‖².

After Hsieh et al. (2008) and Keerthi et al. (2008). Rows are visited in random order. Shrinking
leaves a row out of the sweeps while its gradient presses its dual firmly against a bound. Every so
often all rows are scored, which unshrinks them and gives the exact objective.
"""

import numpy as np

from pylinear import costs, parallel, progress
from pylinear.arrays import Array
from pylinear.backends import Local
from pylinear.objectives.certificate import lower_bound
from pylinear.objectives.objective import Objective, stacked, unstacked
from pylinear.solvers.dual.state import DualState, TrainingRows
from pylinear.solvers.stopping import Incumbent, Run

LAG = 3.0  # the gap seen during a sweep exceeds the one at its end by about this factor
BATCH_LAG = 2.0  # less for several targets, of which the slowest decides
SHRINKING_THRESHOLD = 0.1  # of the last sweep's largest projected gradient
# Rows left out are looked at again after so many passes of sweeping, or this part of all so far.
UNSHRINKING_PASSES, UNSHRINKING_GROWTH = 4, 0.25
SWEEP_OVERHEAD = 200  # rows' worth of time that any sweep takes
# Common columns get proximal terms once the first passes have shown which rows are curved, unless
# the gap is falling fast enough to close within a few sweeps.
PROXIMAL_PASSES, FEW_SWEEPS = 1.5, 7


def maximize(
    objective: Objective, rows: TrainingRows, run: Run, start: Array | None
) -> tuple[Array, Array]:
    """Returns the last weights and duals."""
    width, n_rows, live = objective.losses.width, len(rows.squares), np.arange(len(run.targets))
    state = DualState(rows, objective.losses)
    sweeper, row_time = _Sweeper(state, run), len(live) * costs.row_step(objective.shards.shape)
    lag, most = LAG if len(live) == 1 else BATCH_LAG, run.time_left / row_time
    # Only a piecewise loss leaves rows out; any other needs its exact gap less often.
    passes = UNSHRINKING_PASSES * (1 if objective.losses.is_piecewise else 2)

    def of_live(array: Array) -> Array:
        return array if len(live) == len(objective.losses) else array[:, live]

    def certify(columns: Array) -> Array:
        duals = Local.of(of_live(state.duals))
        return np.asarray(lower_bound(objective.take(live), duals)[columns])

    weights = objective.zeros() if start is None else start
    value, gap = (
        state.begin_at_zero() if start is None else state.begin_near(unstacked(start, width))
    )
    while len(going := run.review(weights, value, gap, certify)):
        run.best.detach(state.padded)
        state.retire(np.delete(live, going))
        live, work, count = live[going], sweeper.work, sweeper.count
        until = min(work + max(UNSHRINKING_GROWTH * work, passes * n_rows), most)
        seen_gap = sweeper.sweep_until(until, (value - gap)[going], lag)
        value, gap = (each[live] for each in state.unshrink(sweeper.threshold, state.scores()))
        weights = stacked(of_live(state.weights()), width)
        allowed = run.allowed_gap(value)
        worst = (gap / allowed).max() * allowed.sum() if allowed.all() else gap.sum()
        lag = min(max(0.9 * seen_gap / (worst or 1), LAG / 10), 2 * LAG)
        sweeper.work += n_rows // 2 + SWEEP_OVERHEAD
        run.spend((sweeper.work - work) * row_time)
        run.best.iterations[run.targets] += sweeper.count - count - 1
    return stacked(state.weights(), width), state.duals


def relative_gap_after(
    objective: Objective, rows: TrainingRows, value_at_zero: Array, passes: float
) -> float:
    """The duality gap over the dual objective, after a trial of so many passes."""
    state = DualState(rows, objective.losses)
    best = Incumbent(0, value_at_zero, 0)
    sweeper, (value, gap) = _Sweeper(state, Run(best, np.arange(1))), state.begin_at_zero()
    with progress.part(0):
        sweeper.sweep_until(passes * len(rows.squares), value - gap, LAG)
    value, gap = state.unshrink(sweeper.threshold, state.scores())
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
            if self.state.regroup_threads():
                self.momentum.forget()
            self._recentre()
            self.work += ascent.n_active + SWEEP_OVERHEAD
            self.count += 1
            if self.state.losses.is_piecewise:
                self.momentum.note_sweep(ascent.n_active)
            seed = (self.state.rows.seed * 1_000_003 + self.count) % 2**64
            last_gap = seen_gap or np.inf
            rise, seen_gap, gradient = self.state.sweep(self.threshold, seed)
            dual_value = dual_value + rise / len(dual_value)
            allowed = self.run.allowed_gap(dual_value).sum()
            self.threshold = SHRINKING_THRESHOLD * gradient
            if seen_gap <= lag * allowed:
                break
            is_slow = seen_gap * min(seen_gap / last_gap, 1) ** FEW_SWEEPS > lag * allowed
            if self.work >= self._damp_at and is_slow:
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

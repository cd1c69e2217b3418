"""Coordinate ascent on the dual of one target's problem, where the penalty is ½‖w‖².

After Hsieh et al. (2008) and Keerthi et al. (2008). Rows are visited in random order, and a row
that a bound holds firmly is left out until the next audit of all rows.

Stopping: an audit gives the exact duality gap. If the work allowed runs out first, the caller can
go on from the weights and duals by another method.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pylinear import parallel, progress
from pylinear.arrays import Array
from pylinear.matrix import Stored
from pylinear.matrix.layout import VECTOR_WIDTH, aligned_zeros, padded_zeros
from pylinear.objectives.losses import Losses, Separable
from pylinear.objectives.objective import stacked
from pylinear.objectives.shards import Examples
from pylinear.problems import Task
from pylinear.solvers.bias import Bias, Tether
from pylinear.solvers.momentum import Momentum
from pylinear.solvers.stopping import Goal, Solution

if TYPE_CHECKING:
    from pylinear._loops.ascent import Ascent

# The gap seen during a sweep lags behind the true one by about this factor.
LAG = 3.0
FIRM = 0.1  # a row is left out if held by more than this share of the last sweep's largest pull
AUDIT_PASSES = 8  # of sweeping, before the rows left out are first looked at again
# Short rows stay with their neighbours in a shuffle. That costs sweeps, but each is far quicker.
RUN_ENTRIES, MAX_RUN = 160, 16
SWEEP_OVERHEAD = 200  # rows' worth of time that any sweep takes


class TrainingRows(NamedTuple):
    """Training rows in memory, with what every target needs to know of them."""

    X: Stored  # with the stand-in for its bias
    examples: Examples
    squares: Array  # ‖xᵢ‖², with the true bias
    bias: Bias
    seed: int  # of the order in which they are visited


def maximize(
    rows: TrainingRows, losses: Losses, goal: Goal, max_passes: float, start: Array | None = None
) -> tuple[Solution, Array]:
    """Return the solution and its duals; `start` holds weights, (n_features, width)."""
    state, n_rows = _State(rows, losses), len(rows.squares)
    ascent = state.ascent
    value, gap = state.audit(np.inf) if start is None else state.begin_near(start, goal)
    bound, firmness, lag, sweeps, work = value - gap, np.inf, LAG, 0, 0
    while not (converged := gap <= goal.allowed_gap(value)) and work < max_passes * n_rows:
        # Sweep the active rows until they seem solved, or the rest have long gone unseen.
        audit_at = min(work + max(work // 2, AUDIT_PASSES * n_rows), max_passes * n_rows)
        seen_gap = 0.0
        state.move_tether(work)
        while ascent.n_active and work < audit_at:
            parallel.checkpoint()
            state.move_tether(work)
            work += ascent.n_active + SWEEP_OVERHEAD
            sweeps += 1
            if losses.piecewise:
                state.momentum.note_sweep(ascent.n_active)
            rise, seen_gap, pull = ascent.sweep(firmness, (rows.seed * 1_000_003 + sweeps) % 2**64)
            bound, firmness = bound + rise, FIRM * pull
            if seen_gap <= lag * goal.allowed_gap(bound)[0]:
                break
        value, gap = state.audit(firmness)
        bound = value - gap
        lag = min(max(0.9 * seen_gap / (gap or 1), LAG / 10), 2 * LAG)
        work += n_rows // 2 + SWEEP_OVERHEAD
        progress.reach(goal.fraction_reached(value, np.array([gap])))
    state.W[-1:] *= state.tether.ratio
    weights, counts = stacked(state.W, losses.width), np.array([sweeps])
    return Solution(weights, value, np.array([gap]), counts, converged), state.duals


class _State:
    """The duals, the weights that they give, and all that changes those."""

    def __init__(self, rows: TrainingRows, losses: Losses) -> None:
        self.rows, self.losses = rows, losses
        X, n_rows = rows.X, len(rows.squares)
        squares = rows.squares + (X.bias**2 - rows.bias.length**2)
        self.ascent, self.duals, caps = _ascent(rows.examples, squares, losses)
        self.padded = padded_zeros(X.shape[1], losses.width)
        self.W = self.padded[:, : losses.width]
        active, eager = np.empty((2, n_rows), np.int32)
        run = int(np.clip(RUN_ENTRIES * n_rows / (X.n_entries + 1), 1, MAX_RUN))
        self.ascent.bind(X.rows, self.padded, active, eager, np.empty(n_rows, np.float32), run)
        self.momentum = Momentum(X, self.W, self.duals, caps, self.ascent.total_gain)
        self.tether, self._moved_at = Tether(rows.bias, X.bias, self.W[-1:], self.duals), 0

    def audit(self, firmness: float) -> tuple[Array, float]:
        """Choose the active rows afresh; return the objective and the duality gap."""
        square = np.vdot(self.padded, self.padded)
        scores = self.rows.X.dot(self.W) if square or self.W.any() else self._zeros()
        loss, gap = self.ascent.audit(scores, firmness)
        surplus, bias_gap = self.tether.surplus_and_gap()
        return np.array([loss + 0.5 * square - surplus]), gap + bias_gap

    def begin_near(self, start: Array, goal: Goal) -> tuple[Array, float]:
        """Begin at the top of the ray through the duals that the start's scores suggest."""
        X, zeros = self.rows.X, self._zeros()
        scores = X.with_bias(self.rows.bias.length).dot(start)
        centres = zeros if self.losses.smoothed else None
        duals = self.losses.evaluate(self.rows.examples, scores, centres).duals
        image = X.transposed_dot(duals)

        def dual_value(length: float) -> float:
            self.duals[...], self.W[...] = length * duals, length * image
            gain = np.subtract(*self.ascent.audit(zeros, np.inf))
            return float(gain - 0.5 * np.vdot(self.padded, self.padded))

        at_top = dual_value(_top_of_parabola(dual_value(0.5), dual_value(1)))
        self.ascent.audit(scores, 0)
        value, gap = goal.value_at_zero, float(goal.value_at_zero[0] - at_top)
        if self.tether.is_needed and gap > goal.allowed_gap(value):
            self.W[-1] = start[-1] / self.tether.ratio
        return value, gap

    def move_tether(self, work: int) -> None:
        """It reads every dual, so it waits until `work` has grown by half of the rows."""
        if self.tether.is_needed and 2 * (work - self._moved_at) >= len(self.duals):
            self.momentum.ignore(self.tether.move())
            self._moved_at = work

    def _zeros(self) -> Array:
        return np.zeros(self.duals.shape, order="F")


def _top_of_parabola(at_half: float, at_one: float) -> float:
    """Where in [0, 1] a parabola through the origin and these values is highest."""
    slope, bend = 4 * at_half - at_one, 4 * at_half - 2 * at_one
    return min(max(slope / (2 * bend), 0), 1) if bend > 0 else 1.0


def relative_gap_after(rows: TrainingRows, losses: Losses, passes: float) -> float:
    """The duality gap over the dual objective, after a trial of so many passes."""
    with progress.part(0):
        solution, _ = maximize(rows, losses, Goal(0, np.zeros(1)), passes)
    gap = max(float(solution.gap[0]), 0)
    return gap / max(float(solution.value[0]) - gap, 1e-300)


def _ascent(examples: Examples, squares: Array, losses: Losses) -> "tuple[Ascent, Array, Array]":
    """The compiled state, a view of its duals (n_samples, width), and each row's cap on them."""
    from pylinear._loops.crammer_singer import JointDual
    from pylinear._loops.dual import Dual
    from pylinear._loops.logistic_dual import LogisticDual
    from pylinear.objectives.crammer_singer import CrammerSinger

    n_rows = len(squares)
    if isinstance(losses, Separable):
        table = aligned_zeros((n_rows, 4))
        table[:, 0], table[:, 1] = losses.aims_and_costs(examples)
        table[:, 2] = squares
        if not losses.piecewise:
            return LogisticDual(table), table[:, 3:], table[:, 1]
        regression = losses.problem.task is Task.REGRESSION
        caps = table[:, 1] if losses.smoothed else np.broadcast_to(np.inf, n_rows)
        dual = Dual(table, losses.targets[0, 3], regression, not losses.smoothed)
        return dual, table[:, 3:], caps
    assert isinstance(losses, CrammerSinger)
    classes, costs = losses.classes_and_costs(examples)
    joint, k = losses.compiled(classes, costs), losses.width
    duals, watched = np.zeros((n_rows, k)), np.ones((n_rows, k), np.uint8)
    scratch = np.empty(k, np.int32), np.empty(k + VECTOR_WIDTH)
    return JointDual(joint, squares, duals, watched, *scratch), duals, costs

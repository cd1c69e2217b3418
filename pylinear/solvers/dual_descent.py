"""Coordinate ascent on the dual of one target's hinge, squared-hinge or Crammer-Singer problem.

After Hsieh et al. (2008) and Keerthi et al. (2008). Rows are visited in random order, and a row
that a bound holds firmly is left out until the next audit of all rows.

Stopping: an audit gives the exact duality gap. If the work allowed runs out first, the caller can
go on from the weights and duals by another method.
"""

import os
from typing import NamedTuple, Protocol

import numpy as np

from pylinear import parallel
from pylinear._loops.dual import Dual
from pylinear.arrays import Array
from pylinear.matrix import Stored
from pylinear.objectives.losses import Losses, Separable
from pylinear.objectives.objective import column_dots, stacked
from pylinear.objectives.shards import Examples
from pylinear.problems import Task
from pylinear.solvers.stopping import Goal, Solution

# The gap seen during a sweep lags behind the true one by about this factor.
LAG = float(os.environ.get("LAG", 3))
FIRM = float(os.environ.get("FIRM", 0.5))
SWEEP_OVERHEAD = 200  # rows' worth of time that any sweep takes
TRACE = os.environ.get("TRACE")


class Sweeper(Protocol):
    @property
    def n_active(self) -> int: ...
    def sweep(self, X: object, w: Array, firmness: float, seed: int) -> tuple[float, ...]: ...
    def audit(self, scores: Array, firmness: float) -> tuple[float, float]: ...


class Rows(NamedTuple):
    """Training rows in memory, with what every target needs to know of them."""

    X: Stored
    examples: Examples
    squares: Array  # ‖xᵢ‖²
    seed: int  # of the order in which they are visited


def maximize(
    rows: Rows, losses: Losses, goal: Goal, max_passes: float, start: Array | None = None
) -> tuple[Solution, Array]:
    """Return the solution and its duals; `start` holds feasible duals to begin from."""
    X, n_rows, width = rows.X, len(rows.squares), losses.width
    sweeper, duals = _sweeper(rows, losses)
    W = np.zeros((X.shape[1], width), order="F")
    squeeze = (lambda A: A[:, 0]) if width == 1 else (lambda A: A)

    def audit(scores: Array, firmness: float) -> tuple[Array, float]:
        loss, gap = sweeper.audit(squeeze(scores), firmness)
        return loss + 0.5 * column_dots(W, W).sum(keepdims=True), gap

    scores = np.zeros((n_rows, width))
    if start is not None:
        # The dual objective is a parabola along the ray to `start`; begin at its top.
        duals[...], W[...] = start, X.transposed_dot(start)
        scores = X.dot(W)
        at_one = np.subtract(*audit(scores, np.inf))[0]
        duals *= 0.5
        W *= 0.5
        at_half = np.subtract(*audit(0.5 * scores, np.inf))[0]
        slope, bend = 4 * at_half - at_one, 4 * at_half - 2 * at_one
        length = np.clip(slope / (2 * bend), 0, 1) if bend > 0 else 1.0
        duals[...] = length * start
        W *= 2 * length
        scores *= length
    value, gap = audit(scores, np.inf)
    bound, firmness, sweeps, work = value - gap, np.inf, 0, 0
    while not (converged := gap <= goal.allowed_gap(value)) and work < max_passes * n_rows:
        # Sweep the active rows until they seem solved, or the rest have long gone unseen.
        audit_at, last_gap = work + max(work, 6 * n_rows), gap
        while sweeper.n_active and work < audit_at:
            parallel.checkpoint()
            work += sweeper.n_active + SWEEP_OVERHEAD
            sweeps += 1
            seed = (rows.seed * 1_000_003 + sweeps) % 2**64
            rise, seen_gap, pull = sweeper.sweep(X.rows, squeeze(W).T, firmness, seed)
            bound, firmness = bound + rise, FIRM * pull
            if TRACE: print("  ", sweeps, sweeper.n_active, f"bound {bound[0]:.8g} seen {seen_gap:.3g} pull {pull:.2g}")
            if seen_gap <= min(LAG * goal.allowed_gap(bound)[0], last_gap / 2):
                break
        value, gap = audit(X.dot(W), firmness)
        work += n_rows // 2 + SWEEP_OVERHEAD
        if TRACE: print("audit", value, gap, work / n_rows)
    counts = np.array([sweeps])
    return Solution(stacked(W, width), value, np.array([gap]), counts, converged), duals


def _sweeper(rows: Rows, losses: Losses) -> tuple[Sweeper, Array]:
    """The compiled state for this loss, and a view of its duals, (n_samples, width)."""
    n_rows = len(rows.squares)
    active = np.empty(n_rows, np.int32)
    if isinstance(losses, Separable):
        aims, costs = losses.aims_and_costs(rows.examples)
        table = np.column_stack([aims, costs, rows.squares, np.zeros(n_rows)])
        regression = losses.problem.task is Task.REGRESSION
        band = losses.targets[0, 3]
        return Dual(table, active, band, regression, squared=not losses.smoothed), table[:, 3:]

    from pylinear._loops.crammer_singer import JointDual
    from pylinear.objectives.crammer_singer import CrammerSinger

    assert isinstance(losses, CrammerSinger)
    joint = losses.compiled(*losses.classes_and_costs(rows.examples))
    duals = np.zeros((n_rows, losses.width))
    watched, chosen = np.ones(duals.shape, np.uint8), np.empty(losses.width, np.int32)
    return JointDual(joint, rows.squares, duals, watched, active, chosen), duals

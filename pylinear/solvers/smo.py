"""Sequential minimal optimisation (Platt, 1998), for a model whose landmarks are all its rows.

Such features have the kernel matrix K as their inner products, so they need never be made. With
aims y, which are ±1 for classes, the scores are Kα + b, where α maximises the dual

    yᵀα − p·‖α‖₁ − ½·αᵀKα − Σᵢ αᵢ²/4Cᵢ   for a squared hinge,

or the same without its last term, and with |αᵢ| ≤ Cᵢ, for a hinge. For classes, αᵢ has yᵢ's sign.
A free intercept asks that Σα = 0. A penalised one, or none, is one more variable α₀ = −Σα that
costs ½B²α₀², so each step raises one variable and lowers another in every case.

Each round takes a working set, of the rows whose αᵢ can move both ways and of the worst violators,
and steps on it alone (Joachims, 1999). A row of K is computed, in a batch, when its own row first
enters. So the time is in proportion to the rows times the support vectors.

Stopping: the duality gap, which each round finds from the scores of all rows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pylinear import parallel, progress
from pylinear._loops.smo import Smo
from pylinear.arrays import Array
from pylinear.problems import Loss, Task
from pylinear.settings import Settings

STRIP = 64  # as in the loop
# A round admits this many rows whose kernel is not known yet, or this share of the support vectors.
FIRST_ROWS, GROWTH = 96, 0.4
REDUCTION = 0.1  # of the steepest slope, that a round aims at
NEAR = 0.1  # a row at a bound joins the working set if held there by less than this share of it
STEPS_PER_MEMBER = 20  # in a round; after that, a smaller working set is likely to do
MAX_ROUNDS, PATIENCE = 10_000, 25  # rounds in all, and rounds in which the dual does not rise
ROUNDING = 1e-13  # of the objective's sums


class Expansion(NamedTuple):
    """The scores Kα + b, and how near to the optimum they are."""

    duals: Array
    intercept: float
    value: float
    gap: float
    iterations: int
    converged: bool


class KernelCache:
    """Rows of K, as many as fit in `room` bytes beside the working set's own matrix."""

    def __init__(self, fill: Callable[[Array, Array], object], n_rows: int, room: float) -> None:
        """`fill(rows, out)` writes K[rows]."""
        self.fill = fill
        self.capacity = min(max(int(room / (8 * n_rows)), 4), n_rows)
        self.values = np.empty((self.capacity, n_rows), np.float32)
        self.slots = np.full(n_rows, -1)
        self._n_used = 0

    def hold(self, rows: Array, new: Array) -> None:
        """`new` are those of `rows` that have no slot yet."""
        if self._n_used + len(new) > self.capacity:
            self._keep_only(rows[self.slots[rows] >= 0])
        if len(new):
            first, self._n_used = self._n_used, self._n_used + len(new)
            self.fill(new, self.values[first : self._n_used])
            self.slots[new] = slots = np.arange(first, self._n_used)
            self.values[slots, new] = 1

    def _keep_only(self, rows: Array) -> None:
        rows = rows[self.slots[rows].argsort()]
        for slot, row in enumerate(rows):
            self.values[slot] = self.values[self.slots[row]]
        self.slots[:], self._n_used = -1, len(rows)
        self.slots[rows] = np.arange(len(rows))


class KernelSolver:
    """One target. Each solve starts where the last one ended."""

    def __init__(self, cache: KernelCache, aims: Array, weights: Array) -> None:
        """`weights` multiply C."""
        self.cache, self.aims, self.weights = cache, aims, weights
        self.duals, self.scores = np.zeros(len(aims) + 1), np.zeros(len(aims))
        self.intercept: float | None = None
        self._slopes, self._chosen = (
            np.empty((3, len(aims))),
            np.empty((2, len(aims) + 1), np.int64),
        )
        self._gram, self._last_C = np.empty(0, np.float32), 0.0

    def solve(self, settings: Settings) -> Expansion:
        problem, n_rows = settings.problem, len(self.aims)
        regression, bias_square = problem.task is Task.REGRESSION, max(settings.bias, 0) ** 2
        terms = (settings.p * regression, bias_square, regression, problem.loss is not Loss.HINGE)
        costs, duals = settings.C * self.weights, self.duals[:-1]
        if self._last_C > settings.C:  # the duals must stay within their bounds
            self.duals *= settings.C / self._last_C
            self.scores *= settings.C / self._last_C
        self._last_C = settings.C
        (rises, falls, _), zeros = self._slopes, np.zeros(n_rows)
        smo = Smo(self.aims, costs, self.duals, self.scores, *terms)
        at_zero = Smo(self.aims, costs, zeros, zeros, *terms).survey(0, rises, falls)[0]
        if self.intercept is None:
            self.intercept = float(np.median(self.aims)) if regression else 0.0
        n_rounds, n_steps, bound, last_rise = 0, 1, -math.inf, 0
        while True:
            intercept = (
                self.intercept if settings.free_bias else -bias_square * float(self.duals[-1])
            )
            value, gap, steepest = smo.survey(intercept, rises, falls)
            value -= 0.5 * intercept * float(self.duals[-1])
            allowed = max(settings.tolerance * min(value, at_zero - value), ROUNDING * value)
            if value - gap > bound + ROUNDING * value:
                bound, last_rise = value - gap, n_rounds
            has_stalled = (
                not n_steps or not steepest or n_rounds == min(last_rise + PATIENCE, MAX_ROUNDS)
            )
            if not gap > allowed or has_stalled:
                return Expansion(duals.copy(), intercept, value, gap, n_rounds, gap <= allowed)
            parallel.checkpoint()
            progress.reach(1 / (1 + math.log(gap / allowed) / 4) if allowed else 0)
            count = self._choose_working_set(smo, steepest)
            self._chosen[0, count] = n_rows  # which stands for a bias that is not free
            members = self._chosen[0, : count + (not settings.free_bias)]
            n_steps, self.intercept = smo.ascend(
                self.cache.values, self.cache.slots, members, *self._scratch(len(members)),
                intercept, steepest, REDUCTION, STEPS_PER_MEMBER * len(members),
            )  # fmt: skip
            n_steps += settings.free_bias and abs(self.intercept - intercept) > REDUCTION * steepest
            n_rounds += 1

    def _choose_working_set(self, smo: Smo, steepest: float) -> int:
        """Returns its size. Its rows are then in the cache, and first in `_chosen[0]`."""
        cache, chosen = self.cache, self._chosen
        limits = -NEAR * steepest, FIRST_ROWS, GROWTH
        count, n_new = smo.select(self._slopes, cache.slots, *limits, chosen)
        members, new = chosen[0, :count], chosen[1, :n_new]
        if count > cache.capacity:
            half = cache.capacity // 2
            sides = (members[s[members].argpartition(-half)[-half:]] for s in self._slopes[:2])
            members = np.union1d(*sides)
            chosen[0, : len(members)], new = members, members[cache.slots[members] < 0]
        cache.hold(members, new)
        return len(members)

    def _scratch(self, count: int) -> tuple[Array, Array, Array, Array]:
        size = -(-count // STRIP) * STRIP
        if len(self._gram) < count * size:
            most = (self.cache.capacity + 1) * (self.cache.capacity + STRIP)
            self._gram = np.empty(min(4 * count * size, most), np.float32)
        gram = self._gram[: count * size].reshape(count, size)
        return gram, np.empty((5, size), np.float32), np.empty(count), np.empty(count)

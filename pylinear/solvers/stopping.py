"""The best point and the best bound so far, and when a method stops."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pylinear import parallel, progress
from pylinear.arrays import Array

# Sums over millions of rows are not known better than this, relative to their size.
ROUNDING = 1e-13
MAX_STEPS = 2000
# A method has stalled after so many steps in which neither its value nor its gap reached a new low.
PATIENCE = 25

type Certifier = Callable[[Array], Array]  # columns of an iterate -> lower bounds on their optima


class Incumbent:
    """For each target of a batch, the best weights seen and the best bound on the optimum."""

    def __init__(self, n_weights: int, value_at_zero: Array, tolerance: float) -> None:
        self.value_at_zero, self.tolerance = value_at_zero, tolerance
        self.negligible = 0.0  # a gap that is always small enough, for an optimum that may be 0
        self.W = np.zeros((n_weights, len(value_at_zero)))  # may be an iterate, so is never written
        self.value, self.bound = value_at_zero.copy(), np.full(len(value_at_zero), -np.inf)
        self.estimate = self.bound.copy()  # of the optimum, where rounding hides a true bound
        self.iterations = np.zeros(len(value_at_zero), int)

    def weights(self, targets: Array) -> Array:
        return self.W if len(targets) == len(self.value) else self.W[:, targets]

    def record(self, targets: Array, weights: Array, value: Array, is_better: Array) -> None:
        """Keep these columns of an iterate for their targets."""
        if (count := np.count_nonzero(is_better)) == len(self.value):
            self.W = weights
        elif count:
            self.W = self.W.copy(order="K")
            self.W[:, targets[is_better]] = weights[:, is_better]
        self.value[targets[is_better]] = value[is_better]

    def detach(self, iterate: Array) -> None:
        """Copy the best weights if they are part of an array that is about to change."""
        if np.may_share_memory(self.W, iterate):
            W, self.W = self.W, np.empty(self.W.shape)
            parallel.over_ranges(lambda a, b: np.copyto(self.W[a:b], W[a:b]), len(W), W.size)

    def allowed_gap(self, value: Array, targets: Array | slice = slice(None)) -> Array:
        """The stopping criterion. It is relative to the objective, and to its fall from w = 0.

        The second matters when C is tiny: w = 0 is then nearly optimal, and predicts nothing.
        """
        scale = np.minimum(np.abs(value), self.value_at_zero[targets] - value)
        floor = np.maximum(ROUNDING * np.abs(value), self.negligible)
        allowed: Array = np.maximum(self.tolerance * scale, floor)
        return allowed

    def is_within_tolerance(self, bound: Array) -> Array:
        return np.asarray(self.value - bound <= self.allowed_gap(self.value))

    def unproved(self) -> Array:
        return np.flatnonzero(~self.is_within_tolerance(self.bound))


class Run:
    """One method's turn on some targets. They leave `targets` as they are solved or given up."""

    def __init__(self, best: Incumbent, targets: Array, time_allowed: float = np.inf) -> None:
        """The time is the cost model's, for each target. A method reports what it spends."""
        self.best, self.targets, self._n_targets = best, targets, len(targets)
        self.time_left = time_allowed * len(targets)
        self.n_steps, self.max_steps = 0, MAX_STEPS
        self._least_gap = np.full(len(best.value), np.inf)
        self._last_gain = np.zeros(len(best.value), int)  # the step that last brought a new low

    def spend(self, time: float) -> None:
        self.time_left -= time

    def allowed_gap(self, value: Array) -> Array:
        return self.best.allowed_gap(value, self.targets)

    def review(self, weights: Array, value: Array, likely_gap: Array, certify: Certifier) -> Array:
        """Record an iterate, which must be detached before it changes; return the columns left.

        `certify` may take a pass over the rows, so it is called only for columns whose
        `likely_gap`, the method's own guess, says that they are done.
        """
        parallel.checkpoint()
        best, targets, allowed = self.best, self.targets, self.allowed_gap(value)
        rounding = ROUNDING * np.abs(best.value[targets])
        has_gained = value < best.value[targets] - rounding
        has_gained |= likely_gap < 0.9 * self._least_gap[targets]
        self._least_gap[targets[has_gained]] = likely_gap[has_gained]
        self._last_gain[targets[has_gained]] = self.n_steps
        # Of two values that only rounding tells apart, the later has the more accurate weights.
        to_beat = np.minimum(best.value[targets] + rounding / 10, best.value_at_zero[targets])
        best.record(targets, weights, value, value <= to_beat)

        is_over = self.n_steps - self._last_gain[targets] >= PATIENCE
        is_over |= self.time_left <= 0 or self.n_steps >= self.max_steps
        if len(near := np.flatnonzero((likely_gap <= allowed) | is_over)):
            due, bounds = targets[near], certify(near)
            best.bound[due] = np.fmax(best.bound[due], bounds)
        is_over |= best.is_within_tolerance(np.maximum(best.bound, best.estimate))[targets]
        if progress.is_reported():
            self._report(likely_gap, allowed)
        going = np.flatnonzero(~is_over)
        self.targets, self.n_steps = targets[going], self.n_steps + 1
        best.iterations[self.targets] += 1
        return going

    def conclude(self, weights: Array, value: Array, certify: Certifier) -> None:
        """Record and certify the only iterate of a method that has judged its own steps."""
        best, targets = self.best, self.targets
        best.record(targets, weights, value, value <= best.value[targets])
        best.bound[targets] = np.fmax(best.bound[targets], certify(np.arange(len(targets))))

    def _report(self, gap: Array, allowed: Array) -> None:
        """Progress is how far the gaps have fallen, on a logarithmic scale."""
        ratios = gap / np.maximum(allowed, 1e-300)
        excess = np.log(ratios.clip(1, 1e300))
        progress.reach(1 - float(np.sum(excess / (4 + excess))) / self._n_targets)


class Solution(NamedTuple):
    """Every array but `weights` has shape (targets,)."""

    weights: Array  # (n_weights, targets)
    value: Array
    gap: Array  # the value exceeds the optimum by no more than this
    iterations: Array
    converged: Array
    is_estimated: Array  # rounding hides the gap, so it is an estimate and not a proof

    @classmethod
    def of(cls, best: Incumbent) -> Solution:
        """The outcome of a batch, once every method has had its turn."""
        is_proved = best.is_within_tolerance(best.bound)
        is_estimated = ~is_proved & best.is_within_tolerance(best.estimate)
        gap = np.maximum(best.value - np.where(is_estimated, best.estimate, best.bound), 0)
        # The loss is summed from terms as large as at w = 0, so it is known no better than those.
        converged = is_proved | is_estimated | (gap <= ROUNDING * best.value_at_zero)
        return cls(best.W, best.value, gap, best.iterations, converged, is_estimated)

    @classmethod
    def blank(cls, n_weights: int, n_targets: int) -> Solution:
        (value, gap), flags = np.zeros((2, n_targets)), np.zeros((2, n_targets), bool)
        return cls(np.zeros((n_weights, n_targets)), value, gap, np.zeros(n_targets, int), *flags)

    def put(self, targets: slice, part: Solution) -> None:
        for whole, piece in zip(self, part, strict=True):
            whole[..., targets] = piece

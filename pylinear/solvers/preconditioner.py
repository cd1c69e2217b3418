"""An approximate inverse Hessian for each target, as good as its cost justifies.

A target starts with a diagonal. It buys a fresh Cholesky factor whenever the time that conjugate
gradients have spent since the last one rivals the price of a new one. So narrow data gets exact
Newton steps, wide or well-conditioned data never pays for a factor, and nothing takes many times
longer than the better choice. Times come from a fixed model, not a clock, so runs repeat exactly.
"""

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.objectives.losses import Losses
from pylinear.objectives.objective import Objective, Point
from pylinear.objectives.shards import Shards
from pylinear.solvers import cholesky
from pylinear.solvers.cholesky import MAX_FACTOR_SIZE, factor_time
from pylinear.solvers.hessians import CHEAP_PRODUCTS, Hessians, product_time

WORK_SPACE = 4  # that a factorisation needs, in targets' worth of memory
TASK_TIME = 2e6  # nanoseconds of small factorisations that go to a thread together
PYTHON_TIME = 30_000  # nanoseconds of interpreter time in one iteration of conjugate gradients
# A factor serves the steps to come, so it is worth this many times what the past ones have cost;
# more where most rows keep their curvature.
FORESIGHT, PIECEWISE_FORESIGHT = 3, 6
# Where an iteration is a pass over the disk or a round trip, a factor is worth this many at once.
STREAMED_CREDIT = 20
# The loss's share of the diagonal preconditioner; a full share would scatter the many eigenvalues
# that the penalty puts at exactly 1 (Hsia, Chiang and Lin, 2018).
DIAGONAL_SHARE = 0.01


def room_for_factors(shards: Shards, size: int) -> float:
    """The number of targets whose Hessians and factors fit in memory."""
    return shards.spare_bytes / (6 * size * size + 1) - WORK_SPACE if size <= MAX_FACTOR_SIZE else 0


class Preconditioner:
    """It may serve one solve after another, if they differ only in their costs.

    After `prepare`, `is_exact` tells the columns for which `solve` alone gives the step.
    """

    def __init__(self, objective: Objective) -> None:
        self.shards = objective.shards
        self.ridge = np.arange(objective.n_weights) < objective.penalty.n_ridged
        n_targets, size = len(objective.losses), objective.n_weights
        has_room = n_targets <= room_for_factors(self.shards, size)
        self.hessians = Hessians(self.shards, objective.losses) if has_room else None
        self.factors = np.zeros((0, 0))
        self.slots = np.full(n_targets, -1)  # which factor each target uses, if any
        self.spent = np.zeros(n_targets)

    def prepare(self, point: Point, targets: Array, distance: Array) -> None:
        """Get ready for `point`, whose columns are these targets, this many allowed gaps away."""
        size, self.targets = len(self.ridge), targets
        self.iteration_time = point.sums.n_curved * product_time(self.shards)
        self.iteration_time += self.shards.n_rows * point.objective.losses.width + 10 * size
        self.iteration_time += PYTHON_TIME / len(targets) + (self.slots[targets] >= 0) * size**2 / 3
        self.price = np.full(len(targets), np.inf)
        self.is_exact = np.zeros(len(targets), bool)
        if self.hessians:
            self._buy_factors(self.hessians, point, _foresight(point.objective.losses, distance))
        if (self.slots[targets] < 0).any():
            diagonal = point.loss_diagonal()
            self.diagonal = 1 + DIAGONAL_SHARE * diagonal
            if not self.ridge.all():
                self.diagonal[-1] = _free_curvature(diagonal[-1], point.objective.losses.units)

    def solve(self, residuals: Array, columns: Array) -> Array:
        slots = self.slots[self.targets[columns]]
        factored = slots >= 0
        solved = residuals.copy() if factored.all() else residuals / self.diagonal[:, columns]
        if factored.any():
            solved[:, factored] = cholesky.solve(
                self.factors, slots[factored], residuals[:, factored]
            )
        return solved

    def steps_at(self, units: Array, targets: Array, residuals: Array) -> Array:
        """Newton's steps if the last Hessians had these units; 0 if new factors would be dear."""
        hessians = self.hessians
        if not (hessians and hessians.cheap and (self.slots[targets] == targets).all()):
            return np.zeros(residuals.shape)
        hessians.units[targets] = units
        if not self._factorise(hessians, targets, targets):
            return np.zeros(residuals.shape)
        return cholesky.solve(self.factors, targets, residuals)

    def charge(self, columns: Array) -> Array:
        """Note an iteration on `columns`; return those that should stop and buy a factor."""
        self.spent[self.targets[columns]] += self.iteration_time[columns]
        patience = np.maximum(self.price, CHEAP_PRODUCTS * self.iteration_time)
        return np.asarray(self.spent[self.targets[columns]] > patience[columns])

    def _buy_factors(self, hessians: Hessians, point: Point, foresight: Array | float) -> None:
        targets = self.targets
        credit = CHEAP_PRODUCTS if self.shards.X.whole else STREAMED_CREDIT
        budget = foresight * self.spent[targets] + credit * self.iteration_time
        if hessians.are_alike(point):
            self._buy_shared_factor(hessians, point, budget.sum())
            return
        fixed = factor_time(len(self.ridge)) + hessians.overhead
        self.price = fixed + point.sums.n_curved * hessians.row_time
        if not hessians.cheap and (fixed <= FORESIGHT * budget).any():
            self.price = fixed + hessians.update_time(point, targets, np.arange(len(targets)))
        chosen = np.flatnonzero(self.price <= budget)
        if len(chosen):
            hessians.update(point, targets, chosen)
            clean = self._factorise(hessians, targets[chosen], targets[chosen])
            self.slots[targets[chosen]], self.spent[targets[chosen]] = targets[chosen], 0
            self.price[chosen] = np.inf  # another would be no better
            self.is_exact[chosen] = clean & hessians.is_exact[targets[chosen]]

    def _buy_shared_factor(self, hessians: Hessians, point: Point, budget: float) -> None:
        first, spare_slot = np.arange(1), np.array([len(self.slots)])
        price = factor_time(len(self.ridge)) + hessians.update_time(point, self.targets, first)[0]
        if price <= FORESIGHT * budget:
            hessians.update(point, self.targets, first)
            self._factorise(hessians, self.targets[first], spare_slot)
            self.slots[:] = spare_slot
            # So far from the optimum, a rough step does as well as a polished one.
            self.is_exact[:] = True

    def _factorise(self, hessians: Hessians, targets: Array, slots: Array) -> bool:
        """Returns whether the factors needed no more than a rounding error added to exist."""
        matrices, size = hessians.matrices, len(self.ridge)
        if self.factors.dtype != matrices.dtype or not len(self.factors):
            self.factors = np.zeros((len(matrices) + 1, size * (size + 1) // 2), matrices.dtype)
            self.slots[:] = -1

        def factorise(group: slice) -> bool:
            chosen = targets[group]
            scaled = np.empty((len(chosen), size, size), matrices.dtype)
            for target, matrix in zip(chosen, scaled, strict=True):
                np.multiply(matrices[target], hessians.units[target], out=matrix)
            if not self.ridge.all():
                scaled[:, -1, -1] = _free_curvature(scaled[:, -1, -1], hessians.units[chosen])
            self.factors[slots[group]], clean = cholesky.factorise(scaled, self.ridge)
            return clean

        count = max(int(TASK_TIME // factor_time(size)), 1)
        groups = [slice(start, start + count) for start in range(0, len(targets), count)]
        return all(parallel.each(factorise, groups))


def _foresight(losses: Losses, distance: Array) -> Array | float:
    """Near the goal few steps are left, as each gains about a digit, unless smoothing goes on."""
    most = PIECEWISE_FORESIGHT if losses.piecewise else FORESIGHT
    return most if losses.smoothed else np.clip(np.log10(distance), 1, most)


def _free_curvature(curvature: Array, units: Array) -> Array:
    """A free bias that no curved row holds steps as if one did, to reach one whatever C is."""
    return np.where(curvature > 1e-12 * units, curvature, units)

"""An approximate inverse Hessian for each target, as good as its cost justifies.

A target starts with a diagonal. It gets a fresh Cholesky factor whenever the time that conjugate
gradients have spent since the last one rivals the price of a new one. So narrow data gets exact
Newton steps, wide or well-conditioned data never pays for a factor, and nothing takes many times
longer than the better choice. Both forms make the steps independent of the columns' units.
"""

from enum import StrEnum

import numpy as np

from pylinear import costs, parallel
from pylinear.arrays import Array
from pylinear.objectives.objective import Objective, Point, stacked, unstacked
from pylinear.solvers import cholesky
from pylinear.solvers.newton.hessians import CHEAP_PRODUCTS, Hessians
from pylinear.solvers.stopping import Run

TASK_CALLS = 60  # small factorisations go to a thread together, until they take this many calls
STEP_CALLS = 10  # passes and calls in a Newton step, besides those of conjugate gradients
# A factor serves the steps to come, so it is worth this many times what the past ones have cost;
# more where most rows keep their curvature.
FORESIGHT, PIECEWISE_FORESIGHT = 3, 6
# Where an iteration is a pass over the disk or a round trip, a factor is worth this many at once.
STREAMED_CREDIT = 20
# The loss's part in the diagonal preconditioner; all of it would scatter the many eigenvalues that
# the penalty puts at exactly 1 (Hsia, Chiang and Lin, 2018). There are none once each weight has
# this many curved rows, and by then the part has grown to all.
DIAGONAL_FRACTION, CROWDED_ROWS = 0.01, 5


class Preconditioning(StrEnum):
    """The most that a target may get."""

    DIAGONAL = "diagonal"
    CHOLESKY = "cholesky"
    CHOLESKY_BY_CLASS = (
        "cholesky by class"  # of the diagonal blocks, for a loss that couples classes
    )


class Preconditioner:
    """It may serve one solve after another, if they differ only in their costs.

    After `prepare`, `gives_step` tells the columns for which `solve` alone gives Newton's step, and
    `is_accurate` those for which it does so to the precision of float64.
    """

    def __init__(self, objective: Objective, kind: Preconditioning) -> None:
        self.kind, self.shards, self.penalty = kind, objective.shards, objective.penalty
        n_targets, by_class = len(objective.losses), kind is Preconditioning.CHOLESKY_BY_CLASS
        self.hessians = None if kind is Preconditioning.DIAGONAL else Hessians(objective, by_class)
        self.n_blocks = objective.losses.width if by_class else 1  # factors for each target
        self.size = objective.n_weights // self.n_blocks
        self.factors = np.zeros((0, 0))
        self.slots = np.full(n_targets, -1)  # which factor each target uses, if any
        self.spent = np.zeros(n_targets)  # on iterations, since that factor

    @property
    def has_factors(self) -> bool:
        return bool((self.slots >= 0).any())

    def prepare(self, point: Point, targets: Array, distance: Array, run: Run) -> None:
        """Get ready for `point`, whose columns are these targets, this many allowed gaps away."""
        self.targets, shape, losses = targets, self.shards.shape, point.objective.losses
        solving = (self.slots[targets] >= 0) * self.n_blocks * self.size**2 * costs.CELL
        vectors = shape.n_rows * losses.width + 10 * len(point.weights)
        self.iteration_time = point.sums.n_curved * costs.row_product(shape) + solving
        self.iteration_time += 3 * costs.CELL * vectors + costs.CALL / len(targets)
        run.spend(
            STEP_CALLS * costs.CALL + 2 * shape.n_rows * costs.row_product(shape) * len(targets)
        )
        self.price = np.full(len(targets), np.inf)
        self.gives_step, self.is_accurate = np.zeros((2, len(targets)), bool)
        if self.hessians:
            most = PIECEWISE_FORESIGHT if losses.is_piecewise else FORESIGHT
            # Near the goal few steps are left, as each gains a digit, unless multipliers move on.
            foresight = most if losses.has_kinks else np.clip(np.log10(distance), 1, most)
            run.spend(self._buy_factors(self.hessians, point, foresight))
        if (self.slots[targets] < 0).any():
            diagonal, free = point.loss_diagonal(), self.penalty.intercepts
            crowding = point.sums.n_curved / (CROWDED_ROWS * len(diagonal))
            self.diagonal = 1 + np.clip(crowding**2, DIAGONAL_FRACTION, 1) * diagonal
            self.diagonal[free] = _free_curvature(diagonal[free], losses.units)

    def solve(self, residuals: Array, columns: Array) -> Array:
        slots, width = self.slots[self.targets[columns]], self.penalty.width
        if width == 1 or (self.n_blocks == 1 and slots[0] >= 0):
            return self._solve_by_target(residuals, columns, slots)
        # A change that all classes share meets only the penalty's curvature, which is 1.
        blocks = unstacked(residuals, width)
        shared = blocks.mean(axis=1, keepdims=True)
        if slots[0] >= 0:
            solved = cholesky.solve(self.factors, np.arange(width), blocks - shared)
        else:
            solved = (blocks - shared) / unstacked(self.diagonal, width)
        solved += shared - solved.mean(axis=1, keepdims=True)
        return stacked(solved, width)

    def steps_at(self, units: Array, targets: Array, residuals: Array) -> Array:
        """Newton's steps if the last Hessians had these units; 0 if new factors would be dear."""
        hessians, has_own_factors = self.hessians, (self.slots[targets] == targets).all()
        if not (hessians and hessians.is_cheap and has_own_factors and self.n_blocks == 1):
            return np.zeros(residuals.shape)
        hessians.units[targets] = units
        if not self._factorise(hessians, targets, targets):
            return np.zeros(residuals.shape)
        return cholesky.solve(self.factors, targets, residuals)

    def charge(self, columns: Array, run: Run) -> Array:
        """Note an iteration on `columns`; return those that should stop and get a factor."""
        run.spend(self.iteration_time[columns].sum())
        self.spent[self.targets[columns]] += self.iteration_time[columns]
        patience = np.maximum(self.price, CHEAP_PRODUCTS * self.iteration_time)
        return np.asarray(self.spent[self.targets[columns]] > patience[columns])

    def _solve_by_target(self, residuals: Array, columns: Array, slots: Array) -> Array:
        if (has_factor := slots >= 0).all():
            return cholesky.solve(self.factors, slots, residuals)
        solved = residuals / self.diagonal[:, columns]
        if has_factor.any():
            solved[:, has_factor] = cholesky.solve(
                self.factors, slots[has_factor], residuals[:, has_factor]
            )
        return np.asarray(solved)

    def _buy_factors(self, hessians: Hessians, point: Point, foresight: Array | float) -> float:
        """Factorise for the targets that can afford it, and return the time that this took."""
        targets, everyone = self.targets, np.arange(len(self.targets))
        credit = CHEAP_PRODUCTS if self.shards.X.whole else STREAMED_CREDIT
        budget = foresight * self.spent[targets] + credit * self.iteration_time
        fixed = self.n_blocks * (costs.factor(self.size) + hessians.overhead)
        if hessians.are_alike(point):
            price = fixed + hessians.update_time(point, targets, everyone[:1])[0]
            if price > FORESIGHT * budget.sum():
                return 0
            hessians.update(point, targets, everyone[:1])
            self._factorise(hessians, targets[:1], np.array([len(self.slots)]))
            # So far from the optimum, a rough step does as well as a polished one.
            self.slots[:], self.gives_step[:] = len(self.slots), True
            return float(price)
        self.price = fixed + point.sums.n_curved * hessians.row_time
        if not hessians.is_cheap and (fixed <= FORESIGHT * budget).any():
            self.price = fixed + hessians.update_time(point, targets, everyone)
        if not len(chosen := np.flatnonzero(self.price <= budget)):
            return 0
        hessians.update(point, targets, chosen)
        blocks = hessians.blocks_of(targets[chosen])
        is_clean = self._factorise(hessians, blocks, blocks)
        self.slots[targets[chosen]], self.spent[targets[chosen]] = targets[chosen], 0
        if self.n_blocks == 1:
            self.gives_step[chosen] = is_clean & hessians.is_exact[blocks]
            self.is_accurate = self.gives_step & (self.factors.dtype == np.float64)
        time, self.price[chosen] = self.price[chosen].sum(), np.inf  # another would be no better
        return float(time)

    def _factorise(self, hessians: Hessians, blocks: Array, slots: Array) -> bool:
        """Returns whether the factors needed no more than a rounding error added to exist."""
        matrices, size = hessians.matrices, self.size
        if self.factors.dtype != matrices.dtype or not len(self.factors):
            self.factors = np.zeros((len(matrices) + 1, size * (size + 1) // 2), matrices.dtype)
            self.slots[:] = -1
        ridge = self.penalty.is_penalised[:: self.n_blocks]
        free = np.flatnonzero(~ridge)

        def factorise(group: slice) -> bool:
            units = hessians.units[blocks[group]]
            scaled = np.empty((len(units), size, size), matrices.dtype)
            for block, unit, matrix in zip(blocks[group], units, scaled, strict=True):
                np.multiply(matrices[block], unit, out=matrix)
            if len(free):
                scaled[:, free, free] = _free_curvature(scaled[:, free, free], units[:, None])
            if len(free) > 1:  # the loss ignores a shift of all intercepts, so steps must make none
                scaled[:, free[:, None], free] += scaled[:, free, free].mean()
            self.factors[slots[group]], is_clean = cholesky.factorise(scaled, ridge)
            return is_clean

        count = max(int(TASK_CALLS * costs.CALL // costs.factor(size)), 1)
        groups = [slice(start, start + count) for start in range(0, len(blocks), count)]
        return all(parallel.each(factorise, groups))


def _free_curvature(curvature: Array, units: Array) -> Array:
    """A free intercept that no curved row holds steps as if one did, to reach one whatever C is."""
    return np.where(curvature > 1e-12 * units, curvature, units)

"""An approximate inverse Hessian for each target, as good as its cost justifies.

A target starts with a diagonal. It buys a fresh Cholesky factor whenever conjugate gradients have
spent as much time since the last one as a new one costs. So narrow data gets exact Newton steps,
wide or well-conditioned data never pays for a factor, and nothing takes much over twice the time of
the better choice. Times come from a fixed model and never from a clock, so runs repeat exactly.
"""

import numpy as np

from pylinear import parallel
from pylinear._loops import triangular
from pylinear.arrays import Array
from pylinear.objectives.objective import Objective, Point
from pylinear.solvers.hessians import CHEAP_PRODUCTS, Hessians, product_time
import os

MAX_FACTOR_SIZE = 4200  # a larger factorisation would keep Ctrl-C waiting for over a second
FACTOR_COPIES = 5  # a Hessian, its factor and LAPACK's work space, in float32 matrices
# The loss's share of the diagonal preconditioner; a full share would scatter the many eigenvalues
# that the penalty puts at exactly 1 (Hsia, Chiang and Lin, 2018).
DIAGONAL_SHARE = 0.01
PYTHON_TIME = 30_000  # nanoseconds of interpreter time in one iteration of conjugate gradients
SKI = float(os.environ.get("SKI", 1))


def factor_time(size: int) -> float:
    """Measured nanoseconds for a Cholesky factorisation."""
    return size * size * (6 + size / 90)


def factor_bytes(size: int) -> float:
    """Memory for one target's factor, or infinity if there is never one."""
    return 8 * size * size if size <= MAX_FACTOR_SIZE else np.inf


class Preconditioner:
    """Columns of a point are those of the original batch that `targets` names."""

    def __init__(self, objective: Objective) -> None:
        size, n_targets = objective.n_weights, len(objective.losses)
        self.objective = objective
        self.affordable = (n_targets + 2) * factor_bytes(size) <= objective.shards.spare_bytes
        self.hessians = Hessians(objective) if self.affordable else None
        self.factors: Array | None = None
        self.factored = np.zeros(n_targets, bool)
        self.spent = np.zeros(n_targets)

    def prepare(self, point: Point, targets: Array) -> None:
        """Get ready for systems with the Hessian at `point`."""
        size = self.objective.n_weights
        self.targets = targets
        self.iteration_time = point.sums.n_curved * product_time(self.objective.shards)
        self.iteration_time += 6 * self.objective.shards.n_rows * self.objective.losses.width / 4
        self.iteration_time += 10 * size + PYTHON_TIME / len(targets)
        self.price = np.full(len(targets), np.inf)
        self.is_exact = np.zeros(len(targets), bool)
        if self.hessians:
            self._buy_factors(self.hessians, point)
        self.iteration_time += self.factored[targets] * size * size / 3
        if not self.factored[targets].all():
            self.diagonal = 1 + DIAGONAL_SHARE * point.loss_diagonal()

    def solve(self, residuals: Array, columns: Array) -> Array:
        targets = self.targets[columns]
        factored = self.factored[targets]
        solved = residuals.copy() if factored.all() else residuals / self.diagonal[:, columns]
        if factored.any():
            vectors, chosen = np.ascontiguousarray(residuals.T[factored]), targets[factored]
            parallel.over_ranges(
                lambda a, b: triangular.solve(self.factors, chosen[a:b], vectors[a:b]),
                len(chosen),
                vectors.size * len(residuals) / 4,
            )
            solved[:, factored] = vectors.T
        return solved

    def charge(self, columns: Array) -> Array:
        """Note an iteration on `columns`; return which have by now spent the price of a factor."""
        self.spent[self.targets[columns]] += self.iteration_time[columns]
        return np.asarray(self.spent[self.targets[columns]] > 2 * self.price[columns])

    def _buy_factors(self, hessians: Hessians, point: Point) -> None:
        targets, size = self.targets, self.objective.n_weights
        budget = SKI * (self.spent[targets] + CHEAP_PRODUCTS * self.iteration_time)
        self.price = factor_time(size) + point.sums.n_curved * hessians.row_time
        if (self.price > budget).any() and (factor_time(size) <= budget).any():
            self.price = factor_time(size) + hessians.update_time(point, targets)
        # At w = 0 all targets have much the same curvature, so one factor serves them all.
        shared = not hessians.exact and not point.weights.any() and len(targets) > 1
        if shared and self.price[0] <= budget.sum():
            hessians.update(point, targets, np.arange(1))
            self._factorise(hessians, targets[:1])
            hessians.share(targets[0], targets[1:])
            self.factors[targets[1:]], self.factored[targets] = self.factors[targets[0]], True
            return
        chosen = np.flatnonzero(self.price <= budget)
        if len(chosen):
            hessians.update(point, targets, chosen)
            self.is_exact[chosen] = self._factorise(hessians, targets[chosen]) & hessians.exact

    def _factorise(self, hessians: Hessians, targets: Array) -> bool:
        """Returns whether the factors needed no more than a rounding error added to exist."""
        matrices = hessians.matrices
        if self.factors is None or self.factors.dtype != matrices.dtype:
            self.factors, self.factored[:] = np.zeros(matrices.shape, matrices.dtype), False
        factors, ridge = self.factors, self.objective.penalty.ridge[:, 0]

        def factorise(group: Array) -> bool:
            factors[group], untouched = cholesky(matrices[group], ridge)
            return untouched

        work = len(targets) * factor_time(len(ridge))
        groups = np.array_split(targets, min(len(targets), work // 2e6)) if work > 4e6 else [targets]
        untouched = all(parallel.each(factorise, groups))
        self.factored[targets], self.spent[targets] = True, 0
        return untouched


def cholesky(matrices: Array, ridge: Array) -> tuple[Array, bool]:
    """Lower factors of a stack of `matrices + diag(ridge)`, and whether the first try gave them.

    Rounding may leave a sum of outer products indefinite, so the diagonal grows until it is not.
    """
    jitter = 4 * float(np.finfo(matrices.dtype).eps)
    matrices = matrices.astype(np.float64, copy=False)
    diagonals = np.einsum("kii->ki", matrices)
    original = np.abs(diagonals) + ridge
    original[original == 0] = 1  # a free weight that no curved row touches
    for attempt in range(12):
        diagonals[...] = original * (1 + jitter * 100.0**attempt)
        try:
            # The transpose is the same matrix, in the order that LAPACK copies fastest.
            return np.linalg.cholesky(matrices.transpose(0, 2, 1)), attempt == 0
        except np.linalg.LinAlgError:
            continue
    return np.sqrt(original)[:, None] * np.eye(len(ridge)), False

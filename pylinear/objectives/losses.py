"""Losses: functions of labels and scores only.

A row's *dual* is minus the derivative of its loss in the score, and its *curvature* the second
derivative. With residual r = aim − score and cost c, every loss here but the logistic is

    max over a in c·[low, high] of  a·r − band·|a| − (a − centre)² / (2·c·stiffness).

No bound, stiffness 2 and centre 0 give the squared hinge. A bound of 1 gives the hinge, smoothed
as in the augmented Lagrangian method; the smoothing vanishes as the centres near the optimal duals.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import reduce
from operator import iadd
from typing import NamedTuple, Self

import numpy as np

from pylinear import parallel
from pylinear._loops.losses import Terms
from pylinear.arrays import Array, DType
from pylinear.matrix import Matrix
from pylinear.objectives.shards import Examples
from pylinear.problems import Loss, Problem, Task

UNBOUNDED = 1e300  # finite, so that a cost of 0 times this is 0


class Sums(NamedTuple):
    """Totals over rows, each of shape (targets,)."""

    loss: Array
    true_loss: Array  # without smoothing; this and `proximal` are 0 if there is none
    proximal: Array  # the term that ties the duals to their centres
    n_curved: Array  # scores whose curvature is not 0
    curvature: Array


class Derivatives(NamedTuple):
    duals: Array  # (n_samples, columns), in Fortran order
    curvature: Array
    sums: Array  # the fields of `Sums`, stacked


class Losses(ABC):
    """The losses of a batch of independent targets, each with `width` columns of scores."""

    width = 1
    piecewise = True  # quadratic in pieces, so that a curvature is either 0 or fixed
    regression = False
    smoothed: bool
    stiffness: Array  # (targets,)
    typical_cost: float

    def __len__(self) -> int:
        return len(self.stiffness)

    @property
    def units(self) -> Array:
        """For each target, a factor that all its curvatures have in common."""
        return self.stiffness

    @property
    def names(self) -> list[tuple[float, ...]]:
        """What tells each target from the others, whatever C is."""
        return [()]

    def with_stiffness(self, stiffness: Array) -> Self:
        changed = copy(self)
        changed.stiffness = stiffness
        return changed

    @abstractmethod
    def take(self, targets: Array) -> Self: ...

    @abstractmethod
    def evaluate(self, examples: Examples, scores: Array, centres: Array | None) -> Derivatives: ...

    @abstractmethod
    def along(
        self, examples: Examples, scores: Array, centres: Array | None, changes: Array, steps: Array
    ) -> Array:
        """Minus the first derivative in t of the loss at scores + t·changes, and the second."""

    @abstractmethod
    def hessian_dot(self, X: Matrix, curvature: Array, V: Array, dtype: DType) -> Array: ...

    def sum_over_rows(self, loop: Callable[..., None], scores: Array, n_sums: int) -> Array:
        def part(start: int, stop: int) -> Array:
            sums = np.zeros((n_sums, len(self)))
            loop(sums, start, stop)
            return sums

        total: Array = reduce(iadd, parallel.over_ranges(part, len(scores), 4 * scores.size))
        return total


class Separable(Losses):
    """One score per target. Rows with the target's label are its members, and aim above zero."""

    def __init__(self, problem: Problem, targets: Array) -> None:
        """Each row of `targets` holds a label, its members' cost, the others' cost and a band."""
        self.problem, self.targets, self.stiffness = problem, targets, np.full(len(targets), 2.0)
        self.smoothed = problem.loss is Loss.HINGE
        self.piecewise = problem.loss is not Loss.LOGISTIC
        self.regression = problem.task is Task.REGRESSION
        self.typical_cost = float(targets[0, 1:3].mean())

    def take(self, targets: Array) -> Self:
        return type(self)(self.problem, self.targets[targets]).with_stiffness(
            self.stiffness[targets]
        )

    @property
    def costs(self) -> Array:
        """For each target, the greater of its two costs; never 0."""
        return np.asarray(np.maximum(self.targets[:, 1:3].max(axis=1), 1 / UNBOUNDED))

    @property
    def units(self) -> Array:
        return np.asarray(self.stiffness * self.costs)

    @property
    def names(self) -> list[tuple[float, ...]]:
        return [(label, band) for label, _, _, band in self.targets.tolist()]

    def aims_and_costs(self, examples: Examples) -> tuple[Array, Array]:
        """Each row's aim and cost for the first target."""
        label, member_cost, other_cost, _ = self.targets[0]
        if self.regression:
            return examples.y, member_cost * examples.row_weights
        member = examples.y == label
        return 2.0 * member - 1, np.where(member, member_cost, other_cost) * examples.row_weights

    def evaluate(self, examples: Examples, scores: Array, centres: Array | None) -> Derivatives:
        duals, curvature = np.empty(scores.shape, order="F"), np.empty(scores.shape, order="F")

        def loop(sums: Array, start: int, stop: int) -> None:
            terms = self._terms(examples, centres)
            terms.evaluate(scores.T, duals.T, curvature.T, sums, start, stop)

        return Derivatives(duals, curvature, self.sum_over_rows(loop, scores, len(Sums._fields)))

    def along(
        self, examples: Examples, scores: Array, centres: Array | None, changes: Array, steps: Array
    ) -> Array:
        def loop(sums: Array, start: int, stop: int) -> None:
            self._terms(examples, centres).along(scores.T, changes.T, steps, sums, start, stop)

        return self.sum_over_rows(loop, scores, 2)

    def hessian_dot(self, X: Matrix, curvature: Array, V: Array, dtype: DType) -> Array:
        return X.weighted_normal_dot(curvature, V, dtype)

    def _terms(self, examples: Examples, centres: Array | None) -> Terms:
        one_class = self.problem.task is Task.ONE_CLASS
        return Terms(
            np.zeros(len(examples.y)) if one_class else examples.y,
            examples.weights,
            np.concatenate([self.targets, self.stiffness[:, None]], axis=1),
            None if centres is None else centres.T,
            logistic=self.problem.loss is Loss.LOGISTIC,
            regression=self.regression,
            margin=0.0 if one_class else 1.0,
            cap=1.0 if self.smoothed else UNBOUNDED,
        )

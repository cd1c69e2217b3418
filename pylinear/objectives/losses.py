"""Losses: functions of labels and scores only.

A row's *dual* α is minus the derivative of its loss in the score, and its *curvature* the second
derivative. Its *gain* is −loss*(−α), where loss* is the convex conjugate: the row's term in the
dual objective. With residual r = aim − score and cost c, the hinges are

    squared hinge   max over α of  α·r − band·|α| − α²/4c
    hinge           max over |α| ≤ c of  α·r − band·|α|

where α has the sign of the aim, ±1, unless the task is regression. Newton's method sees the hinge
through its augmented Lagrangian, which subtracts (α − multiplier)²/(2·c·al_penalty) as well.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import reduce
from operator import iadd
from typing import ClassVar, NamedTuple, Self

import numpy as np

from pylinear import parallel
from pylinear._loops.losses import Terms
from pylinear.arrays import Array, DType
from pylinear.backends import Partitioned
from pylinear.matrix import Matrix
from pylinear.objectives.shards import Examples
from pylinear.problems import Loss, Problem, Task

UNBOUNDED = 1e300  # finite, so that a cost of 0 times this is 0
TINY = 1e-300
GAIN_ROWS = 1 << 15  # at a time, so that the temporaries stay in the cache


class Sums(NamedTuple):
    """Totals over rows, each of shape (targets,)."""

    smooth_loss: Array  # the loss, or its augmented Lagrangian
    hinge_loss: Array  # the loss behind an augmented Lagrangian, or else 0
    proximal: Array  # the augmented Lagrangian's quadratic term
    n_curved: Array  # scores whose curvature is not 0
    curvature: Array


class Evaluation(NamedTuple):
    duals: Array  # (n_samples, targets·width), in Fortran order
    curvature: Array
    sums: Array  # the fields of `Sums`, stacked


class Pieces(NamedTuple):
    """One target's loss as the maximum over u ≥ 0 of Σₘ uₘ·(offsetsₘ − slopesₘ·scores) − ψ(u).

    A row's u sum to its cost, unless the loss is a squared hinge. Its duals are Σₘ uₘ·slopesₘ.
    """

    costs: Array  # (n_samples, 1)
    offsets: Array  # (n_samples, pieces)
    slopes: Array  # (n_samples, pieces, width)
    psi: Callable[[Array, Array], tuple[Array | float, Array | float]]  # (u, costs) -> ψ′, ψ″
    on_simplex: bool = True


def no_psi(u: Array, costs: Array) -> tuple[float, float]:
    """ψ = 0 gives the maximum of the pieces."""
    return 0.0, 0.0


def entropy_psi(u: Array, costs: Array) -> tuple[Array, Array]:
    """ψ = Σ u·log(u/c) gives the logarithm of the sum of their exponentials."""
    return np.log(u / costs), 1 / u


class Losses(ABC):
    """The losses of a batch of independent targets, each with `width` columns of scores."""

    has_kinks: ClassVar[bool] = False  # so Newton's method needs the augmented Lagrangian
    is_piecewise: ClassVar[bool] = True  # linear or quadratic in pieces: most rows end up flat
    width = 1
    regression = False
    al_penalty: Array  # (targets,); for a smooth loss, a fixed factor of its curvature
    typical_cost: float
    greatest_cost: float  # of a row whose weight is 1

    def __len__(self) -> int:
        return len(self.al_penalty)

    @property
    def units(self) -> Array:
        """For each target, a factor that all its curvatures have in common."""
        return self.al_penalty

    @property
    def names(self) -> list[tuple[float, ...]]:
        """What tells each target from the others, whatever C is."""
        return [()]

    def with_al_penalty(self, al_penalty: Array) -> Self:
        changed = copy(self)
        changed.al_penalty = al_penalty
        return changed

    @abstractmethod
    def take(self, targets: Array) -> Self: ...

    @abstractmethod
    def evaluate(self, examples: Examples, scores: Array, multipliers: Array | None) -> Evaluation:
        """`multipliers` are the augmented Lagrangian's, for a loss with kinks."""

    @abstractmethod
    def along(
        self,
        examples: Examples,
        scores: Array,
        multipliers: Array | None,
        changes: Array,
        steps: Array,
    ) -> Array:
        """Minus the first derivative in t of the loss at scores + t·changes, and the second."""

    @abstractmethod
    def gain(self, examples: Examples, duals: Array) -> Array:
        """The rows' total for each target. The duals must lie in the conjugate's domain."""

    @abstractmethod
    def balanced(
        self, examples: Partitioned[Examples], duals: Partitioned[Array], total: float
    ) -> Partitioned[Array]:
        """Nearby duals, still in the domain, whose every column sums to `total`."""

    @abstractmethod
    def pieces(self, examples: Examples) -> Pieces:
        """Of the first target."""

    @abstractmethod
    def row_costs(self, examples: Examples) -> Array:
        """(n_samples, targets)"""

    def hessian_dot(self, X: Matrix, curvature: Array, V: Array, dtype: DType) -> Array:
        return X.weighted_normal_dot(curvature, V, dtype)

    def own_curvature(self, curvature: Array) -> Array:
        """The second derivative of each row's loss in each one of its scores."""
        return curvature

    def sum_over_rows(self, loop: Callable[..., None], scores: Array, n_sums: int) -> Array:
        def part(start: int, stop: int) -> Array:
            sums = np.zeros((n_sums, len(self)))
            loop(sums, start, stop)
            return sums

        total: Array = reduce(iadd, parallel.over_ranges(part, len(scores), 4 * scores.size))
        return total


class Separable(Losses):
    """One score per target. Rows with the target's label are its members, and aim at +1."""

    margin = 1.0

    def __init__(self, targets: Array, regression: bool = False) -> None:
        """Each row of `targets` holds a label, its members' cost, the others' cost and a band."""
        self.targets, self.regression = targets, regression
        self.al_penalty = np.full(len(targets), 2.0)
        self.typical_cost, self.greatest_cost = float(targets[0, 1:3].mean()), targets[:, 1:3].max()

    def take(self, targets: Array) -> Self:
        taken = type(self)(self.targets[targets], self.regression)
        return taken.with_al_penalty(self.al_penalty[targets])

    @property
    def costs(self) -> Array:
        """For each target, the greater of its two costs; never 0."""
        return np.asarray(np.maximum(self.targets[:, 1:3].max(axis=1), TINY))

    @property
    def bands(self) -> Array:
        return self.targets[:, 3]

    @property
    def units(self) -> Array:
        return np.asarray(self.al_penalty * self.costs)

    @property
    def names(self) -> list[tuple[float, ...]]:
        return [(label, band) for label, _, _, band in self.targets.tolist()]

    def aims_and_costs(self, examples: Examples, target: int = 0) -> tuple[Array, Array]:
        label, member_cost, other_cost, _ = self.targets[target]
        if self.regression:
            return examples.y, member_cost * examples.row_weights
        member = examples.y == label
        return 2.0 * member - 1, np.where(member, member_cost, other_cost) * examples.row_weights

    def row_costs(self, examples: Examples) -> Array:
        return np.array([self.aims_and_costs(examples, j)[1] for j in range(len(self))]).T

    def evaluate(self, examples: Examples, scores: Array, multipliers: Array | None) -> Evaluation:
        duals, curvature = np.empty(scores.shape, order="F"), np.empty(scores.shape, order="F")

        def loop(sums: Array, start: int, stop: int) -> None:
            terms = self.terms(examples, multipliers, self.table())
            terms.evaluate(scores.T, duals.T, curvature.T, sums, start, stop)

        return Evaluation(duals, curvature, self.sum_over_rows(loop, scores, len(Sums._fields)))

    def along(
        self,
        examples: Examples,
        scores: Array,
        multipliers: Array | None,
        changes: Array,
        steps: Array,
    ) -> Array:
        def loop(sums: Array, start: int, stop: int) -> None:
            self.terms(examples, multipliers, self.table()).along(
                scores.T, changes.T, steps, sums, start, stop
            )

        return self.sum_over_rows(loop, scores, 2)

    def gain(self, examples: Examples, duals: Array) -> Array:
        def loop(sums: Array, start: int, stop: int) -> None:
            for first in range(start, stop, GAIN_ROWS):
                span = first, min(first + GAIN_ROWS, stop)
                own = examples.row_range(*span)
                for target, column in enumerate(duals[slice(*span)].T):
                    rows = np.flatnonzero(column) if self.is_piecewise else slice(None)
                    aims, costs = self.aims_and_costs(own.take(rows), target)
                    sums[0, target] += self._gain(column[rows], aims, costs, self.bands[target])

        return np.asarray(self.sum_over_rows(loop, duals, 1)[0])

    def balanced(
        self, examples: Partitioned[Examples], duals: Partitioned[Array], total: float
    ) -> Partitioned[Array]:
        """The duals of whichever sign outweighs the other are shrunk."""
        sides = duals.sum(_sums_by_sign)
        return duals.derive(_scaled_by_sign, sides.min(axis=0) / np.maximum(sides, TINY))

    @abstractmethod
    def _gain(self, duals: Array, aims: Array, costs: Array, band: float) -> float: ...

    def _sides(self, examples: Examples) -> tuple[Array, Array, Array]:
        """Costs, offsets and slopes of the pieces that rise: two in regression, otherwise one."""
        aims, costs = self.aims_and_costs(examples)
        signs = np.tile([1.0, -1.0], (len(aims), 1)) if self.regression else aims[:, None]
        offsets = signs * self.margin * aims[:, None] - self.bands[0]
        return costs[:, None], offsets, signs[:, :, None]

    def table(self) -> Array:
        """For `terms`: each row of `targets`, and then its `al_penalty`."""
        return np.concatenate([self.targets, self.al_penalty[:, None]], axis=1)

    def terms(self, examples: Examples, multipliers: Array | None, table: Array) -> Terms:
        return Terms(
            examples.y,
            examples.weights,
            table,
            None if multipliers is None else multipliers.T,
            logistic=not self.is_piecewise,
            regression=self.regression,
            margin=self.margin,
            cap=1.0 if self.has_kinks else UNBOUNDED,
        )


class Logistic(Separable):
    """c·log(1 + exp(−aim·score))"""

    is_piecewise = False
    margin = 0.0

    def _gain(self, duals: Array, aims: Array, costs: Array, band: float) -> float:
        chances = np.abs(duals) / np.maximum(costs, TINY)
        return float(costs @ (entropy(chances) + entropy_of_rest(chances)))

    def pieces(self, examples: Examples) -> Pieces:
        return Pieces(*_with_flat_piece(*self._sides(examples)), entropy_psi)


class SquaredHinge(Separable):
    """c·max(0, 1 − aim·score)², or c·max(0, |aim − score| − band)² in regression."""

    def _gain(self, duals: Array, aims: Array, costs: Array, band: float) -> float:
        return float(duals @ (aims - duals / (4 * costs)) - band * np.abs(duals).sum())

    def pieces(self, examples: Examples) -> Pieces:
        return Pieces(*self._sides(examples), lambda u, c: (u / (2 * c), 1 / (2 * c)), False)


class Hinge(Separable):
    """c·max(0, 1 − aim·score), or c·max(0, |aim − score| − band) in regression."""

    has_kinks = True

    def _gain(self, duals: Array, aims: Array, costs: Array, band: float) -> float:
        return float(self.margin * (duals @ aims) - band * np.abs(duals).sum())

    def pieces(self, examples: Examples) -> Pieces:
        return Pieces(*_with_flat_piece(*self._sides(examples)), no_psi)


class OneClassHinge(Hinge):
    """max(0, −score). Every row is a member, whatever its label."""

    margin = 0.0

    def aims_and_costs(self, examples: Examples, target: int = 0) -> tuple[Array, Array]:
        return np.ones(len(examples.y)), examples.row_weights

    def balanced(
        self, examples: Partitioned[Examples], duals: Partitioned[Array], total: float
    ) -> Partitioned[Array]:
        """The duals all shrink towards 0, or all rise towards their bounds."""
        held, most = duals.sum(np.sum), examples.sum(Examples.total_weight)
        if held >= total:
            return duals.derive(np.multiply, total / held)
        return duals.derive(_raised, examples, (total - held) / (most - held))

    def terms(self, examples: Examples, multipliers: Array | None, table: Array) -> Terms:
        members = np.full(len(examples.y), self.targets[0, 0])
        return super().terms(examples._replace(y=members), multipliers, table)


def separable(problem: Problem, targets: Array) -> Separable:
    """The problem's loss on these targets."""
    if problem.task is Task.ONE_CLASS:
        return OneClassHinge(targets)
    if problem.loss is Loss.LOGISTIC:
        return Logistic(targets, False)
    kind = Hinge if problem.loss is Loss.HINGE else SquaredHinge
    return kind(targets, problem.task is Task.REGRESSION)


def entropy(chances: Array) -> Array:
    """−p·log p"""
    logarithms = np.log(np.maximum(chances, TINY))
    return np.asarray(-chances * logarithms)


def entropy_of_rest(chances: Array) -> Array:
    """−(1 − p)·log(1 − p), accurate for a tiny p."""
    below_one = np.minimum(chances, 1 - 2.0**-53)
    logarithms = np.log1p(-below_one)
    return np.asarray((chances - 1) * logarithms)


def _with_flat_piece(costs: Array, offsets: Array, slopes: Array) -> tuple[Array, Array, Array]:
    return costs, np.insert(offsets, 0, 0, axis=1), np.insert(slopes, 0, 0, axis=1)


def _sums_by_sign(duals: Array) -> Array:
    return np.array([np.maximum(duals, 0).sum(axis=0), -np.minimum(duals, 0).sum(axis=0)])


def _scaled_by_sign(duals: Array, scales: Array) -> Array:
    return np.asfortranarray(duals * np.where(duals > 0, *scales))


def _raised(duals: Array, examples: Examples, fraction: float) -> Array:
    return np.asarray(duals + fraction * (examples.row_weights[:, None] - duals))

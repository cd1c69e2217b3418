"""A penalty plus a loss summed over shards, with its derivatives.

Weights have one column per target. A loss that couples several columns of scores has them stacked
into one. The functions at the end run where a shard lives, and send back only sums.
"""

from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array, DType
from pylinear.backends import Partitioned
from pylinear.errors import PylinearError
from pylinear.matrix import Matrix
from pylinear.objectives.losses import Losses, Sums
from pylinear.objectives.penalties import Penalty, column_dots
from pylinear.objectives.shards import Examples, Shards

OVERFLOW = (
    "the objective overflows: the feature values, targets or C are too large; "
    "try --scale maxabs or a smaller -c"
)


class Cache(NamedTuple):
    """What a shard remembers of a point. Only a loss with kinks has multipliers."""

    scores: Array
    curvature: Array
    multipliers: Array | None


type _Totals = tuple[Array, Array]  # the fields of `Sums`, and the image of the duals


class Objective(NamedTuple):
    shards: Shards
    losses: Losses
    penalty: Penalty

    @property
    def n_weights(self) -> int:
        return self.penalty.n_weights

    def zeros(self) -> Array:
        return np.zeros((self.n_weights, len(self.losses)))

    def take(self, targets: Array) -> Objective:
        return self._replace(losses=self.losses.take(targets))

    def value(self, W: Array) -> Array:
        loss = self.shards.X.sum(_loss, self.shards.examples, self.losses, W)
        return np.asarray(loss + self.penalty.value(W))

    def value_at_zero(self) -> Array:
        return self.shards.X.sum(_loss, self.shards.examples, self.losses, np.zeros(0))

    def at(self, W: Array, multipliers: Partitioned[Array] | None = None) -> Point:
        X, examples = self.shards.X, self.shards.examples
        return self.point(W, *X.keep(_evaluate_at, examples, self.losses, W, multipliers))

    def point(self, W: Array, cache: Partitioned[Cache], totals: _Totals) -> Point:
        sums, image = Sums(*totals[0]), totals[1]
        value = self.penalty.value(W) + _true_loss(self.losses, sums)
        gradient = self.penalty.add_gradient(-image, W)
        if not np.isfinite(value + sums.smooth_loss + column_dots(gradient, gradient)).all():
            raise PylinearError(OVERFLOW)
        return Point(self, W, cache, value, gradient, image, sums)


class Point(NamedTuple):
    """The objective at some weights.

    `value` is the true objective. `gradient` is that of its smooth part: it leaves out an L1 norm,
    and takes a loss with kinks through its augmented Lagrangian.
    """

    objective: Objective
    weights: Array
    cache: Partitioned[Cache]
    value: Array
    gradient: Array
    image: Array  # Xᵀα, which is minus the loss's gradient
    sums: Sums

    @property
    def slack(self) -> Array:
        """The part of the duality gap that is due to the augmented Lagrangian's smoothing."""
        sums = self.sums
        gap: Array = sums.hinge_loss - sums.smooth_loss - sums.proximal
        return gap.clip(min=0)

    def take(self, targets: Array) -> Point:
        if len(targets) == len(self.value):
            return self
        return Point(
            self.objective.take(targets),
            self.weights[:, targets],
            self.cache.keep(_take, targets)[0],
            self.value[targets],
            self.gradient[:, targets],
            self.image[:, targets],
            Sums._make(total[targets] for total in self.sums),
        )

    def duals(self) -> Partitioned[Array]:
        """They are found again, since keeping them would cost memory at every step."""
        return self.objective.shards.examples.derive(_duals, self.objective.losses, self.cache)

    def hessian_dot(self, V: Array, targets: Array, dtype: DType) -> Array:
        """The Hessian of each of `targets` times its column of V."""
        shards, losses, penalty = self.objective
        product = shards.X.sum(_hessian_dot, self.cache, losses, V, targets, dtype)
        return penalty.add_hessian_dot(product, V)

    def loss_diagonal(self) -> Array:
        """The diagonal of the loss's Hessian."""
        return self.objective.shards.X.sum(_diagonal, self.cache, self.objective.losses)

    def curvature_sums(self) -> tuple[Array, Array]:
        """XᵀD and ΣD, for the curvatures D in each column of scores."""
        return self.objective.shards.X.sum(_curvature_sums, self.cache, self.objective.losses)

    def with_new_multipliers(self, chosen: Array, al_penalty: Array) -> Point:
        """The same weights, with the duals of each `chosen` target as its multipliers."""
        shards, losses, _ = self.objective
        objective = self.objective._replace(losses=losses.with_al_penalty(al_penalty))
        arguments = shards.examples, losses, objective.losses, self.cache, chosen
        return objective.point(self.weights, *shards.X.keep(_update_multipliers, *arguments))


class Line:
    """The smooth part of the objective along `weights + step·direction`.

    It takes one pass over the features, unless the scores of `direction` are given as `changes`.
    """

    def __init__(
        self, start: Point, direction: Array, changes: Partitioned[Array] | None = None
    ) -> None:
        self.start, self.direction = start, direction
        shards, losses, penalty = start.objective
        self._changes = changes or shards.X.keep(_score_changes, losses, direction)[0]
        self._penalty_derivatives = penalty.along(start.weights, direction)

    def derivatives(self, steps: Array) -> tuple[Array, Array]:
        """Slope and curvature at each target's step; a step of NaN is not evaluated."""
        shards, losses, _ = self.start.objective
        descent, bend = shards.examples.sum(_along, losses, self.start.cache, self._changes, steps)
        slope, curvature = self._penalty_derivatives(steps)
        return slope - descent, curvature + bend

    def at(self, steps: Array) -> Point:
        return self.arrival(steps).evaluated()

    def arrival(self, steps: Array) -> Arrival:
        start = self.start
        scores = start.cache.derive(_advance, self._changes, steps)
        return Arrival(start.objective, start.weights + steps * self.direction, scores)


class Arrival(NamedTuple):
    """A point yet to be evaluated. Dropping its line first saves a third of the memory for rows."""

    objective: Objective
    weights: Array
    scores_and_multipliers: Partitioned[tuple[Array, Array | None]]

    def evaluated(self) -> Point:
        shards, losses, _ = self.objective
        result = shards.X.keep(_evaluate, shards.examples, losses, self.scores_and_multipliers)
        return self.objective.point(self.weights, *result)


def stacked(W: Array, width: int) -> Array:
    """(n_features, width) as one column, a feature at a time; no change if `width` is 1."""
    return W.reshape(-1, 1) if width > 1 else W


def unstacked(W: Array, width: int) -> Array:
    return W.reshape(-1, width) if width > 1 else W


def _columns(array: Array, targets: Array, width: int = 1) -> Array:
    """The columns of an array in Fortran order that belong to `targets`, which ascend."""
    return array if len(targets) * width == array.shape[1] else array.T[targets].T


def _true_loss(losses: Losses, sums: Sums) -> Array:
    return sums.hinge_loss if losses.has_kinks else sums.smooth_loss


def _scored(
    X: Matrix, losses: Losses, W: Array, multipliers: Array | None
) -> tuple[Array, Array | None]:
    shape = X.shape[0], len(losses) * losses.width
    scores = X.dot(unstacked(W, losses.width)) if W.any() else np.zeros(shape, order="F")
    if losses.has_kinks and multipliers is None:
        multipliers = np.zeros(shape, order="F")
    return scores, multipliers


def _loss(X: Matrix, examples: Examples, losses: Losses, W: Array) -> Array:
    return _true_loss(losses, Sums(*losses.evaluate(examples, *_scored(X, losses, W, None)).sums))


def _evaluate(
    X: Matrix, examples: Examples, losses: Losses, scored: tuple[Array, Array | None]
) -> tuple[Cache, _Totals]:
    scores, multipliers = scored
    duals, curvature, sums = losses.evaluate(examples, scores, multipliers)
    image = stacked(X.transposed_dot(duals), losses.width)
    return Cache(scores, curvature, multipliers), (sums, image)


def _evaluate_at(
    X: Matrix, examples: Examples, losses: Losses, W: Array, multipliers: Array | None
) -> tuple[Cache, _Totals]:
    return _evaluate(X, examples, losses, _scored(X, losses, W, multipliers))


def _duals(examples: Examples, losses: Losses, cache: Cache) -> Array:
    return losses.evaluate(examples, cache.scores, cache.multipliers).duals


def _update_multipliers(
    X: Matrix, examples: Examples, old: Losses, new: Losses, cache: Cache, chosen: Array
) -> tuple[Cache, _Totals]:
    assert cache.multipliers is not None
    multipliers = _duals(examples, old, cache)
    if not chosen.all():
        multipliers[:, ~chosen] = cache.multipliers[:, ~chosen]
    return _evaluate(X, examples, new, (cache.scores, multipliers))


def _advance(cache: Cache, changes: Array, steps: Array) -> tuple[Array, Array | None]:
    scores = changes * steps
    scores += cache.scores
    return scores, cache.multipliers


def _take(cache: Cache, targets: Array) -> tuple[Cache, None]:
    return Cache._make(None if part is None else _columns(part, targets) for part in cache), None


def _hessian_dot(
    X: Matrix, cache: Cache, losses: Losses, V: Array, targets: Array, dtype: DType
) -> Array:
    curvature, V = _columns(cache.curvature, targets, losses.width), unstacked(V, losses.width)
    return stacked(losses.hessian_dot(X, curvature, V, dtype), losses.width)


def _diagonal(X: Matrix, cache: Cache, losses: Losses) -> Array:
    return stacked(X.column_squares(losses.own_curvature(cache.curvature)), losses.width)


def _curvature_sums(X: Matrix, cache: Cache, losses: Losses) -> tuple[Array, Array]:
    curvature = losses.own_curvature(cache.curvature)
    return X.transposed_dot(curvature), curvature.sum(axis=0)


def _score_changes(X: Matrix, losses: Losses, direction: Array) -> tuple[Array, None]:
    return X.dot(unstacked(direction, losses.width)), None


def _along(examples: Examples, losses: Losses, cache: Cache, changes: Array, steps: Array) -> Array:
    return losses.along(examples, cache.scores, cache.multipliers, changes, steps)

"""A penalty plus a loss summed over shards, with its derivatives.

Weights have one column per target. A loss that couples several columns of scores has them stacked
into one. The functions at the end run where a shard lives, and send back only sums.
"""

from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array, DType
from pylinear.errors import PylinearError
from pylinear.matrix import Matrix
from pylinear.objectives.losses import Losses, Sums
from pylinear.objectives.shards import Examples, Shards
from pylinear.places import Spread

OVERFLOW = (
    "the objective overflows: the feature values, targets or C are too large; "
    "try --scale maxabs or a smaller -c"
)


class Penalty(NamedTuple):
    """½‖w[:n_ridged]‖² + bias_slope·w[-1]; the other weights are free."""

    n_weights: int
    n_ridged: int
    bias_slope: float = 0.0

    def value(self, W: Array) -> Array:
        return np.asarray(0.5 * self.square(W) + self.bias_slope * W[-1:].sum(axis=0))

    def square(self, V: Array) -> Array:
        return column_dots(V[: self.n_ridged], V[: self.n_ridged])

    def plus_hessian_dot(self, total: Array, V: Array) -> Array:
        total[: self.n_ridged] += V[: self.n_ridged]
        return total

    def plus_gradient(self, total: Array, W: Array) -> Array:
        total[-1:] += self.bias_slope
        return self.plus_hessian_dot(total, W)

    def slope(self, W: Array, V: Array) -> Array:
        ridged = slice(self.n_ridged)
        return np.asarray(column_dots(W[ridged], V[ridged]) + self.bias_slope * V[-1:].sum(axis=0))


class Cache(NamedTuple):
    """What a shard remembers of a point. Only a smoothed loss has centres and keeps its duals."""

    scores: Array
    curvature: Array
    duals: Array | None
    centres: Array | None


class Objective(NamedTuple):
    shards: Shards
    losses: Losses
    penalty: Penalty

    @property
    def n_weights(self) -> int:
        return self.penalty.n_weights

    def take(self, targets: Array) -> Objective:
        return self._replace(losses=self.losses.take(targets))

    def at(self, W: Array, centres: Spread[Array] | None = None) -> Point:
        X, examples = self.shards.X, self.shards.examples
        return self.point(W, *X.keep(_evaluate_at, examples, self.losses, W, centres))

    def value_at_zero(self) -> Array:
        return self.shards.examples.sum(_loss_at_zero, self.losses)

    def point(self, W: Array, cache: Spread[Cache], totals: _Totals) -> Point:
        sums, pull = Sums(*totals[0]), totals[1]
        penalty = self.penalty.value(W)
        gradient = self.penalty.plus_gradient(-pull, W)
        if not np.isfinite(sums.loss + penalty + column_dots(gradient, gradient)).all():
            raise PylinearError(OVERFLOW)
        value = penalty + (sums.true_loss if self.losses.smoothed else sums.loss)
        return Point(self, W, cache, value, gradient, sums)


class Point(NamedTuple):
    """The objective at some weights. `gradient` is of the smoothed loss, `value` of the true."""

    objective: Objective
    weights: Array
    cache: Spread[Cache]
    value: Array
    gradient: Array
    sums: Sums

    @property
    def slack(self) -> Array:
        """The part of the duality gap that smoothing causes."""
        return np.asarray(np.maximum(self.sums.true_loss - self.sums.loss - self.sums.proximal, 0))

    def take(self, targets: Array) -> Point:
        return Point(
            self.objective.take(targets),
            self.weights[:, targets],
            self.cache.keep(_take, targets)[0],
            self.value[targets],
            self.gradient[:, targets],
            Sums._make(total[targets] for total in self.sums),
        )

    def hessian_dot(self, V: Array, targets: Array, dtype: DType) -> Array:
        """The Hessian of each of `targets` times its column of V."""
        shards, losses, penalty = self.objective
        product = shards.X.sum(_hessian_dot, self.cache, losses, V, targets, dtype)
        return penalty.plus_hessian_dot(product, V)

    def loss_diagonal(self) -> Array:
        """The diagonal of the loss's Hessian, or a bound on it where columns are coupled."""
        return self.objective.shards.X.sum(_diagonal, self.cache, self.objective.losses)

    def recentred(self, chosen: Array, stiffness: Array) -> Point:
        """The same weights, with the loss of each `chosen` target smoothed around its duals."""
        shards, losses, _ = self.objective
        objective = self.objective._replace(losses=losses.with_stiffness(stiffness))
        result = shards.X.keep(_recentre, shards.examples, objective.losses, self.cache, chosen)
        return objective.point(self.weights, *result)


class Line:
    """The objective along `weights + step·direction`.

    It takes one pass over the features, unless the scores of `direction` are given as `changes`.
    """

    def __init__(
        self, start: Point, direction: Array, changes: Spread[Array] | None = None
    ) -> None:
        self.start, self.direction = start, direction
        shards, losses, penalty = start.objective
        self._changes = changes or shards.X.keep(_score_changes, losses, direction)[0]
        self._penalty_slope = penalty.slope(start.weights, direction)
        self._penalty_curvature = penalty.square(direction)

    def derivatives(self, steps: Array) -> tuple[Array, Array]:
        """Slope and curvature at each target's step; a step of NaN is not evaluated."""
        shards, losses, _ = self.start.objective
        descent, curvature = shards.examples.sum(
            _along, losses, self.start.cache, self._changes, steps
        )
        slope = self._penalty_slope + steps * self._penalty_curvature - descent
        return slope, self._penalty_curvature + curvature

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
    scores_and_centres: Spread[tuple[Array, Array | None]]

    def evaluated(self) -> Point:
        shards, losses, _ = self.objective
        result = shards.X.keep(_evaluate_pair, shards.examples, losses, self.scores_and_centres)
        return self.objective.point(self.weights, *result)


def column_dots(A: Array, B: Array) -> Array:
    return np.asarray(np.vecdot(A.T, B.T))


def stacked(W: Array, width: int) -> Array:
    """(n_features, targets·width) as (n_features·width, targets)."""
    return W.reshape(len(W) * width, W.shape[1] // width, order="F")


def unstacked(W: Array, width: int) -> Array:
    return W.reshape(len(W) // width, W.shape[1] * width, order="F")


def columns(array: Array, targets: Array, width: int = 1) -> Array:
    """The columns of an array in Fortran order that belong to `targets`, which ascend."""
    return array if len(targets) * width == array.shape[1] else array.T[targets].T


_Totals = tuple[Array, Array]


def _evaluate(
    X: Matrix, examples: Examples, losses: Losses, scores: Array, centres: Array | None
) -> tuple[Cache, _Totals]:
    duals, curvature, sums = losses.evaluate(examples, scores, centres)
    pull = stacked(X.transposed_dot(duals), losses.width)
    cache = Cache(scores, curvature, duals if losses.smoothed else None, centres)
    return cache, (sums, pull)


def _zeros(examples: Examples, losses: Losses) -> Array:
    return np.zeros((len(examples.y), len(losses) * losses.width), order="F")


def _evaluate_at(
    X: Matrix, examples: Examples, losses: Losses, W: Array, centres: Array | None
) -> tuple[Cache, _Totals]:
    scores = X.dot(unstacked(W, losses.width)) if W.any() else _zeros(examples, losses)
    if losses.smoothed and centres is None:
        centres = _zeros(examples, losses)
    return _evaluate(X, examples, losses, scores, centres)


def _advance(cache: Cache, changes: Array, steps: Array) -> tuple[Array, Array | None]:
    scores = changes * steps
    scores += cache.scores
    return scores, cache.centres


def _evaluate_pair(
    X: Matrix, examples: Examples, losses: Losses, pair: tuple[Array, Array | None]
) -> tuple[Cache, _Totals]:
    return _evaluate(X, examples, losses, *pair)


def _recentre(
    X: Matrix, examples: Examples, losses: Losses, cache: Cache, chosen: Array
) -> tuple[Cache, _Totals]:
    assert cache.duals is not None and cache.centres is not None
    centres = np.asfortranarray(np.where(chosen, cache.duals, cache.centres))
    return _evaluate(X, examples, losses, cache.scores, centres)


def _loss_at_zero(examples: Examples, losses: Losses) -> Array:
    zeros = _zeros(examples, losses)
    sums = losses.evaluate(examples, zeros, zeros if losses.smoothed else None).sums
    return np.asarray(sums[1 if losses.smoothed else 0])


def _take(cache: Cache, targets: Array) -> tuple[Cache, None]:
    return Cache._make(None if part is None else columns(part, targets) for part in cache), None


def _hessian_dot(
    X: Matrix, cache: Cache, losses: Losses, V: Array, targets: Array, dtype: DType
) -> Array:
    curvature = columns(cache.curvature, targets, losses.width)
    return stacked(
        losses.hessian_dot(X, curvature, unstacked(V, losses.width), dtype), losses.width
    )


def _diagonal(X: Matrix, cache: Cache, losses: Losses) -> Array:
    return stacked(X.column_squares(cache.curvature), losses.width)


def _score_changes(X: Matrix, losses: Losses, direction: Array) -> tuple[Array, None]:
    return X.dot(unstacked(direction, losses.width)), None


def _along(examples: Examples, losses: Losses, cache: Cache, changes: Array, steps: Array) -> Array:
    return losses.along(examples, cache.scores, cache.centres, changes, steps)

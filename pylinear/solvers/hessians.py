"""Explicit Hessians of the loss, kept near the truth at little cost.

Between two steps most rows keep about the same curvature, so only those that drifted are added or
taken out. Where a row's share is dear, rows are also sampled in proportion to their curvature.
"""

from collections.abc import Iterator

import numpy as np

from pylinear._loops.drift import follow
from pylinear.arrays import Array, DType
from pylinear.matrix import Matrix
from pylinear.matrix.stored import blas_gram_time, outer_product_time
from pylinear.objectives.losses import Losses
from pylinear.objectives.objective import Cache, Objective, Point
from pylinear.objectives.shards import Shards
from pylinear.places import Spread
import os

CHEAP_PRODUCTS = 6  # a Hessian that costs no more than this many products is kept exact
LEEWAY = float(os.environ.get("LEE", 2.0))  # otherwise a row may be held wrongly by this factor,
ROWS_PER_FEATURE = float(os.environ.get("RPF", 8))  # and a sample of this size is enough
# Beyond this diagonal, float32's rounding errors would outweigh the penalty's unit curvature.
FLOAT32_DIAGONAL = 1e7
UPDATE_BYTES = 1 << 23  # of the Hessians that are built in one pass over rows in memory

Held = dict[int, Array]  # for each target, the curvature with which its Hessian holds each row


def product_time(shards: Shards) -> float:
    """Measured nanoseconds for one row's share of a Hessian product."""
    return 15 + shards.row_length


def gram_time(shards: Shards) -> float:
    return min(outer_product_time(shards.row_length), blas_gram_time(shards.n_columns))


class Hessians:
    """`matrices[target]` approximates that target's Hessian as of its last `update`."""

    def __init__(self, objective: Objective) -> None:
        self.shards = shards = objective.shards
        self.coupled = objective.losses.width > 1
        self.row_time = gram_time(shards)
        self.exact = self.coupled or self.row_time <= CHEAP_PRODUCTS * product_time(shards)
        size = objective.n_weights
        dtype = np.float64 if self.exact else np.float32
        self.matrices = np.zeros((len(objective.losses), size, size), dtype)
        self._held: Spread[Held] | None = None

    def update_time(self, point: Point, targets: Array) -> Array:
        """Nanoseconds that `update` would take for each column of `point`."""
        if self.coupled:
            return point.sums.n_curved * self.row_time
        counts = point.cache.sum(_count, self._held, targets, *self._sampling(point))
        return np.asarray(counts * self.row_time)

    def update(self, point: Point, targets: Array, chosen: Array) -> None:
        """Bring the `chosen` columns of `point` up to date; `targets` numbers all its columns."""
        for group in self._groups(chosen):
            self._update_group(point, targets, group)
        if self.matrices.dtype == np.float32:
            diagonals = self.matrices.diagonal(axis1=1, axis2=2)
            if not diagonals.max() < FLOAT32_DIAGONAL:
                self.matrices, self._held = np.zeros(self.matrices.shape), None
                self.update(point, targets, chosen)

    def share(self, source: int, targets: Array) -> None:
        """Let `targets` start from the Hessian of `source`."""
        assert self._held is not None
        self.matrices[targets] = self.matrices[source]
        self._held, _ = self._held.keep(_share, source, targets)

    def _groups(self, chosen: Array) -> Iterator[Array]:
        room = UPDATE_BYTES if self.shards.X.whole else self.shards.spare_bytes / 8
        size = max(1, int(room // max(self.matrices[0].nbytes, 1)))
        return (chosen[start : start + size] for start in range(0, len(chosen), size))

    def _update_group(self, point: Point, targets: Array, group: Array) -> None:
        X, losses, dtype = self.shards.X, point.objective.losses, self.matrices.dtype
        if self.coupled:
            self.matrices = X.sum(_build_coupled, point.cache, losses, dtype)
            return
        least, leeway = self._sampling(point)
        self._held, (kept, changes) = self._plan_and_apply(point, targets, group, least, leeway)
        for target, keeps, change in zip(targets[group], kept, changes, strict=True):
            if keeps:
                self.matrices[target] += change
            else:
                self.matrices[target] = change

    def _plan_and_apply(self, point, targets, group, least, leeway):
        plan, (n_changed, n_held) = point.cache.keep(
            _plan, self._held, targets, group, least, leeway
        )
        # Taking rows out leaves their rounding errors behind, so prefer to start afresh.
        kept = n_changed < 0.8 * n_held
        held, changes = self.shards.X.keep(
            _apply, self._held, plan, targets[group], kept, self.matrices.dtype
        )
        return held, (kept, changes)

    def _sampling(self, point: Point) -> tuple[Array, float]:
        """The least curvature that a held row has, for each column, and the leeway."""
        if self.exact:
            return np.zeros(len(point.value)), 1.0
        affordable = point.sums.n_curved * product_time(self.shards) / self.row_time
        n_rows = np.maximum(ROWS_PER_FEATURE * self.shards.n_columns, affordable)
        return point.sums.curvature / n_rows, LEEWAY


def _plan(
    cache: Cache, held: Held | None, targets: Array, group: Array, least: Array, leeway: float
) -> tuple[Array, Array]:
    n_rows = len(cache.curvature)
    wanted, counts = np.empty((len(group), n_rows)), np.empty((len(group), 2))
    nothing = np.zeros(n_rows)
    for position, column in enumerate(group):
        before = (held or {}).get(targets[column], nothing)
        curvature = cache.curvature[:, column]
        counts[position] = follow(curvature, before, least[column], leeway, wanted[position])
    return wanted, counts.T


def _count(cache: Cache, held: Held | None, targets: Array, least: Array, leeway: float) -> Array:
    _, counts = _plan(cache, held, targets, np.arange(len(targets)), least, leeway)
    return np.asarray(counts.min(axis=0))


def _apply(
    X: Matrix, held: Held | None, wanted: Array, targets: Array, kept: Array, dtype: DType
) -> tuple[Held, Array]:
    held = dict(held or {})
    changes = wanted.copy()
    for position, target in enumerate(targets):
        if kept[position]:
            changes[position] -= held[target]
        held[target] = wanted[position].copy()
    return held, X.grams(changes.T, dtype)


def _share(held: Held, source: int, targets: Array) -> tuple[Held, None]:
    return held | dict.fromkeys(targets, held[source]), None


def _build_coupled(X: Matrix, cache: Cache, losses: Losses, dtype: DType) -> Array:
    return losses.hessians(X, cache.curvature, dtype)

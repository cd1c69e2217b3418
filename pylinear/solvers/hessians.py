"""Explicit Hessians of the loss, kept near the truth at little cost.

Between two steps most rows keep about the same curvature, so only those that drifted are added or
taken out. Where a row's share is dear, rows are also sampled in proportion to their curvature.
Hessians are held per unit of cost, so they stay valid when only C changes.
"""

from typing import NamedTuple

import numpy as np

from pylinear._loops.drift import follow
from pylinear.arrays import Array, DType
from pylinear.matrix import Matrix
from pylinear.matrix.stored import blas_gram_time, outer_product_time
from pylinear.objectives.losses import Losses
from pylinear.objectives.objective import Cache, Objective, Point
from pylinear.objectives.shards import Shards
from pylinear.places import Spread

CHEAP_PRODUCTS = 6  # a Hessian that costs no more than this many products is kept exact
LEEWAY = 2.0  # otherwise a row may be held wrongly by this factor
# and it samples this many rows for each feature; more where all curved rows count the same.
ROWS_PER_FEATURE, PIECEWISE_ROWS_PER_FEATURE = 8, 20
# Beyond this diagonal, float32's rounding errors would rival the penalty's unit curvature.
FLOAT32_DIAGONAL = 1e6
UPDATE_BYTES = 1 << 22  # of the Hessians that are built in one pass over rows in memory


def product_time(shards: Shards) -> float:
    """Measured nanoseconds for one row's share of a Hessian product."""
    return 15 + min(1.3 * shards.row_length, 0.3 * shards.n_columns + 50)


def gram_time(shards: Shards) -> float:
    return min(outer_product_time(shards.row_length), blas_gram_time(shards.n_columns))


class _Request(NamedTuple):
    """For some columns of a point: their targets, and the arguments of `follow`."""

    targets: Array
    columns: Array
    units: Array
    least: Array
    leeway: float


class Hessians:
    """`units[target] * matrices[target]` approximates a Hessian as of its last `update`."""

    def __init__(self, objective: Objective) -> None:
        self.shards = shards = objective.shards
        self.coupled = objective.losses.width > 1
        self.row_time = gram_time(shards)
        self.cheap = self.coupled or self.row_time <= CHEAP_PRODUCTS * product_time(shards)
        n_targets, size = len(objective.losses), objective.n_weights
        self.matrices = np.zeros((n_targets, size, size), np.float64 if self.cheap else np.float32)
        self.units, self.is_exact = np.ones(n_targets), np.ones(n_targets, bool)
        # For each target, the curvature with which its Hessian holds each row.
        self._held: Spread[Array] | None = None

    def observe(self, point: Point, targets: Array) -> None:
        """Take note of each new point; `targets` gives the batch's numbers for its columns."""
        self._point, self._targets = point, targets

    def update_time(self) -> Array:
        """Nanoseconds that `update` would take for each column."""
        if self.coupled:
            return self._point.sums.n_curved * self.row_time
        request = self._request(np.arange(len(self._targets)))
        counts = self._point.cache.sum(_count, self._held, len(self.units), request)
        return np.asarray(counts[:, :2].min(axis=1) * self.row_time)

    def update(self, columns: Array) -> None:
        point, X = self._point, self.shards.X
        if self.coupled:
            self.matrices = X.sum(_build_coupled, point.cache, point.objective.losses)
            return
        room = UPDATE_BYTES if X.whole else self.shards.spare_bytes / 8
        size = max(1, int(room // max(self.matrices[0].nbytes, 1)))
        for start in range(0, len(columns), size):
            self._update_group(self._request(columns[start : start + size]))
        if self.matrices.dtype == np.float32:
            diagonals = self.units[:, None] * self.matrices.diagonal(axis1=1, axis2=2)
            if not diagonals.max() < FLOAT32_DIAGONAL:
                self.matrices, self._held = np.zeros(self.matrices.shape), None
                self.update(columns)

    def release(self) -> None:
        """Let go of the point, and with it the shards' scores."""
        del self._point

    def _update_group(self, request: _Request) -> None:
        targets = request.targets
        plan, counts = self._point.cache.keep(_plan, self._held, len(self.units), request)
        n_changed, n_held, n_inexact = counts.T
        # Taking rows out leaves their rounding errors behind, so a near tie starts afresh.
        kept = n_changed < 0.8 * n_held
        self._held, changes = self.shards.X.keep(_apply, plan, targets, kept, self.matrices.dtype)
        for target, keeps, change in zip(targets, kept, changes, strict=True):
            np.add(self.matrices[target] if keeps else 0, change, out=self.matrices[target])
        self.units[targets], self.is_exact[targets] = request.units, n_inexact == 0

    def _request(self, columns: Array) -> _Request:
        point, targets = self._point, self._targets[columns]
        units = point.objective.losses.units[columns]
        if self.cheap:
            return _Request(targets, columns, units, np.zeros(len(columns)), 1.0)
        affordable = point.sums.n_curved[columns] * product_time(self.shards) / self.row_time
        wanted = (
            PIECEWISE_ROWS_PER_FEATURE if point.objective.losses.piecewise else ROWS_PER_FEATURE
        )
        n_rows = np.maximum(wanted * self.shards.n_columns, affordable)
        least = point.sums.curvature[columns] / units / n_rows
        return _Request(targets, columns, units, least, LEEWAY)


def _plan(
    cache: Cache, held: Array | None, n_targets: int, request: _Request
) -> tuple[tuple[Array, Array], Array]:
    n_rows, n_requested = len(cache.curvature), len(request.targets)
    held = np.zeros((n_targets, n_rows)) if held is None else held.copy()
    changes, counts = np.empty((n_requested, n_rows)), np.empty((n_requested, 3), np.int64)
    follow(cache.curvature.T, *request, held, changes, counts)
    return (held, changes), counts


def _count(cache: Cache, held: Array | None, n_targets: int, request: _Request) -> Array:
    return _plan(cache, held, n_targets, request)[1]


def _apply(
    X: Matrix, plan: tuple[Array, Array], targets: Array, kept: Array, dtype: DType
) -> tuple[Array, Array]:
    held, changes = plan
    if not kept.all():
        changes = np.where(kept[:, None], changes, held[targets])
    return held, X.grams(changes.T, dtype)


def _build_coupled(X: Matrix, cache: Cache, losses: Losses) -> Array:
    return losses.hessians(X, cache.curvature, np.float64)

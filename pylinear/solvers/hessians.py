"""Explicit Hessians of the loss, kept near the truth at little cost.

Between two steps most rows keep about the same curvature, so only those that drifted are added or
taken out. Where a row's share is dear, rows are also sampled in proportion to their curvature.
Hessians are held per unit of cost, so they stay valid when only C changes.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pylinear import parallel
from pylinear._loops.drift import follow
from pylinear.arrays import Array, DType
from pylinear.matrix import Matrix
from pylinear.matrix.grams import blas_gram_time, outer_product_time
from pylinear.objectives.losses import Losses
from pylinear.objectives.objective import Cache, Point
from pylinear.objectives.shards import Shards
from pylinear.places import Spread
lazy from pylinear.objectives.crammer_singer import CrammerSinger

CHEAP_PRODUCTS = 6  # a Hessian that costs no more than this many products is kept exact
LEEWAY = 2.0  # otherwise a row may be held wrongly by this factor
# and it samples this many rows for each feature; more where all curved rows count the same.
ROWS_PER_FEATURE, PIECEWISE_ROWS_PER_FEATURE = 8, 30
# Beyond this diagonal, float32's rounding errors would rival the penalty's unit curvature.
FLOAT32_DIAGONAL = 1e6


def product_time(shards: Shards, n_targets: int = 1) -> float:
    """Measured nanoseconds for a row's share of a Hessian product, if so many targets use it."""
    entries = min(1.3 * shards.row_length, 0.3 * shards.n_columns + 50)
    return 15 + entries * (1 / 6 + 5 / 6 / n_targets)


def gram_time(shards: Shards) -> float:
    by_loop = outer_product_time(shards.row_length, shards.n_columns)
    return min(by_loop, blas_gram_time(shards.n_columns))


def affordable_share(shards: Shards, n_targets: int = 1) -> float:
    """Of the rows, for a Hessian; from 1 up it is cheap enough to keep exact."""
    return CHEAP_PRODUCTS * product_time(shards, n_targets) / (gram_time(shards) or 1)


class _Request(NamedTuple):
    """The arguments of `follow`, for some columns of a point."""

    places: Array  # of their targets in the bank
    columns: Array
    units: Array
    least: Array
    leeway: float


class Hessians:
    """`units[target] * matrices[target]` approximates a Hessian as of its last `update`.

    Methods take a point, and the batch's numbers for its targets. Targets are kept in banks,
    as large as memory allows, that share each pass over the rows.
    """

    def __init__(self, shards: Shards, losses: Losses) -> None:
        self.shards, self.row_time = shards, gram_time(shards)
        self.coupled = losses.width > 1
        # All targets use all rows of a smooth loss.
        self._affordable = affordable_share(shards, 1 if losses.piecewise else len(losses))
        self.cheap = self.coupled or self._affordable >= 1
        n_targets, size = len(losses), shards.n_columns * losses.width
        self.matrices = np.zeros((n_targets, size, size), np.float64 if self.cheap else np.float32)
        self.units, self.is_exact = np.ones(n_targets), np.ones(n_targets, bool)
        # Nanoseconds that an update takes however few rows change: each shard sends a whole matrix.
        self.overhead = 2.0 * size * size * shards.examples.sum(_one)
        room = shards.spare_bytes / 12 // max(self.matrices[0].nbytes, 1)
        self._bank_size = n_targets if shards.X.whole else int(min(max(room, 1), n_targets))
        # For each bank, the curvature with which each of its Hessians holds each row.
        self._held: dict[int, Spread[Array]] = {}

    def are_alike(self, point: Point) -> bool:
        """At w = 0 all targets have much the same curvature, so one dear Hessian serves all."""
        return not self.cheap and len(point.value) > 1 and not point.weights.any()

    def update_time(self, point: Point, targets: Array, columns: Array) -> Array:
        """Nanoseconds that `update` would take for each of `columns`."""

        def count(bank: int, request: _Request) -> Array:
            counts = point.cache.sum(_count, self._held.get(bank), self._bank_size, request)
            return np.asarray(counts[:, :2].min(axis=1))

        counts = np.concatenate(self._over_banks(count, point, targets, columns))
        return np.asarray(counts * self.row_time)

    def update(self, point: Point, targets: Array, columns: Array) -> None:
        if self.coupled:
            self.matrices = self.shards.X.sum(_build_coupled, point.cache, point.objective.losses)
            return
        self._over_banks(partial(self._update_bank, point), point, targets, columns)
        if self.matrices.dtype == np.float32:
            diagonals = self.units[:, None] * self.matrices.diagonal(axis1=1, axis2=2)
            if not diagonals.max() < FLOAT32_DIAGONAL:
                self.matrices, self._held = np.zeros(self.matrices.shape), {}
                self.update(point, targets, columns)

    def _update_bank(self, point: Point, bank: int, request: _Request) -> None:
        plan, counts = point.cache.keep(_plan, self._held.get(bank), self._bank_size, request)
        n_changed, n_held, n_inexact = counts.T
        # Taking rows out leaves their rounding errors behind, so a near tie starts afresh.
        kept = n_changed < 0.8 * n_held
        targets = bank * self._bank_size + request.places
        self.matrices[targets[~kept]] = 0
        out = [self.matrices[target] for target in targets]
        if X := self.shards.X.whole:  # which can add in place, and spare a copy of every Hessian
            self._held[bank], weights = plan.keep(_corrections, request.places, kept)
            X.add_grams(weights, out)
        else:
            arguments = plan, request.places, kept, self.matrices.dtype
            self._held[bank], changes = self.shards.X.keep(_corrections_as_grams, *arguments)
            for matrix, change in zip(out, changes, strict=True):
                matrix += change
        self.units[targets], self.is_exact[targets] = request.units, n_inexact == 0

    def _over_banks[Result](
        self,
        function: Callable[[int, _Request], Result],
        point: Point,
        targets: Array,
        columns: Array,
    ) -> list[Result]:
        losses, (banks, places) = point.objective.losses, np.divmod(targets, self._bank_size)
        units, least, leeway = losses.units, np.zeros(len(targets)), 1.0
        if not self.cheap:
            is_rough = not losses.piecewise or self.are_alike(point)
            wanted = ROWS_PER_FEATURE if is_rough else PIECEWISE_ROWS_PER_FEATURE
            affordable = self._affordable * point.sums.n_curved
            n_rows = np.maximum(wanted * self.shards.n_columns, affordable)
            least, leeway = point.sums.curvature / units / n_rows, LEEWAY

        def call(bank: int) -> Result:
            own = columns[banks[columns] == bank]
            return function(bank, _Request(places[own], own, units[own], least[own], leeway))

        return [call(bank) for bank in sorted(set(banks[columns].tolist()))]


def _plan(
    cache: Cache, held: Array | None, n_targets: int, request: _Request
) -> tuple[tuple[Array, Array], Array]:
    n_rows, n_requested = len(cache.curvature), len(request.places)
    held = np.zeros((n_targets, n_rows)) if held is None else held.copy()
    changes, counts = np.empty((n_requested, n_rows)), np.empty((n_requested, 3), np.int64)

    def fill(start: int, stop: int) -> None:
        follow(cache.curvature.T, *request, held, changes, counts, start, stop)

    parallel.over_ranges(fill, n_requested, 2 * changes.size)
    return (held, changes), counts


def _count(cache: Cache, held: Array | None, n_targets: int, request: _Request) -> Array:
    return _plan(cache, held, n_targets, request)[1]


def _corrections(plan: tuple[Array, Array], places: Array, kept: Array) -> tuple[Array, Array]:
    """What the bank will hold, and the weights with which the rows bring that about."""
    held, changes = plan
    return held, (changes if kept.all() else np.where(kept[:, None], changes, held[places])).T


def _corrections_as_grams(
    X: Matrix, plan: tuple[Array, Array], places: Array, kept: Array, dtype: DType
) -> tuple[Array, Array]:
    held, weights = _corrections(plan, places, kept)
    return held, X.grams(weights, dtype)


def _build_coupled(X: Matrix, cache: Cache, losses: CrammerSinger) -> Array:
    return losses.hessian(X, cache.curvature)[None]


def _one(_: object) -> int:
    return 1

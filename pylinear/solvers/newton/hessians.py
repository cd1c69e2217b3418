"""Incremental Hessians of the loss: explicit matrices, kept near the truth at little cost.

Between two steps most rows keep about the same curvature, so only the rows whose curvature changed
are added or taken out. Where a row's outer product is dear, rows are also sampled in proportion to
their curvature. Hessians are held per unit of cost, so they stay valid when only C changes.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pylinear import costs, parallel
from pylinear._loops.incremental_hessian import follow
from pylinear.arrays import Array, DType
from pylinear.backends import Partitioned
from pylinear.matrix import Matrix
from pylinear.objectives.losses import Losses
from pylinear.objectives.objective import Cache, Objective, Point
lazy from pylinear.objectives.multiclass import Coupled

CHEAP_PRODUCTS = 6  # a Hessian that costs no more than this many products is kept exact
LEEWAY = 2.0  # otherwise a row's curvature may be held wrongly by this factor,
# and a Hessian samples this many rows for each feature; more where all curved rows count the same.
ROWS_PER_FEATURE, PIECEWISE_ROWS_PER_FEATURE = 8, 30
# Beyond this diagonal, float32's rounding errors would rival the penalty's unit curvature.
FLOAT32_DIAGONAL = 1e6


def affordable_fraction(shape: costs.Shape, n_targets: int = 1) -> float:
    """Of the rows, for a Hessian; from 1 up it is cheap enough to keep exact."""
    return CHEAP_PRODUCTS * costs.row_product(shape, n_targets) / (costs.row_gram(shape) or 1)


class _Request(NamedTuple):
    """The arguments of `follow`, for some columns of a point."""

    places: Array  # of their blocks in the bank
    columns: Array  # of the curvatures
    units: Array
    least: Array
    leeway: float


class Hessians:
    """`units[block] * matrices[block]` approximates a Hessian as of its last `update`.

    Each target has one block, unless a loss that couples classes is taken `by_class`. Methods take
    a point, and the batch's numbers for its targets. Blocks are kept in banks, as large as memory
    allows, that share each pass over the rows.
    """

    def __init__(self, objective: Objective, by_class: bool = False) -> None:
        shards, losses, _ = objective
        self.shards, self.row_time = shards, costs.row_gram(shards.shape)
        self._blocks_per_target = losses.width if by_class else 1
        n_blocks = len(losses) * self._blocks_per_target
        size = objective.n_weights // self._blocks_per_target
        self._is_joint = size > shards.n_columns
        # All targets use all rows of a smooth loss.
        self._affordable = affordable_fraction(shards.shape, 1 if losses.is_piecewise else n_blocks)
        self.is_cheap = self._is_joint or self._affordable >= 1
        self.matrices = np.zeros(
            (n_blocks, size, size), np.float64 if self.is_cheap else np.float32
        )
        self.units, self.is_exact = np.ones(n_blocks), np.ones(n_blocks, bool)
        # The time of an update however few rows change: each shard sends a whole matrix.
        self.overhead = 6 * costs.CELL * size * size * shards.examples.sum(_one)
        room = shards.working_bytes / 12 // max(self.matrices[0].nbytes, 1)
        self._bank_size = n_blocks if shards.X.whole else int(min(max(room, 1), n_blocks))
        # For each bank, the curvature with which each of its Hessians holds each row.
        self._held: dict[int, Partitioned[Array]] = {}

    def blocks_of(self, targets: Array) -> Array:
        count = self._blocks_per_target
        blocks: Array = count * targets[:, None] + np.arange(count)
        return blocks.ravel()

    def are_alike(self, point: Point) -> bool:
        """At w = 0 all targets have much the same curvature, so one dear Hessian serves all."""
        return not self.is_cheap and len(point.value) > 1 and not point.weights.any()

    def update_time(self, point: Point, targets: Array, columns: Array) -> Array:
        """The time that `update` would take for each of `columns`."""

        def count(bank: int, request: _Request) -> Array:
            arguments = point.objective.losses, self._held.get(bank), self._bank_size, request
            return np.asarray(point.cache.sum(_count, *arguments)[:, :2].min(axis=1))

        counts = np.concatenate(self._over_banks(count, point, targets, columns))
        return np.asarray(counts.reshape(len(columns), -1).sum(axis=1) * self.row_time)

    def update(self, point: Point, targets: Array, columns: Array) -> None:
        if self._is_joint:
            self.matrices = self.shards.X.sum(_joint_hessian, point.cache, point.objective.losses)
            return
        self._over_banks(partial(self._update_bank, point), point, targets, columns)
        if self.matrices.dtype == np.float32:
            diagonals = self.units[:, None] * self.matrices.diagonal(axis1=1, axis2=2)
            if not diagonals.max() < FLOAT32_DIAGONAL:
                self.matrices, self._held = np.zeros(self.matrices.shape), {}
                self.update(point, targets, columns)

    def _update_bank(self, point: Point, bank: int, request: _Request) -> None:
        asked = point.objective.losses, self._held.get(bank), self._bank_size, request
        plan, counts = point.cache.keep(_plan, *asked)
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
        losses, count = point.objective.losses, self._blocks_per_target
        banks, places = np.divmod(self.blocks_of(targets), self._bank_size)
        units, least, leeway = losses.units, np.zeros(len(targets)), 1.0
        if not self.is_cheap:
            is_rough = not losses.is_piecewise or self.are_alike(point)
            wanted = ROWS_PER_FEATURE if is_rough else PIECEWISE_ROWS_PER_FEATURE
            affordable = self._affordable * point.sums.n_curved / count
            n_rows = np.maximum(wanted * self.shards.n_columns, affordable)
            least, leeway = point.sums.curvature / count / units / n_rows, LEEWAY
        units, least, columns = units.repeat(count), least.repeat(count), self.blocks_of(columns)

        def call(bank: int) -> Result:
            own = columns[banks[columns] == bank]
            return function(bank, _Request(places[own], own, units[own], least[own], leeway))

        return [call(bank) for bank in sorted(set(banks[columns].tolist()))]


def _plan(
    cache: Cache, losses: Losses, held: Array | None, n_targets: int, request: _Request
) -> tuple[tuple[Array, Array], Array]:
    n_rows, n_requested = len(cache.curvature), len(request.places)
    held = np.zeros((n_targets, n_rows)) if held is None else held.copy()
    changes, counts = np.empty((n_requested, n_rows)), np.empty((n_requested, 3), np.int64)
    curvature = losses.own_curvature(cache.curvature).T

    def fill(start: int, stop: int) -> None:
        follow(curvature, *request, held, changes, counts, start, stop)

    parallel.over_ranges(fill, n_requested, 2 * changes.size)
    return (held, changes), counts


def _count(
    cache: Cache, losses: Losses, held: Array | None, n_targets: int, request: _Request
) -> Array:
    return _plan(cache, losses, held, n_targets, request)[1]


def _corrections(plan: tuple[Array, Array], places: Array, kept: Array) -> tuple[Array, Array]:
    """What the bank will hold, and the weights with which the rows bring that about."""
    held, changes = plan
    return held, (changes if kept.all() else np.where(kept[:, None], changes, held[places])).T


def _corrections_as_grams(
    X: Matrix, plan: tuple[Array, Array], places: Array, kept: Array, dtype: DType
) -> tuple[Array, Array]:
    held, weights = _corrections(plan, places, kept)
    return held, X.grams(weights, dtype)


def _joint_hessian(X: Matrix, cache: Cache, losses: Coupled) -> Array:
    return losses.hessian(X, cache.curvature)[None]


def _one(_: object) -> int:
    return 1

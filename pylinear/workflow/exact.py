"""Nyström models in which every row is a landmark, so that the kernel is exact.

They are solved on the kernel matrix, and keep only the landmarks that have weight: the support
vectors. A pair's optimum needs no rows but its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pylinear import memory, parallel, progress
from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.features.kernel import Points
from pylinear.features.landmarks import Landmarks, Owners
from pylinear.matrix import ENTRY_BYTES
from pylinear.model import Model
from pylinear.objectives.objective import OVERFLOW
from pylinear.reductions.one_vs_one import pairs
from pylinear.reductions.one_vs_rest import weight_of_rest
from pylinear.settings import Settings
from pylinear.solvers.smo import Expansion, KernelCache, KernelSolver
from pylinear.workflow.assembly import blank_model, total_outcome, warn_of_no_convergence
from pylinear.workflow.classes import Classes
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.sampling import n_in_use, rows_of, sample

# Shares of the budget: the rows, which are held about three times, and all caches of the kernel.
ROWS_SHARE, CACHE_SHARE = 0.2, 0.4
MAX_CACHE_BYTES = 1 << 31  # a larger one takes longer to map than its rows to compute again


class _Solved(NamedTuple):
    """One target's support vectors, over all variants."""

    rows: Array
    duals: Array  # (rows, variants)
    expansions: list[Expansion]  # without their duals


def fit_exact(
    data: Dataset, variants: Sequence[Settings], classes: Classes, sigma: float
) -> list[Model]:
    """`data` is scaled already."""
    settings, labels = variants[0], classes.labels
    needed = ENTRY_BYTES * data.n_entries * n_in_use(data) / data.n_rows
    if needed > ROWS_SHARE * data.budget:
        raise PylinearError(
            f"as landmarks, the rows need {memory.describe(needed / ROWS_SHARE)} of "
            f"memory, and {memory.describe(data.budget)} is free; use more --cells"
        )
    memory.keep_freed_blocks()
    X, examples = rows_of(sample(data, data.n_rows, settings.seed))
    points, y, weights = Points.of(X, sigma), examples.y, examples.row_weights
    order = labels.argsort()
    owners = (
        order[np.searchsorted(labels, y, sorter=order)] if len(labels) else np.zeros(len(y), int)
    )
    is_paired = settings.one_vs_one and len(labels) > 1
    room = min(CACHE_SHARE * data.budget, MAX_CACHE_BYTES)

    def solve(cache: KernelCache, rows: Array, aims: Array, weights: Array) -> _Solved:
        solver = KernelSolver(cache, aims, weights)
        with np.errstate(all="ignore"):
            expansions = progress.in_turn(solver.solve, variants)
        duals = np.column_stack([expansion.duals for expansion in expansions])
        kept = np.flatnonzero(duals.any(axis=1))
        return _Solved(rows[kept], duals[kept], [e._replace(duals=kept[:0]) for e in expansions])

    def solve_pair(pair: tuple[int, int]) -> _Solved:
        rows = np.concatenate([members[pair[0]], members[pair[1]]])
        cache = _cache_of(points[rows], room / min(parallel.thread_count(), len(labels) - 1))
        aims = np.where(owners[rows] == pair[0], 1.0, -1.0)
        return solve(cache, rows, aims, (weights[rows] * classes.weights[owners[rows]]))

    def solve_class(first: int) -> _Solved:
        is_member = owners == first
        factors = np.where(is_member, classes.weights[first], weight_of_rest(classes.weights))
        return solve(shared, np.arange(len(y)), np.where(is_member, 1.0, -1.0), weights * factors)

    if is_paired:
        members = [np.flatnonzero(owners == owner) for owner in range(len(labels))]
        solved = progress.each(solve_pair, pairs(len(labels)))
    elif len(labels):
        shared = _cache_of(points, room)
        solved = progress.in_turn(solve_class, range(settings.n_targets(len(labels))))
    else:
        solved = [solve(_cache_of(points, room), np.arange(len(y)), y, weights)]

    is_kept = np.zeros(len(y), bool)
    is_kept[np.concatenate([target.rows for target in solved])] = True
    kept = np.flatnonzero(is_kept)
    kept = kept[owners[kept].argsort(kind="stable")]
    by_class = Owners(owners[kept], len(labels)) if is_paired else None
    mapping = Landmarks(sigma, settings.seed, X.take(kept).compressed(), by_class)
    tables = _weights(solved, kept, len(y), by_class)
    return [
        _model(blank_model(data, variant, labels), variant, [t.expansions[v] for t in solved])
        ._replace(weights=tables[v], mapping=mapping)
        for v, variant in enumerate(variants)
    ]  # fmt: skip


def _cache_of(points: Points, room: float) -> KernelCache:
    return KernelCache(lambda rows, out: points[rows].kernel(points, out), len(points), room)


def _weights(solved: list[_Solved], kept: Array, n_rows: int, owners: Owners | None) -> Array:
    """(variants, landmarks, columns), in the layout of `Landmarks`."""
    places = np.empty(n_rows, np.int64)
    places[kept] = np.arange(len(kept))
    width = owners.n_classes - 1 if owners else len(solved)
    tables = np.zeros((solved[0].duals.shape[1], len(kept), width))
    if owners is None:
        for column, target in enumerate(solved):
            tables[:, places[target.rows], column] = target.duals.T
        return tables
    for (first, second), target in zip(pairs(owners.n_classes), solved, strict=True):
        rows = places[target.rows]
        tables[:, rows, np.where(owners.classes[rows] == first, second - 1, first)] = target.duals.T
    return tables


def _model(blank: Model, settings: Settings, expansions: list[Expansion]) -> Model:
    records = [
        {"objective": value, "duality_gap": gap, "iterations": rounds, "converged": converged}
        for _, _, value, gap, rounds, converged in expansions
    ]
    outcome = total_outcome(records)
    if not np.isfinite(outcome["objective"] + outcome["duality_gap"]):
        raise PylinearError(OVERFLOW)
    if not outcome["converged"]:
        warn_of_no_convergence(settings)
    intercepts = np.array([expansion.intercept for expansion in expansions])
    bias_weights = intercepts / settings.bias if settings.bias > 0 else blank.bias_weights
    return blank._replace(bias_weights=bias_weights, training=blank.training | outcome)

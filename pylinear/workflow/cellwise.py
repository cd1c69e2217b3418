"""A model for each cell. One pass over the rows collects as many cells as there is room for."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from pylinear import parallel, progress
from pylinear.arrays import Array
from pylinear.backends import Partitioned
from pylinear.features.distances import automatic_sigma
from pylinear.features.landmarks import Landmarks, Owners
from pylinear.features.mapping import Mapping
from pylinear.features.nystroem import Nystroem
from pylinear.features.scaling import Scaling
from pylinear.matrix import ENTRY_BYTES, Sparse, Stored
from pylinear.matrix.stack import stacked
from pylinear.model import Model
from pylinear.objectives.shards import Examples
from pylinear.reductions.cells import Cells, Partition, groups, k_means
from pylinear.settings import Settings
from pylinear.workflow.assembly import blank_model, total_outcome
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.preparation import fit_mapping, scaled
from pylinear.workflow.sampling import Part, holding, joined, sample_rows, taken
from pylinear.workflow.undivided import Shared, fit_undivided

# The centres are fitted to this many rows for each, and at least to this many in all.
ROWS_PER_CENTRE, LEAST_SAMPLE = 64, 4000
SIGMA_CELLS, SIGMA_ROWS = 24, 64  # σ comes from this many cells, and this many rows of each
BATCH_SHARE = 0.1  # of the budget, for the rows that one pass collects; they are held twice
CELLS_SHARE = 0.4  # and for the cells that are being solved
MAX_BATCH_BYTES = 1 << 28
EXAMPLE_BYTES = 32


def fit_cells(data: Dataset, variants: Sequence[Settings], shared: Shared) -> list[Model]:
    settings = variants[0]
    partition, sigma = divide(data, settings, shared.scaling)
    own = [variant._replace(cells=None, sigma=sigma) for variant in variants]
    if settings.mapping and settings.mapping != "nystroem":
        shared = shared._replace(mapping=fit_mapping(data, own[0]))
    cells, sizes = data.X.keep(_assign, data.examples, partition)
    room = min(BATCH_SHARE * data.budget, MAX_BATCH_BYTES) / _row_bytes(data)
    solved: dict[int, list[Model]] = {}
    for batch in _batches(sizes, room):
        with progress.part(sizes[batch].sum() / sizes.sum()):
            fit = _fit_in_place if sizes[batch[0]] > room else _fit_batch
            solved.update(zip(batch, fit(data, cells, batch, own, shared), strict=True))
    in_use = sorted(solved)
    by_variant = zip(*(solved.pop(cell) for cell in in_use), strict=True)
    blanks = [blank_model(data, variant, shared.classes.labels) for variant in variants]
    return _merged(list(by_variant), blanks, partition.take(np.array(in_use)), own[0], shared)


def divide(
    data: Dataset, settings: Settings, scaling: Scaling | None
) -> tuple[Partition, float | None]:
    """The cells, for rows that are not scaled, and σ if there is a mapping."""
    assert settings.cells
    room = int(BATCH_SHARE * data.budget / _row_bytes(data) / 2)
    size = max(min(max(ROWS_PER_CENTRE * settings.cells, LEAST_SAMPLE), room), 4 * settings.cells)
    rows = sample_rows(scaled(data, scaling and scaling.without_shift()), size, settings.seed)
    partition, sigma = k_means(rows, settings.cells, settings.seed), settings.sigma
    if settings.mapping and sigma is None:
        sigma = _sigma_within(rows, partition, settings.seed)
    if scaling:
        partition = partition._replace(weights=partition.weights * scaling.scale[:, None])
    return partition, sigma


def _sigma_within(rows: Sparse, partition: Partition, seed: int) -> float:
    """The median of some cells' own automatic σ, which for so few rows is their usual distance."""
    random = np.random.default_rng([seed, 4])
    members = [cell for _, cell in groups(partition.nearest(rows))]
    parts = [rows.take(random.permutation(cell)[:SIGMA_ROWS]) for cell in members[:SIGMA_CELLS]]
    varied = [part for part in parts if np.ptp(part.dot(random.random((part.shape[1], 1))))]
    if not varied:  # σ then matters only to new rows
        return automatic_sigma(rows.row_range(0, min(rows.shape[0], SIGMA_CELLS * SIGMA_ROWS)))
    return sorted(map(automatic_sigma, varied))[len(varied) // 2]


def _row_bytes(data: Dataset) -> float:
    return ENTRY_BYTES * data.n_entries / data.n_rows + EXAMPLE_BYTES


def _assign(X: Stored, examples: Examples, partition: Partition) -> tuple[Array, Array]:
    """Each row's cell, or −1 if it has no weight, and the cells' sizes."""
    cells = np.where(examples.row_weights > 0, partition.nearest(X), -1)
    return cells, np.bincount(cells + 1, minlength=len(partition.offsets) + 1)[1:]


def _batches(sizes: Array, room: float) -> Iterator[list[int]]:
    """Cells by falling size, so that threads end together; at most `room` rows, or one cell."""
    batch: list[int] = []
    total = 0
    for cell in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
        if batch and total + sizes[cell] > room:
            yield batch
            batch, total = [], 0
        batch.append(cell)
        total += sizes[cell]
    yield batch


def _fit_batch(
    data: Dataset,
    cells: Partitioned[Array],
    batch: list[int],
    variants: list[Settings],
    shared: Shared,
) -> list[list[Model]]:
    parts, owners = data.X.sum(_collect, data.examples, cells, batch)
    rows, members = joined(parts), dict(groups(np.concatenate(owners)))
    del parts
    items = [taken(rows, members[cell]) for cell in batch]
    budget = CELLS_SHARE * data.budget / min(parallel.thread_count(), len(batch))
    del rows
    # The data set's own rows stay out of a task, which may be sent to a worker.
    empty = data._replace(X=None, examples=None, budget=budget)  # type: ignore[arg-type]
    return data.X.each(partial(_fit_cell, empty, variants, shared), items)


def _fit_cell(empty: Dataset, variants: list[Settings], shared: Shared, part: Part) -> list[Model]:
    return _unwhitened(fit_undivided(holding(empty, part), variants, shared))


def _fit_in_place(
    data: Dataset,
    cells: Partitioned[Array],
    batch: list[int],
    variants: list[Settings],
    shared: Shared,
) -> list[list[Model]]:
    """A cell that is too large to collect: the other rows get a weight of 0."""
    own = data._replace(examples=data.examples.derive(_only, cells, batch[0]))
    return [_unwhitened(fit_undivided(own, variants, shared))]


def _collect(
    X: Stored, examples: Examples, cells: Array, batch: list[int]
) -> tuple[list[Part], list[Array]]:
    rows = np.flatnonzero(np.isin(cells, batch))
    part = (X, examples) if len(rows) == len(cells) else taken((X, examples), rows)
    return [part], [cells[rows]]


def _only(examples: Examples, cells: Array, cell: int) -> Examples:
    return examples._replace(weights=examples.row_weights * (cells == cell))


def _unwhitened(models: list[Model]) -> list[Model]:
    """A whitening matrix for each cell would dwarf the rest of the model."""
    mapping = models[0].mapping
    if not isinstance(mapping, Nystroem):
        return models
    plain = Landmarks(mapping.sigma, mapping.seed, mapping.landmarks)
    return [m._replace(mapping=plain, weights=mapping.unwhitened(m.weights)) for m in models]


def _merged(
    by_variant: list[Sequence[Model]],
    blanks: list[Model],
    partition: Partition,
    settings: Settings,
    shared: Shared,
) -> list[Model]:
    mapping = shared.mapping
    if settings.mapping == "nystroem":
        mapping = _all_landmarks(by_variant[0], settings)
    starts = np.cumsum([0, *(len(model.weights) for model in by_variant[0])])
    merged = []
    for models, blank in zip(by_variant, blanks, strict=True):
        tables = [model.weights for model in models if len(model.weights)] or [blank.weights]
        merged.append(
            blank._replace(
                weights=np.concatenate(tables),
                cells=Cells(partition, starts, np.array([model.intercepts for model in models])),
                mapping=mapping,
                scaling=shared.scaling if mapping else None,
                folded_scale=shared.scaling.scale if shared.scaling and not mapping else None,
                training=blank.training | total_outcome([model.training for model in models]),
            )
        )
    return merged


def _all_landmarks(models: Sequence[Model], settings: Settings) -> Mapping:
    parts = [m.mapping for m in models if isinstance(m.mapping, Landmarks) and len(m.weights)]
    width = len(models[0].feature_ids)
    none = Sparse(np.zeros(0), np.zeros(0, np.int32), np.zeros(1, np.int64), width)
    rows = stacked([none, *(part.landmarks for part in parts)])
    owned = [part.owners for part in parts if part.owners]
    owners = Owners(np.concatenate([o.classes for o in owned]), owned[0][1]) if owned else None
    assert isinstance(rows, Sparse)
    return Landmarks(settings.sigma or math.nan, settings.seed, rows, owners)

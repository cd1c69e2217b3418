"""Models of any structure, and their scores on held-out rows.

`variants` are settings that differ only in C, p or ν. Their models share the scaling, the cells and
the mapping, and each solve starts from the last.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from pylinear import memory
from pylinear.arrays import Array
from pylinear.backends import Partitioned
from pylinear.errors import PylinearError
from pylinear.matrix import Stored
from pylinear.model import Model
from pylinear.objectives.shards import Examples
from pylinear.settings import Settings
from pylinear.workflow.assembly import side_by_side
from pylinear.workflow.classes import Classes, find_classes
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.metrics import Detail, Tally, tally
from pylinear.workflow.preparation import fit_scaling
from pylinear.workflow.undivided import Shared, fit_undivided
lazy from pylinear.workflow.cellwise import fit_cells

SCORE_CELLS = 1 << 22  # of held-out rows times targets, at a time
TARGET_BYTES = 2000  # what a solved pair or cell takes besides its weights, until all are joined


def fit(data: Dataset, variants: Sequence[Settings], classes: Classes | None = None) -> list[Model]:
    """`classes` fixes the models' labels, even if the rows lack some."""
    classes = classes or find_classes(data, variants[0])
    return fit_with(data, variants, Shared(classes, fit_scaling(data, variants[0])))


def fit_with(data: Dataset, variants: Sequence[Settings], shared: Shared) -> list[Model]:
    settings = variants[0]
    require_room_for_parts(data, settings, len(shared.classes.labels))
    return (fit_cells if settings.cells else fit_undivided)(data, variants, shared)


def bytes_for_parts(data: Dataset, settings: Settings, n_classes: int) -> float:
    """The weights of all pairs and cells, which are held twice as they are joined."""
    n_cells, n_inputs = min(settings.cells or 1, data.n_rows), len(data.feature_ids)
    n_targets, rows = settings.n_targets(n_classes), n_cells * n_inputs
    if settings.mapping == "nystroem":
        rows = min(n_cells * settings.n_components(n_inputs), data.n_rows)
    elif settings.mapping:
        rows = n_cells * 2 * settings.n_components(n_inputs)
    width = min(n_targets, n_classes or 1) if settings.has_exact_kernel else n_targets
    parts = n_cells + n_targets * settings.has_pairs(n_classes)
    return 16 * (rows * width + n_cells * (n_targets + 2 * n_inputs)) + TARGET_BYTES * parts


def require_room_for_parts(data: Dataset, settings: Settings, n_classes: int) -> None:
    parts = [f"{settings.cells} cells"] if settings.cells else []
    if settings.has_pairs(n_classes):
        parts.insert(0, f"{settings.n_targets(n_classes)} pairs of classes")
    if parts and (needed := bytes_for_parts(data, settings, n_classes)) > data.budget:
        remedy = "use fewer --cells" if settings.cells else "leave out --one-vs-one"
        raise PylinearError(
            f"the weights of {' in '.join(parts)} need {memory.describe(needed)} of memory, and "
            f"{memory.describe(data.budget)} is free; {remedy}"
        )


def tally_held_out(
    data: Dataset, held_out: Partitioned[Examples], models: Sequence[Model], details: Detail
) -> list[Tally]:
    """One for each of the models that `fit` returned, on the rows that `held_out` gives weight."""
    return list(data.X.sum(_tallies, held_out, models, details))


def scores_in_blocks(
    X: Stored, rows: Array, models: Sequence[Model]
) -> Iterator[tuple[Array, list[Array]]]:
    """Some of `rows` at a time, with each model's scores for them."""
    joint = side_by_side(models)
    size = SCORE_CELLS // max(len(joint.offsets), X.n_entries // max(X.shape[0], 1)) + 1
    for start in range(0, len(rows), size):
        with np.errstate(over="ignore", invalid="ignore"):
            scores = joint.scores(X.take(block := rows[start : start + size]))
        yield block, np.hsplit(scores, len(models))


def _tallies(
    X: Stored, held_out: Examples, models: Sequence[Model], details: Detail
) -> tuple[Tally, ...]:
    totals = [Tally()] * len(models)
    for rows, scores in scores_in_blocks(X, np.flatnonzero(held_out.row_weights), models):
        for number, model in enumerate(models):
            totals[number] += tally(model.rule, held_out.y[rows], scores[number], details)
    return tuple(totals)

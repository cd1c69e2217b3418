"""The classes of a data set: their order and their weights."""

from typing import NamedTuple

import numpy as np

from pylinear import memory, parallel
from pylinear.arrays import Array
from pylinear.errors import PylinearError, warn
from pylinear.objectives.shards import EMPTY_FOLD, Examples
from pylinear.problems import Task
from pylinear.settings import Settings
from pylinear.workflow.dataset import Dataset

MAX_CLASSES = 50_000
CENSUS_ROWS = 1 << 16  # at a time, or counting short rows would take more memory than solving


class Classes(NamedTuple):
    labels: Array  # int64; by first appearance, except that 1 precedes −1 if they are the only two
    weights: Array  # what multiplies C


def find_classes(data: Dataset, settings: Settings) -> Classes:
    """The classes among rows of positive weight; there are none unless the task is to classify."""
    if settings.problem.task is not Task.CLASSIFICATION:
        return Classes(np.zeros(0, np.int64), np.zeros(0))
    shares = map(np.concatenate, zip(*data.examples.sum(_census), strict=True))
    labels, firsts, sizes = _tabulate(*shares)
    if not len(labels):
        raise PylinearError(EMPTY_FOLD)
    if len(labels) > MAX_CLASSES:
        raise PylinearError(
            f"there are {len(labels)} classes, whose scores would need "
            f"{memory.describe(8 * len(labels) * data.n_rows)} of memory; the limit is "
            f"{MAX_CLASSES} classes. If the labels are quantities, use -s 11"
        )
    order = [1, 0] if labels.tolist() == [-1, 1] else firsts.argsort()
    labels, sizes = labels[order].astype(np.int64), sizes[order]
    if len(labels) == 1:
        whole = "a fold's training data" if data.examples.sum(_is_fold) else "training data"
        warn(
            f"{whole} has only one class, so its model always predicts {data.label_name(labels[0])}"
        )
    weights = sizes.mean() / sizes if settings.balanced else np.ones(len(labels))
    for label, weight in settings.class_weights:
        if label not in labels:
            warn(f"class label {data.label_name(label)} specified in weight is not found")
        weights[labels == label] *= weight
    return Classes(labels, weights)


def present_among(data: Dataset, classes: Classes) -> Classes:
    """Those of `classes` that rows of positive weight have."""
    if not len(classes.labels):
        return classes
    found = np.concatenate([labels for labels, _, _ in data.examples.sum(_census)])
    is_present = np.isin(classes.labels, found)
    if not is_present.any():
        raise PylinearError(EMPTY_FOLD)
    return Classes(classes.labels[is_present], classes.weights[is_present])


def _is_fold(examples: Examples) -> bool:
    return examples.ranks is not None


def _census(examples: Examples) -> list[tuple[Array, Array, Array]]:
    def count(start: int) -> tuple[Array, Array, Array]:
        part = examples.row_range(start, start + CENSUS_ROWS)
        rows = np.flatnonzero(weights := part.row_weights)
        ranks = part.start + rows if part.ranks is None else part.ranks[rows]
        return _tabulate(part.y[rows], ranks, weights[rows])

    return parallel.each(count, range(0, len(examples.y) or 1, CENSUS_ROWS))


def _tabulate(y: Array, ranks: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Each distinct label, ascending, with its least rank and its total weight."""
    ordered = np.sort(y)
    labels = ordered[np.diff(ordered, prepend=-np.inf) > 0]
    classes = np.searchsorted(labels, y)
    firsts = np.full(len(labels), np.iinfo(np.int64).max)
    np.minimum.at(firsts, classes, ranks.astype(np.int64, copy=False))
    return labels, firsts, np.bincount(classes, weights, len(labels))

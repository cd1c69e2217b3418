"""Dividing rows into folds. A fold is a set of row weights, so folds can share the features."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pylinear import progress
from pylinear._loops.folds import shuffle
from pylinear.arrays import Array
from pylinear.backends import Partitioned
from pylinear.errors import PylinearError, warn
from pylinear.matrix import Matrix
from pylinear.objectives.shards import Examples
from pylinear.workflow.dataset import Dataset
lazy from pylinear.workflow.gaps import refilled

COPIED_ENTRIES = 1 << 19  # of held-out rows, at a time


class Folds(NamedTuple):
    """Fold f holds out the rows whose ranks run from `bounds[f]` up to `bounds[f + 1]`."""

    data: Dataset  # with ranks
    bounds: list[int]

    @property
    def n_folds(self) -> int:
        return len(self.bounds) - 1

    def split(self, fold: int) -> tuple[Dataset, Partitioned[Examples]]:
        """The rows to train on, and the same examples with a weight of 1 if held out, else 0."""
        span, examples = self.bounds[fold : fold + 2], self.data.examples
        training = self.data._replace(examples=examples.derive(_without, *span))
        return refilled(training) if training.has_gaps else training, examples.derive(_only, *span)

    def each[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Side by side, unless shards take turns in memory: those fill threads and budget."""
        return (progress.in_turn if self.data.X.whole is None else progress.each)(function, items)


def plain_folds(data: Dataset, n_folds: int) -> Folds:
    """LIBLINEAR's, which depend only on the numbers of rows and folds."""
    n_folds = _at_most_one_per_row(n_folds, data.n_rows)
    order = np.arange(data.n_rows, dtype=np.int64)
    shuffle(order)
    return _folds(data, order, [fold * data.n_rows // n_folds for fold in range(n_folds + 1)])


def stratified_folds(data: Dataset, n_folds: int, seed: int) -> Folds:
    """Each class is shuffled and dealt out in turn. Rows of weight 0 are in no fold."""
    y = np.concatenate(data.examples.sum(_labels_in_use))
    rows = np.random.default_rng([seed, 2]).permutation(np.flatnonzero(~np.isnan(y)))
    rows = rows[y[rows].argsort(kind="stable")]
    n_folds = _at_most_one_per_row(n_folds, len(rows))
    hands = [rows[fold::n_folds] for fold in range(n_folds)]
    order = np.concatenate([*hands, np.flatnonzero(np.isnan(y))])
    return _folds(data, order, np.cumsum([0, *map(len, hands)]).tolist())


def held_out_scores(X: Matrix, held_out: Examples, W: Array) -> tuple[Array, Array]:
    """The labels and scores of a shard's held-out rows."""
    rows = np.flatnonzero(held_out.row_weights)
    n_parts = X.n_entries * len(rows) // (COPIED_ENTRIES * X.shape[0] + 1) + 1
    scores = [X.take(part).dot(W).T for part in np.array_split(rows, n_parts)]
    return held_out.y[rows], np.hstack(scores).T


def _at_most_one_per_row(n_folds: int, n_rows: int) -> int:
    if n_rows < 2:
        raise PylinearError("cross validation needs at least 2 rows")
    if n_folds > n_rows:
        warn(
            "# folds > # data. Will use # folds = # data instead "
            "(i.e., leave-one-out cross validation)"
        )
    return min(n_folds, n_rows)


def _folds(data: Dataset, order: Array, bounds: list[int]) -> Folds:
    ranks = np.empty(len(order), np.min_scalar_type(len(order)))
    ranks[order] = np.arange(len(order), dtype=ranks.dtype)
    return Folds(data._replace(examples=data.examples.derive(_with_ranks, ranks)), bounds)


def _labels_in_use(examples: Examples) -> list[Array]:
    return [np.where(examples.row_weights > 0, examples.y, np.nan)]


def _with_ranks(examples: Examples, ranks: Array) -> Examples:
    return examples._replace(ranks=ranks[examples.span])


def _only(examples: Examples, first: int, stop: int) -> Examples:
    assert examples.ranks is not None
    inside = (first <= examples.ranks) & (examples.ranks < stop)
    return examples._replace(weights=inside & (examples.row_weights > 0))


def _without(examples: Examples, first: int, stop: int) -> Examples:
    held_out = _only(examples, first, stop).row_weights
    return examples._replace(weights=examples.row_weights * ~held_out)

"""Some of a data set's rows in this process's memory. Rows of weight 0 are never among them."""

from collections.abc import Sequence

import numpy as np

from pylinear.arrays import Array
from pylinear.backends import Local
from pylinear.matrix import Sparse, Stored
from pylinear.matrix.stack import stacked
from pylinear.objectives.shards import Examples
from pylinear.workflow.dataset import Dataset

type Part = tuple[Stored, Examples]


def n_in_use(data: Dataset) -> int:
    return sum(count for _, count in data.examples.sum(_count_in_use))


def sample(data: Dataset, size: int, seed: int) -> Dataset:
    """At most `size` rows, drawn without replacement and the same however they are sharded."""
    if data.X.whole is not None and n_in_use(data) == data.n_rows <= size:
        return data
    return holding(data, joined(data.X.sum(_take, data.examples, _picks(data, size, seed))))


def sample_rows(data: Dataset, size: int, seed: int) -> Sparse:
    return rows_of(sample(data, size, seed))[0].compressed()


def sample_labels(data: Dataset, size: int, seed: int) -> Array:
    return np.concatenate(data.examples.sum(_take_labels, _picks(data, size, seed)))


def rows_of(data: Dataset) -> Part:
    X, examples = data.X.whole, data.examples.whole
    assert X is not None and examples is not None
    return X, examples


def holding(data: Dataset, part: Part) -> Dataset:
    """Other rows in the same columns."""
    X, examples = part
    return data._replace(
        X=Local.of(X), examples=Local.of(examples), n_rows=X.shape[0], n_entries=X.n_entries
    )


def taken(part: Part, rows: Array) -> Part:
    return part[0].take(rows), taken_examples(part[1], rows)


def taken_examples(examples: Examples, rows: Array) -> Examples:
    weights, ranks = (None if a is None else a[rows] for a in (examples.weights, examples.ranks))
    return Examples(examples.y[rows], weights, 0, ranks)


def joined(parts: Sequence[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    y = np.concatenate([examples.y for _, examples in parts])
    weights = np.concatenate([examples.row_weights for _, examples in parts])
    return stacked([X for X, _ in parts]), Examples(y, weights)


def _picks(data: Dataset, size: int, seed: int) -> dict[int, Array]:
    """By each shard's first row: places among its rows that are in use."""
    counts = data.examples.sum(_count_in_use)
    bounds = np.cumsum([0, *(count for _, count in counts)])
    chosen = np.arange(bounds[-1] if bounds[-1] <= size else 0)
    if bounds[-1] > size:
        chosen = np.sort(np.random.default_rng([seed, 1]).choice(bounds[-1], size, replace=False))
    parts = np.split(chosen, np.searchsorted(chosen, bounds[1:-1]))
    # A shard without rows has the same first row as the next, which then replaces it here.
    return {start: part - low for (start, _), part, low in zip(counts, parts, bounds, strict=False)}


def _count_in_use(examples: Examples) -> list[tuple[int, int]]:
    weights = examples.weights
    return [
        (examples.start, len(examples.y) if weights is None else int(np.count_nonzero(weights)))
    ]


def _picked(examples: Examples, picks: dict[int, Array]) -> Array:
    rows = np.flatnonzero(examples.row_weights)
    return rows[picks[examples.start]] if len(rows) else rows


def _take(X: Stored, examples: Examples, picks: dict[int, Array]) -> list[Part]:
    return [taken((X, examples), _picked(examples, picks))]


def _take_labels(examples: Examples, picks: dict[int, Array]) -> list[Array]:
    return [examples.y[_picked(examples, picks)]]

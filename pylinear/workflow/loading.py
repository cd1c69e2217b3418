"""Reading a training file into memory, into a cache on disk, or onto the workers of a cluster.

Each process reads its part of the file once. The parts then agree on one set of columns.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.backends import Local
from pylinear.backends.base import OneEach
from pylinear.errors import PylinearError
from pylinear.formats.libsvm import NO_ROWS, Labels, Table, read_tables
from pylinear.matrix import ENTRY_BYTES, Sparse, Stored
from pylinear.model import NO_INDICES
from pylinear.objectives.shards import Examples
from pylinear.problems import Task
from pylinear.settings import Settings
from pylinear.workflow.budget import (
    STORE_SHARE,
    WHOLE_SHARE,
    block_bytes,
    budget_of,
    longest_line,
    require_room_for_features,
)
from pylinear.workflow.dataset import Dataset
lazy from pylinear.backends.cluster import Cluster
lazy from pylinear.backends.store import Shelf, Store

READING_BYTES = 15  # the reader's peak, for each entry
LABELS = {
    Task.CLASSIFICATION: Labels.WHOLE,
    Task.REGRESSION: Labels.REAL,
    Task.ONE_CLASS: Labels.OPTIONAL,
}


class Extent(NamedTuple):
    """What some rows amount to; the extents of consecutive parts add up."""

    n_rows: int
    n_entries: int
    feature_ids: Array
    index_range: tuple[int, int]

    def __add__(self, other: Extent) -> Extent:  # type: ignore[override]
        ends = [end for e in (self, other) if e.index_range != NO_INDICES for end in e.index_range]
        ids = np.concatenate([self.feature_ids, other.feature_ids])
        ids.sort(kind="stable")  # which merges two runs in one pass
        return Extent(
            self.n_rows + other.n_rows,
            self.n_entries + other.n_entries,
            ids[np.diff(ids, prepend=-1) > 0],
            (min(ends), max(ends)) if ends else NO_INDICES,
        )


def load(path: str, settings: Settings) -> Dataset:
    budget = budget_of(settings)
    tables, extent = read_part(path, None, settings, budget)
    return Dataset(_aligned(tables, extent.feature_ids), _examples(tables, 0), *extent, budget)


def load_in_pieces(tables: Iterator[Table], budget: float) -> Dataset:
    """Rows that are known not to fit in the budget."""
    most = block_bytes(budget, parallel.thread_count()) / ENTRY_BYTES
    slices = (part for table in tables for part in _slices([table], most))
    pieces, extent = _cached(slices, budget)
    return Dataset(_aligned(pieces, extent.feature_ids), _examples(pieces, 0), *extent, budget)


def load_onto(cluster: Cluster, path: str, settings: Settings) -> Dataset:
    """Each worker reads the rows that start in its own range of bytes."""
    budget = settings.memory or cluster.free_memory()
    parts, extents = cluster.read(path, read_part, settings, budget)
    extent: Extent = sum(extents[1:], extents[0])
    if not extent.n_rows:
        raise PylinearError(NO_ROWS.format(path))
    starts = np.cumsum([0, *(part.n_rows for part in extents[:-1])]).tolist()
    examples = parts.regroup(_examples, OneEach(starts))
    return Dataset(parts.regroup(_aligned, extent.feature_ids), examples, *extent, budget)


def read_part(
    path: str, span: tuple[int, int] | None, settings: Settings, budget: float
) -> tuple[Local[Table], Extent]:
    labels = LABELS[settings.problem.task]
    most = block_bytes(budget, parallel.thread_count()) / ENTRY_BYTES
    whole = WHOLE_SHARE * budget / READING_BYTES
    tables = read_tables(
        path, labels, most, span, first_entries=whole, max_line_bytes=longest_line(budget)
    )
    if labels is Labels.OPTIONAL:
        tables = map(_labelled, tables)
    head = list(islice(tables, 2))
    if len(head) < 2:
        table = head[0] if head else _no_rows()
        if settings.memory:  # otherwise it is worth a try, as most methods need far less
            row_bytes = ENTRY_BYTES * table.X.n_entries
            require_room_for_features(len(table.feature_ids), budget, row_bytes)
        return Local.of(table), _extent(table)
    return _cached(chain(_slices(head, most), tables), budget)


def _cached(tables: Iterator[Table], budget: float) -> tuple[Local[Table], Extent]:
    store = Store(STORE_SHARE * budget)
    shelf, pieces, extent = store.shelf(), [], _extent(_no_rows())
    for table in tables:
        pieces.append(shelf.write(table))
        extent += _extent(table)
        require_room_for_features(len(extent.feature_ids), budget, STORE_SHARE * budget)
    return Local(pieces, store), extent


def _labelled(table: Table) -> Table:
    """One-class training needs no labels. For validation, a row without one is an inlier."""
    y = np.ones(table.X.shape[0]) if table.y is None else np.nan_to_num(table.y, nan=1)
    return table._replace(y=y)


def _no_rows() -> Table:
    X = Sparse(np.zeros(0), np.zeros(0, np.int32), np.zeros(1, np.int64), 0)
    return Table(X, np.zeros(0), np.zeros(0, np.int64), NO_INDICES)


def _extent(table: Table) -> Extent:
    return Extent(table.X.shape[0], table.X.n_entries, table.feature_ids, table.index_range)


def _slices(tables: list[Table], most: float) -> Iterator[Table]:
    """Empties `tables`, so that each is freed once its slices have been used."""
    while tables:
        X, y, *columns = tables.pop(0)
        assert y is not None
        size = max(int(most * len(y) / (X.n_entries + len(y))), 1)
        for start in range(0, len(y), size):
            stop = min(start + size, len(y))
            yield Table(X.row_range(start, stop), y[start:stop], *columns)  # type: ignore[arg-type]


def _examples(tables: Local[Table], start: int) -> Local[Examples]:
    starts = start + np.cumsum([0, *tables.sum(lambda table: [table.X.shape[0]])])
    if tables.whole:
        return Local.of(_examples_of(tables.pieces[0], start))
    pieces = zip(tables.pieces, starts.tolist(), strict=False)
    return Local([partial(_examples_of, *piece) for piece in pieces], tables.store)


def _examples_of(fetch: Callable[[], Table], start: int) -> Examples:
    y = fetch().y
    assert y is not None
    return Examples(y, start=start)


def _aligned(tables: Local[Table], feature_ids: Array) -> Local[Stored]:
    if not tables.store:
        return Local.of(_in_columns(tables.pieces[0](), feature_ids))
    align = partial(_aligned_on_disk, feature_ids, tables.store.shelf())
    return Local(list(parallel.stream(align, tables.pieces, ahead=1)), tables.store)


def _in_columns(table: Table, feature_ids: Array) -> Stored:
    X = table.X
    if len(table.feature_ids) == len(feature_ids):
        return X
    rows = X if isinstance(X, Sparse) else X.compressed()
    columns = np.searchsorted(feature_ids, table.feature_ids).astype(np.int32)
    return Sparse(rows.values, columns[rows.indices], rows.starts, len(feature_ids))


def _aligned_on_disk(
    feature_ids: Array, shelf: Shelf, fetch: Callable[[], Table]
) -> Callable[[], Any]:
    """Writes again only what alignment changed."""
    table = fetch()
    X, width = _in_columns(table, feature_ids), len(feature_ids)
    if X is table.X:
        return lambda: fetch().X
    if X.values is not table.X.values or not isinstance(X, Sparse):
        return shelf.write(X)
    rest = shelf.write((X.indices, X.starts))
    return lambda: Sparse(fetch().X.values, *rest(), width)

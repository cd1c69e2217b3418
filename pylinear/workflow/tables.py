"""A table as training rows, and the settings that suit one."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import call
from typing import Any

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.backends.store import Store
from pylinear.errors import PylinearError
from pylinear.features.encoding import Encoding
from pylinear.formats.libsvm import Table
from pylinear.matrix import ENTRY_BYTES, Dense, Sparse, Stored
from pylinear.settings import Settings
from pylinear.tables.cells import key_of
from pylinear.tables.fitting import TrainingTable
from pylinear.tables.roles import Roles
from pylinear.tables.source import Source, listed
from pylinear.workflow.budget import STORE_SHARE, WHOLE_SHARE, budget_of, require_room_for_features
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.loading import load_in_pieces


def load_table(source: Source, roles: Roles, settings: Settings, weights: Array | None) -> Dataset:
    budget = budget_of(settings)
    shelf = Store(STORE_SHARE * budget).shelf()
    table = TrainingTable(source, roles, settings.problem.task, weights, shelf.put)
    width = table.encoding.n_features
    require_room_for_features(width, budget)
    columns = np.arange(1, width + 1), (1, width)
    if ENTRY_BYTES * (table.n_entries + table.n_rows) <= WHOLE_SHARE * budget:
        data = Dataset.of(Table(*_whole(table), *columns), budget)
    else:
        data = load_in_pieces((Table(*rows, *columns) for rows in table.blocks()), budget)
    data = data._replace(encoding=table.encoding)
    return data if table.weights is None else data.weighted(table.weights)


def with_class_weights(
    settings: Settings, named: Sequence[tuple[Any, float]], encoding: Encoding
) -> Settings:
    """`named` and the weights already in `settings` both give labels as the table spells them."""
    codes = {key_of(name): code for code, name in enumerate(encoding.classes)}
    weights = []
    for label, weight in [*settings.class_weights, *named]:
        key = key_of(str(label))
        if key not in codes if codes else not key.removeprefix("-").isdecimal():
            known = listed(encoding.classes) or "whole numbers"
            raise PylinearError(f"a class weight names {label!r}, but the labels are {known}")
        weights.append((codes[key] if codes else int(key), weight))
    return settings._replace(class_weights=tuple(weights))


def _whole(table: TrainingTable) -> tuple[Stored, Array]:
    n_rows, width = table.n_rows, table.encoding.n_features
    y, values = np.empty(n_rows), np.empty(table.n_entries)
    is_dense = table.encoding.is_dense
    indices = np.empty(0 if is_dense else len(values), np.uint16 if width <= 1 << 16 else np.int32)
    starts = np.zeros(0 if is_dense else n_rows + 1, np.int64)

    def copy(X: Stored, labels: Array, row: int, entry: int) -> None:
        rows, entries = slice(row, row + len(labels)), slice(entry, entry + X.n_entries)
        y[rows], values[entries] = labels, X.values.reshape(-1)
        if isinstance(X, Sparse):
            indices[entries], starts[1:][rows] = X.indices, entry + X.starts[1:]

    def copies() -> Iterator[Callable[[], None]]:
        row = entry = 0
        for X, labels in table.blocks():
            yield partial(copy, X, labels, row, entry)
            row, entry = row + len(labels), entry + X.n_entries

    for _ in parallel.stream(call, copies(), ahead=1):  # mostly page faults, which threads share
        pass
    X = Dense(values.reshape(n_rows, width)) if is_dense else Sparse(values, indices, starts, width)
    return X, y

"""Fitting a job into its memory budget, or refusing it."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from pylinear import memory, parallel
from pylinear.backends import Local
from pylinear.errors import PylinearError
from pylinear.matrix import ENTRY_BYTES
from pylinear.settings import ALL_ROWS, Settings
from pylinear.solvers.plan import MAX_WHOLE_ROWS, ROW_STATE_BYTES, WEIGHT_STATE_BYTES
from pylinear.workflow.classes import find_classes
from pylinear.workflow.dataset import Dataset
lazy from pylinear.backends.store import Store

ROW_BYTES = 96  # a row's label and offset, and a solver's state for one target
# Shares of the budget: rows that stay in one piece, pieces held in memory when they take turns,
# the pieces that are being worked on, and a solver's own arrays.
WHOLE_SHARE, STORE_SHARE, WORKING_SHARE, SOLVER_SHARE = 0.6, 0.25, 0.25, 0.35
MAX_BLOCK_BYTES = 1 << 26
MAX_COMPONENTS = 1 << 20
# Besides the budget, a job may use this much: what is left of 100 MB once Python has started.
ALLOWANCE = 64 << 20
LINE_COPIES = 16  # a line's text, read ahead and carried over, its parsed entries, and their table


def budget_of(settings: Settings) -> float:
    return settings.memory or memory.available()


def block_bytes(budget: float, n_threads: int) -> float:
    """Each thread holds a block and about as much again derived from it."""
    return min(WORKING_SHARE * budget / (2 * n_threads), MAX_BLOCK_BYTES)


def longest_line(budget: float) -> int:
    return int((budget + ALLOWANCE) / LINE_COPIES)


def require_room_for_features(n_features: int, budget: float, row_bytes: float = 0) -> None:
    """Rows can stream, but what is kept for each feature cannot. Some rows are held beside it."""
    if (needed := WEIGHT_STATE_BYTES * n_features + row_bytes) > budget + ALLOWANCE:
        raise PylinearError(
            f"{n_features} or more distinct features need over {memory.describe(needed)} of "
            f"memory, and {memory.describe(budget)} is free; raise --memory, or hash to fewer bits"
        )


def require_room_for_weights(n_features: int, n_targets: int, budget: float) -> None:
    needed = 8 * n_features * n_targets
    if needed > budget:
        raise PylinearError(
            f"the weights of {n_targets} classes and {n_features} features need "
            f"{memory.describe(needed)} of memory, and {memory.describe(budget)} is free"
        )


def make_room(data: Dataset, settings: Settings, n_at_once: int = 1) -> Dataset:
    """Shard the rows so that the features of this many fits have room beside them."""
    if not settings.is_one_problem:  # each part makes its own room, within a share of the budget
        return data._replace(budget=data.budget / min(n_at_once, parallel.thread_count()))
    copies = n_at_once if settings.fits_features_to_rows or data.has_gaps else 1
    row_length = stored_length = data.n_entries / data.n_rows
    extra = 8 * row_length * (bool(settings.scale) + (data.has_gaps and n_at_once > 1))
    if settings.mapping:
        row_length = _mapped_length(data, settings)
        extra += (settings.bits or 32) // 8 * row_length
    if settings.problem.l1:  # which also holds the features by columns
        extra += ENTRY_BYTES * row_length
    if settings.problem.couples(3):  # so the solver cannot take a few classes at a time
        extra += ROW_STATE_BYTES * len(find_classes(data, settings).labels) * n_at_once / copies
    row_bytes = ENTRY_BYTES * stored_length + ROW_BYTES
    sizes = (row_bytes, copies * extra, data.budget, parallel.thread_count())
    return data._replace(
        X=data.X.regroup(_split, *sizes), examples=data.examples.regroup(_split, *sizes)
    )


def _mapped_length(data: Dataset, settings: Settings) -> int:
    count = settings.n_components(len(data.feature_ids))
    has_landmarks = settings.mapping == "nystroem"
    length = min(count, data.n_rows) if has_landmarks else 2 * count
    # Landmarks need their kernel matrix, its factor and the inverse; a shard needs some rows.
    least = 32 * length**2 if has_landmarks else 1024 * length
    count = length if count == ALL_ROWS else count
    if count > MAX_COMPONENTS or least > data.budget:
        raise PylinearError(
            f"--components {count} needs {memory.describe(least)} of memory, or "
            f"{memory.describe(4 * length * data.n_rows)} to hold its features, and "
            f"{memory.describe(data.budget)} is free; use fewer, at most {MAX_COMPONENTS}"
        )
    return length


def _split(
    shards: Local[Any], row_bytes: float, extra_bytes: float, budget: float, n_threads: int
) -> Local[Any]:
    """The same rows, in smaller shards if this much more for each would not fit beside them."""
    lengths = shards.sum(lambda piece: [piece.shape[0]])
    store: Store | None = shards.store
    if store is None:
        fits = lengths[0] * (row_bytes + extra_bytes) <= (1 - SOLVER_SHARE) * budget
        if fits and lengths[0] <= MAX_WHOLE_ROWS:
            return shards
        resident = lengths[0] * (row_bytes - ROW_BYTES + 16)
        store = Store((STORE_SHARE + 0.1) * budget - resident)
    most = max(block_bytes(budget, n_threads) / (row_bytes + extra_bytes), 16)
    pieces: list[Callable[[], Any]] = []
    for piece, length in zip(shards.pieces, lengths, strict=True):
        bounds = np.linspace(0, length, max(round(length / most), 1) + 1).astype(int).tolist()
        pieces += [partial(_row_range, piece, *span) for span in pairwise(bounds)]
    return Local(pieces, store)


def _row_range(piece: Callable[[], Any], start: int, stop: int) -> Any:
    return piece().row_range(start, stop)

"""Training rows, in whichever place they fit."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.formats.libsvm import Table
from pylinear.matrix import Stored
from pylinear.objectives.shards import Examples
from pylinear.places import Local, Spread

if TYPE_CHECKING:
    from pylinear.places.store import Store

ENTRY_BYTES = 12  # a value and its index
ROW_BYTES = 96  # a row's label and offset, and a solver's state for one target
# Shares of the budget: rows that stay in one piece, pieces held in memory when they take turns,
# the pieces that are being worked on, and a solver's own arrays.
WHOLE_SHARE, STORE_SHARE, WORKING_SHARE, SOLVER_SHARE = 0.6, 0.25, 0.25, 0.35
MAX_WHOLE_ROWS = 2**31 - 1  # coordinate methods number rows in 32 bits
MAX_BLOCK_BYTES = 1 << 26


class Dataset(NamedTuple):
    X: Spread[Stored]
    examples: Spread[Examples]
    n_rows: int
    n_entries: int
    feature_ids: Array
    index_range: tuple[int, int]
    budget: float  # bytes, for each process that holds shards

    @classmethod
    def of(cls, table: Table, budget: float) -> "Dataset":
        assert table.y is not None
        X, examples = Local.of(table.X), Local.of(Examples(table.y))
        return cls(X, examples, len(table.y), table.X.n_entries, *table[2:], budget)

    def weighted(self, weights: Array) -> "Dataset":
        if len(weights) != self.n_rows:
            raise PylinearError(
                f"there are {len(weights)} row weights for {self.n_rows} rows; give one per row"
            )
        if not weights.any():
            raise PylinearError("every row weight is zero, which leaves nothing to train on")
        return self._replace(examples=self.examples.derive(_with_weights, weights))

    def with_room_for(self, extra_row_bytes: float, n_threads: int) -> "Dataset":
        """The same rows, in smaller shards if this much more per row would not fit beside them."""
        row_bytes = ENTRY_BYTES * self.n_entries / self.n_rows + ROW_BYTES
        sizes = (row_bytes, extra_row_bytes, self.budget, n_threads)
        return self._replace(
            X=self.X.regroup(_split, *sizes), examples=self.examples.regroup(_split, *sizes)
        )


def block_bytes(budget: float, n_threads: int) -> float:
    """Each thread holds a block and about as much again derived from it."""
    return min(WORKING_SHARE * budget / (2 * n_threads), MAX_BLOCK_BYTES)


def _with_weights(examples: Examples, weights: Array) -> Examples:
    return examples._replace(weights=np.ascontiguousarray(weights[examples.span], np.float64))


def _split(
    shards: Local[Any], row_bytes: float, extra_bytes: float, budget: float, n_threads: int
) -> Local[Any]:
    lengths = shards.sum(lambda piece: [piece.shape[0]])
    store: Store | None = shards.store
    if store is None:
        fits = lengths[0] * (row_bytes + extra_bytes) <= (1 - SOLVER_SHARE) * budget
        if fits and lengths[0] <= MAX_WHOLE_ROWS:
            return shards
        from pylinear.places import store as stores

        resident = lengths[0] * (row_bytes - ROW_BYTES + 16)
        store = stores.Store((STORE_SHARE + 0.1) * budget - resident)
    most = max(block_bytes(budget, n_threads) / (row_bytes + extra_bytes), 16)
    pieces: list[Callable[[], Any]] = []
    for piece, length in zip(shards.pieces, lengths, strict=True):
        bounds = np.linspace(0, length, max(round(length / most), 1) + 1).astype(int).tolist()
        pieces += [partial(_row_range, piece, *span) for span in pairwise(bounds)]
    return Local(pieces, store)


def _row_range(piece: Callable[[], Any], start: int, stop: int) -> Any:
    return piece().row_range(start, stop)

"""Sweeps of dual ascent on several threads, after CoCoA+ (Ma et al., 2015).

A sweep goes in rounds. Each thread steps on rows of its own with a copy of the weights, and the
copies are then merged in a fixed order. Rows seldom meet in a rare column, so its changes add up.
Every thread corrects a *shared* column by itself, so its changes are averaged; the proximal term
makes up for that, as it does for any other damping.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pylinear import parallel
from pylinear._loops.ascent import Ascent
from pylinear._loops.merging import merge
from pylinear.arrays import Array
from pylinear.matrix import Stored
from pylinear.matrix.layout import aligned_zeros
from pylinear.objectives.losses import TINY, Losses

ROUNDS = 4  # at most, in a sweep
# A thread's part of a round has at least so many entries for each column, and so many in all.
ENTRIES_PER_WEIGHT, LEAST_ENTRIES = 5, 100_000
SHARED_REACH = 0.3  # of a column's error; if a thread's steps in a round remove more, it is shared
ROWS_PER_COLUMN = 3  # active rows for each shared column, without which its centre moves slowly
MAX_INTERFERENCE = 0.5  # of the threads' rise, that adding up their changes may lose


def n_parts(X: Stored, n_rows: int) -> int:
    """How many parts of a sweep over so many rows repay their merging."""
    entries = n_rows * X.n_entries // X.shape[0]
    return entries // max(ENTRIES_PER_WEIGHT * X.shape[1], LEAST_ENTRIES)


def useful_count(X: Stored) -> int:
    return min(parallel.own_thread_count(), n_parts(X, X.shape[0]))


def shared_columns(X: Stored, squares: Array, losses: Losses, n_threads: int) -> Array:
    """A step on a row removes the part xⱼ²/(‖x‖² + softness) of the error in column j."""
    softness = (0.5 if losses.is_piecewise else 4) / max(losses.typical_cost, TINY)
    curvatures: Array = squares[:, None] + (0 if losses.has_kinks else softness)
    reach = X.column_squares(1 / curvatures.clip(min=1e-100))[:, 0]
    return np.flatnonzero(reach > SHARED_REACH * min(n_parts(X, X.shape[0]), ROUNDS * n_threads))


class ThreadSweeper:
    def __init__(
        self, X: Stored, W: Array, active: Array, ascents: Sequence[Ascent], shared: Array
    ) -> None:
        """`ascents` step on the same duals. The first has W and lists its rows in `active`."""
        self.X, self.W, self.active, self.shared = X, W, active, shared
        self.first, *self.ascents = ascents
        self.copies = aligned_zeros((len(self.ascents), *W.shape))
        longest = len(active) // len(self.ascents) + 1
        self.lists = np.empty((len(self.ascents), longest), np.int32)
        for ascent, copy, own in zip(self.ascents, self.copies, self.lists, strict=True):
            ascent.bind(copy, own, np.empty(longest, np.int32), np.empty(longest, np.float32))
            ascent.read(X)
        self._interferes = False

    def pays(self) -> bool:
        n_rows = self.first.n_active
        has_rows = n_rows >= ROWS_PER_COLUMN * len(self.shared)
        return has_rows and n_parts(self.X, n_rows) >= len(self.ascents) and not self._interferes

    def sweep(self, threshold: float, seed: int) -> tuple[float, float, float]:
        """As `Ascent.sweep` does."""
        rows, n_threads = self.active[: self.first.n_active], len(self.ascents)
        count = min(n_parts(self.X, len(rows)) // n_threads, ROUNDS) * n_threads
        kept, totals, lost = list[Array](), np.zeros((count, 3)), 0.0

        def step_on(part: int) -> Array:
            thread, own = part % n_threads, rows[part::count]
            ascent, copy, active = self.ascents[thread], self.copies[thread], self.lists[thread]
            copy[...], active[: len(own)], ascent.n_active = self.W, own, len(own)
            totals[part] = ascent.sweep(threshold, (seed + part * 2**32) % 2**64)
            return active[: ascent.n_active].copy()

        for first in range(0, count, n_threads):
            kept += parallel.each(step_on, range(first, first + n_threads))
            lost += self._merge()
        self.first.n_active = sum(map(len, kept))
        np.concatenate(kept, out=self.active[: self.first.n_active])
        rise, gap, _ = totals.sum(axis=0).tolist()
        self._interferes = not lost <= MAX_INTERFERENCE * rise
        return rise - lost, gap, float(totals[:, 2].max())

    def _merge(self) -> float:
        """Apply the changes that the copies hold, and return what the dual loses by adding them."""
        W, copies = self.W, self.copies
        copies[:, self.shared] = W[self.shared] = copies[:, self.shared].mean(axis=0)
        add = partial(merge, W.reshape(-1), copies.reshape(len(copies), -1), None, W.reshape(-1))
        return sum(parallel.over_ranges(add, W.size, copies.size))

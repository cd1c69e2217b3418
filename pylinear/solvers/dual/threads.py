"""Sweeps of dual ascent on several threads, after CoCoA+ (Ma et al., 2015).

A sweep goes in rounds. Each thread steps on rows of its own with a copy of the weights, and the
copies are then merged in a fixed order. Rows seldom meet in a rare column, so its changes add up.
Several threads each correct a *shared* column by themselves, so the sum of their changes is damped;
the proximal term makes up for that, as it does for any other damping. Where that would take too
many columns, or the changes interfere even so, half of the threads go on alone.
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

# In a sweep. More than two threads would gain far less from each sweep with fewer rounds.
LEAST_ROUNDS, ROUNDS = 2, 4
# A thread's part of a round has at least so many entries for each column, and so many in all.
ENTRIES_PER_WEIGHT, LEAST_ENTRIES = 3, 100_000
SHARED_REACH = 0.3  # of a column's error; if the other threads remove more in a round, it is shared
ROWS_PER_COLUMN = 3  # active rows for each shared column, without which its centre moves slowly
SAMPLE_ENTRIES = 2_000_000  # from which a column's reach is estimated
MAX_INTERFERENCE = 0.5  # of the threads' rise, that adding up their changes may lose


def n_parts(X: Stored, n_rows: int) -> int:
    """How many parts of a sweep over so many rows repay their merging."""
    return _n_parts(X.shape[1], n_rows * X.n_entries // X.shape[0])


def useful_count(n_columns: int, n_entries: int) -> int:
    """Of threads, such that all still have work when shrinking has halved the rows."""
    return max(min(parallel.own_thread_count(), _n_parts(n_columns, n_entries // 2)), 1)


def _n_parts(n_columns: int, n_entries: int) -> int:
    return n_entries // max(ENTRIES_PER_WEIGHT * n_columns, LEAST_ENTRIES)


def column_reach(X: Stored, squares: Array, losses: Losses) -> Array:
    """How many times over a sweep removes each column's error.

    A step on a row removes the part xⱼ²/(‖x‖² + softness) of the error in column j.
    """
    softness = (0.5 if losses.is_piecewise else 4) / max(losses.typical_cost, TINY)
    stride, weights = X.n_entries // SAMPLE_ENTRIES + 1, np.zeros(len(squares))
    curvatures: Array = squares[::stride] + (0 if losses.has_kinks else softness)
    weights[::stride] = stride / curvatures.clip(min=1e-100)
    return X.column_squares(weights[:, None])[:, 0]


class ThreadSweeper:
    """`ascents` are those of the threads at work; the `shared` columns have this `damping`."""

    def __init__(
        self, X: Stored, W: Array, active: Array, ascents: Sequence[Ascent], reach: Array
    ) -> None:
        """`ascents` step on the same duals. The first has W and lists its rows in `active`."""
        self.X, self.W, self.active, self.reach = X, W, active, reach
        self.first, *self.ascents = ascents
        self.copies = aligned_zeros((len(self.ascents), *W.shape))
        longest = len(active) // 2 + 1
        self.lists = np.empty((len(self.ascents), longest), np.int32)
        for ascent, copy, own in zip(self.ascents, self.copies, self.lists, strict=True):
            ascent.bind(copy, own, np.empty(longest, np.int32), np.empty(longest, np.float32))
            ascent.read(X)
        self._go_on_with(len(self.ascents))

    def regroup(self) -> bool:
        """Halve the threads until they pay or one is left; returns whether any were let go."""
        count = len(self.ascents)
        while len(self.ascents) > 1 and not self._pays():
            self._go_on_with((len(self.ascents) + 1) // 2)
        return len(self.ascents) < count

    def _pays(self) -> bool:
        n_rows = self.first.n_active
        has_rows = n_rows >= ROWS_PER_COLUMN * len(self.shared)
        needed = len(self.ascents) * (LEAST_ROUNDS if len(self.ascents) > 2 else 1)
        return has_rows and n_parts(self.X, n_rows) >= needed and not self._interferes

    def _go_on_with(self, count: int) -> None:
        self.ascents, self.copies, self._interferes = (
            self.ascents[:count],
            self.copies[:count],
            False,
        )
        by_one = self.reach / min(n_parts(self.X, len(self.active)), ROUNDS * count)
        by_others = (count - 1) * np.minimum(by_one, 1)
        self.shared = np.flatnonzero(by_others > SHARED_REACH)
        self.damping = 1 / (1 + by_others[self.shared])

    def unshrink(self, scores: Array, threshold: float) -> tuple[Array, Array]:
        """As the `unshrink` of an `Ascent` does for all rows."""
        n_threads = len(self.ascents)
        bounds = [len(scores) * thread // n_threads for thread in range(n_threads + 1)]
        parts = parallel.each(
            lambda t: self.ascents[t].unshrink(scores, threshold, bounds[t], bounds[t + 1]),
            range(n_threads),
        )
        self._activate([self.lists[t, : own.n_active] for t, own in enumerate(self.ascents)])
        loss, gap = np.reshape(parts, (n_threads, 2, 1)).sum(axis=0)
        return loss, gap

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
        self._activate(kept)
        rise, gap, _ = totals.sum(axis=0).tolist()
        self._interferes = not lost <= MAX_INTERFERENCE * rise
        return rise - lost, gap, float(totals[:, 2].max())

    def _activate(self, parts: list[Array]) -> None:
        self.first.n_active = sum(map(len, parts))
        np.concatenate(parts, out=self.active[: self.first.n_active])

    def _merge(self) -> float:
        """Apply the changes that the copies hold, and return what the dual loses by adding them."""
        W, copies, before = self.W, self.copies, self.W[self.shared]
        changes = (copies.take(self.shared, axis=1) - before).sum(axis=0)
        copies[:, self.shared] = W[self.shared] = before + self.damping[:, None] * changes
        add = partial(merge, W.reshape(-1), copies.reshape(len(copies), -1), None, W.reshape(-1))
        return sum(parallel.over_ranges(add, W.size, copies.size))

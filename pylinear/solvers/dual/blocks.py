"""Sweeps of dual ascent over rows that take turns in memory (Yu, Hsieh, Chang and Lin, 2010).

The duals and the weights stay in memory. Ascent needs its rows in a fresh random order, whatever
their order on disk, so each sweep draws its blocks anew, from short runs of rows all over the file.
Only active rows are read. Once they fit in one block, it is kept.
"""

from collections.abc import Iterator

import numpy as np

from pylinear import parallel
from pylinear._loops.ascent import Ascent
from pylinear.arrays import Array
from pylinear.matrix.blocks import Blocks

RUNS_PER_BLOCK = 32  # enough to mix a sorted file's classes, and few enough for long reads


class BlockSweeper:
    def __init__(self, X: Blocks, ascent: Ascent, active: Array) -> None:
        """`active` is the array in which `ascent` lists its active rows."""
        self.X, self.ascent, self.active = X, ascent, active
        self.block_rows = -(-X.shape[0] // len(X.spans))
        self.held = np.zeros(0, np.int32)  # the rows in memory, ascending
        self.places = np.full(X.shape[0], -1, np.int32)  # and each row's place among those

    def sweep(self, threshold: float, seed: int) -> tuple[float, float, float]:
        """As `Ascent.sweep` does."""
        ascent, active, kept = self.ascent, self.active, []
        rise = gap = largest = 0.0
        for rows in self._blocks(np.sort(active[: ascent.n_active]), seed):
            parallel.checkpoint()
            if (self.places[rows] < 0).any():
                self._read(rows)
            active[: len(rows)], ascent.n_active = rows, len(rows)
            own_rise, own_gap, gradient = ascent.sweep(threshold, seed)
            rise, gap, largest = rise + own_rise, gap + own_gap, max(largest, gradient)
            kept.append(active[: ascent.n_active].copy())
        ascent.n_active = sum(map(len, kept))
        np.concatenate(kept, out=active[: ascent.n_active])
        return rise, gap, largest

    def _blocks(self, rows: Array, seed: int) -> Iterator[Array]:
        runs = np.array_split(rows, -(-len(rows) // self.block_rows) * RUNS_PER_BLOCK)
        order = np.random.default_rng(seed).permutation(len(runs)).reshape(-1, RUNS_PER_BLOCK)
        order.sort()
        return (np.concatenate([runs[run] for run in chosen]) for chosen in order)

    def _read(self, rows: Array) -> None:
        self.ascent.read(None)  # or two blocks would be held at once
        self.places[self.held], self.held = -1, rows
        self.places[rows] = np.arange(len(rows))
        self.ascent.read(self.X.gathered(rows), self.places)

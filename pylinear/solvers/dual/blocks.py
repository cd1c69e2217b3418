"""Dual ascent on rows that take turns in memory (Yu, Hsieh, Chang and Lin, 2010).

The duals and the weights stay in memory. A sweep takes the blocks in random order, and reads only
those that have an active row.
"""

from collections.abc import Sequence

import numpy as np

from pylinear import parallel
from pylinear._loops.ascent import Ascent
from pylinear.arrays import Array
from pylinear.matrix import Matrix
from pylinear.matrix.blocks import Blocks


class BlockAscent:
    """An `Ascent` for each span of rows, behind the methods of one."""

    def __init__(self, ascents: Sequence[Ascent], spans: Sequence[slice]) -> None:
        self.ascents, self.spans = ascents, spans

    @property
    def n_active(self) -> int:
        return sum(ascent.n_active for ascent in self.ascents)

    def bind(self, W: Array, *by_row: Array) -> None:
        for ascent, rows in zip(self.ascents, self.spans, strict=True):
            ascent.bind(W, *(array[rows] for array in by_row))

    def read(self, X: Matrix, damping: Array | None, added_bias: float) -> None:
        assert isinstance(X, Blocks)
        self._X, self._steps = X, (damping, added_bias)

    def sweep(self, threshold: float, seed: int) -> tuple[float, float, float]:
        rise = gap = largest = 0.0
        for number in np.random.default_rng(seed).permutation(len(self.ascents)).tolist():
            if (ascent := self.ascents[number]).n_active:
                parallel.checkpoint()
                ascent.read(self._X.block(number), *self._steps)
                own_rise, own_gap, gradient = ascent.sweep(threshold, seed)
                ascent.release()
                rise, gap, largest = rise + own_rise, gap + own_gap, max(largest, gradient)
        return rise, gap, largest

    def unshrink(self, scores: Array, threshold: float) -> tuple[Array, Array]:
        parts = zip(self.ascents, self.spans, strict=True)
        loss, gap = np.sum([ascent.unshrink(scores[rows], threshold) for ascent, rows in parts], 0)
        return loss, gap

    def retire(self, lane: int) -> None:
        for ascent in self.ascents:
            ascent.retire(lane)

    def total_gain(self) -> float:
        return sum(ascent.total_gain() for ascent in self.ascents)

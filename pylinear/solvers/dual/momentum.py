"""Nesterov's extrapolation between sweeps of dual ascent, for a loss that is quadratic in pieces.

Where rows are correlated, sweep after sweep moves the duals the same way, and going on by most of
the last move saves several times the sweeps. A row goes only as far as its duals keep their signs
and stay within its cost, so they remain feasible and the rows left out of sweeps stay put.

Extrapolation can lower the dual objective, or resonate with a proximal term. Whenever the sweeps
after it have not made up for that, the momentum shrinks, so at worst this ends as plain ascent.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
lazy from pylinear._loops.momentum import extrapolate

MOMENTUM, SETBACK_FACTOR = 0.9, 0.9  # of the last move; and its fall at each setback
PATIENCE = 16  # extrapolations that are skipped first, since an easy problem ends before it gains
SWEPT_PER_VALUE = 6  # entries that are swept between extrapolations, for each dual and weight
ROW_OVERHEAD = 30  # entries' worth of time that any row takes in a sweep


class Momentum:
    """It changes `W` and `duals` in place. No dual exceeds its place in `caps()` in size.

    The duals of a row move as one if they are coupled. `image(rows, changes)` is what changing the
    duals of those rows does to W.
    """

    def __init__(
        self,
        W: Array,
        duals: Array,
        caps: Callable[[], Array | float],
        is_coupled: bool,
        row_length: float,
        dual_value: Callable[[], float],
        image: Callable[[Array, Array], Array],
    ) -> None:
        self.W, self.duals, self._caps, self._is_coupled = W, duals, cache(caps), is_coupled
        self._dual_value, self._image, self._value = dual_value, image, -np.inf
        row_time = (ROW_OVERHEAD + row_length) * (1 if is_coupled else W.shape[1] ** 0.5)
        self._period = SWEPT_PER_VALUE * (duals.size + W.size) / row_time
        self._swept, self._count, self._momentum = 0, -PATIENCE, MOMENTUM
        self._last: tuple[Array, Array] | None = None

    def note_sweep(self, n_rows: int) -> None:
        self._swept += n_rows
        if self._swept < self._period:
            return
        self._swept, self._count = 0, self._count + 1
        if self._count < 0:
            return
        before, self._value = self._value, self._dual_value()
        has_lost = self._value < before
        if has_lost:
            self._momentum *= SETBACK_FACTOR
        if self._last and not has_lost:
            self._extrapolate(*self._last, min(self._count / (self._count + 3), self._momentum))
        else:
            self._last = self.W.copy(), self.duals.copy()

    def forget(self) -> None:
        """The damping has changed, so the last move of W no longer fits that of the duals."""
        self._last, self._value = None, -np.inf

    def ignore(self, columns: Array, changes: Array) -> None:
        """These rows of W have changed, but not through the duals."""
        if self._last:
            self._last[0][columns] += changes

    def _extrapolate(self, last_W: Array, last_duals: Array, momentum: float) -> None:
        """It leaves in the last two arrays the values from before the extrapolation."""
        duals, caps = self.duals, np.broadcast_to(self._caps(), self.duals.shape)
        shortfalls, is_short = np.empty(duals.shape), np.empty(len(duals), np.uint8)
        arguments = duals, last_duals, caps, momentum, self._is_coupled, shortfalls, is_short
        parallel.over_ranges(partial(extrapolate, *arguments), len(duals), 4 * duals.size)
        move, last_W[...] = self.W - last_W, self.W
        move *= momentum
        self.W += move
        if len(short := np.flatnonzero(is_short)):
            self.W -= self._image(short, shortfalls[short])

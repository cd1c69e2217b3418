"""Nesterov's extrapolation between sweeps of dual ascent, for a loss that is quadratic in pieces.

Where rows are correlated, sweep after sweep moves the duals the same way, and going on by most of
the last move saves several times the sweeps. A row goes only as far as its duals keep their signs
and stay within its cost, so they remain feasible and the rows left out of sweeps stay put.

Extrapolation can lower the dual objective, or resonate with a proximal term. Whenever the sweeps
after it have not made up for that, the momentum shrinks, so at worst this ends as plain ascent.
"""

from collections.abc import Callable

import numpy as np

from pylinear.arrays import Array

MOMENTUM, SETBACK_FACTOR = 0.9, 0.9  # of the last move; and its fall at each setback
PATIENCE = 16  # extrapolations that are skipped first, since an easy problem ends before it gains
SWEPT_PER_VALUE = 6  # entries that are swept between extrapolations, for each dual and weight
ROW_OVERHEAD = 30  # entries' worth of time that any row takes in a sweep


class Momentum:
    """It changes `W` and `duals` in place. No dual of some rows exceeds `caps(rows)` in size.

    The duals of a row move as one if they are coupled. `image(rows, changes)` is what changing the
    duals of those rows does to W.
    """

    def __init__(
        self,
        W: Array,
        duals: Array,
        caps: Callable[[Array], Array | float],
        is_coupled: bool,
        row_length: float,
        dual_value: Callable[[], float],
        image: Callable[[Array, Array], Array],
    ) -> None:
        self.W, self.duals, self.caps, self._is_coupled = W, duals, caps, is_coupled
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
        last, self._last = self._last, (self.W.copy(), self.duals.copy())
        if self._value < before:
            self._momentum *= SETBACK_FACTOR
        elif last:
            self._extrapolate(*last, min(self._count / (self._count + 3), self._momentum))

    def ignore(self, columns: Array, changes: Array) -> None:
        """These rows of W have changed, but not through the duals."""
        if self._last:
            self._last[0][columns] += changes

    def _extrapolate(self, last_W: Array, last_duals: Array, momentum: float) -> None:
        rows = np.flatnonzero((self.duals != last_duals).any(axis=1))
        duals, last = self.duals[rows], last_duals[rows]
        moves, sizes = duals - last, abs(duals)
        room = np.where(sizes > abs(last), np.maximum(self.caps(rows) - sizes, 0), sizes)
        room[np.sign(duals) == -np.sign(last)] = 0  # it may have passed its bound by rounding
        reach = np.divide(room, abs(moves), out=np.full(room.shape, momentum), where=moves != 0)
        reach = reach.min(axis=1, keepdims=True) if self._is_coupled else reach
        reach = reach.clip(max=momentum)
        self.duals[rows] = duals + reach * moves
        self.W += momentum * (self.W - last_W)
        if len(short := np.flatnonzero((reach < momentum).any(axis=1))):
            self.W -= self._image(rows[short], (momentum - reach[short]) * moves[short])

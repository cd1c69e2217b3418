"""An array that is filled before its final length is known."""

from typing import Any

import numpy as np

from pylinear.arrays import Array

GROWTH = 1.125  # NumPy zeroes what it adds, so every spare element costs real memory
NARROWING_STEP = 1 << 16


class GrowingArray:
    """Reserved space is free until it is written, and gets huge pages; added space does not."""

    def __init__(self, dtype: type[np.generic], reserve: float) -> None:
        self._array = np.empty(int(reserve), dtype)
        self.length = 0

    def has_room(self, count: int) -> bool:
        return self.length + count <= len(self._array)

    def make_room(self, count: int) -> None:
        """The array may move, so no view of it may be in use."""
        if not self.has_room(count):
            self._array.resize(int((self.length + count) * GROWTH), refcheck=False)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._array.dtype)

    def widen(self, dtype: type[np.generic]) -> None:
        """The array moves, so no view of it may be in use."""
        filled, self._array = self.filled, np.empty(len(self._array), dtype)
        self._array[: self.length] = filled

    def extend(self, count: int) -> Array:
        """A view of the next `count` elements, to be filled before the array next moves."""
        self.make_room(count)
        start, self.length = self.length, self.length + count
        return self._array[start : self.length]

    def append(self, values: Array) -> None:
        self.extend(len(values))[:] = values

    @property
    def filled(self) -> Array:
        """A view, to be dropped before the array next moves."""
        return self._array[: self.length]

    def finish(self, dtype: type[np.generic] | None = None) -> Array:
        """Hand the array over, in a narrower `dtype` if given, and free the space left unused."""
        array, length = self._array, self.length
        del self._array
        ratio = array.itemsize // np.dtype(dtype or array.dtype).itemsize
        if dtype and ratio > 1:
            # In place, since a copy would be the peak of the whole job. Writing trails reading.
            for start in range(0, length, NARROWING_STEP):
                span = slice(start, min(start + NARROWING_STEP, length))
                array.view(dtype)[span] = array[span].astype(dtype)
        array.resize(-(-length // ratio), refcheck=False)
        return array.view(dtype or array.dtype)[:length]

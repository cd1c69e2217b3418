"""An array that is filled before its final length is known."""

import numpy as np

from pylinear.arrays import Array

GROWTH = 1.125  # NumPy zeroes what it adds, so every spare element costs real memory


class GrowingArray:
    """Reserved space is free until it is written, and gets huge pages; added space does not."""

    def __init__(self, dtype: type[np.generic], reserve: float) -> None:
        self._array = np.empty(int(reserve), dtype)
        self.length = 0

    def extend(self, count: int) -> Array:
        """The next `count` elements, to be filled; the view is valid until the next call."""
        start, self.length = self.length, self.length + count
        if self.length > len(self._array):
            self._array.resize(int(self.length * GROWTH), refcheck=False)
        return self._array[start : self.length]

    def append(self, values: Array) -> None:
        self.extend(len(values))[:] = values

    def finish(self) -> Array:
        """Hand the array over, and give back the space that it did not use."""
        array = self._array
        del self._array
        array.resize(self.length, refcheck=False)
        return array

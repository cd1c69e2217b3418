"""Rescaling each feature, with absent entries counted as 0."""

from typing import NamedTuple

import numpy as np

from pylinear import parallel
from pylinear._loops import products
from pylinear.arrays import Array
from pylinear.matrix import Matrix, Sparse, Stored
from pylinear.matrix.shifted import Shifted

# Values that differ by no more than this share of their size agree to 13 digits, and the rest is
# taken for the rounding of whatever computed or printed them.
ROUNDING_NOISE = 2.0**-44


class Scaling(NamedTuple):
    """x·scale + shift"""

    scale: Array
    shift: Array

    def apply(self, X: Stored) -> Matrix:
        if not isinstance(X, Sparse) or not self.shift.any():
            return X.scaled(self.scale, self.shift)
        # Only a column without zeros can have a mean that dwarfs its spread. Shifting it here
        # costs no sparsity, and saves the cancellation that an implicit shift would suffer.
        full = X.column_counts() == X.shape[0]
        implicit = np.where(full, 0, self.shift)
        scaled = X.scaled(self.scale, self.shift - implicit)
        return Shifted(scaled, implicit) if implicit.any() else scaled

    def only_first(self, count: int, is_seen: Array) -> Scaling:
        """The other features stay as they are, or are left out if training never saw them."""
        is_first = np.arange(len(self.scale)) < count
        return Scaling(np.where(is_first, self.scale, is_seen), np.where(is_first, self.shift, 0))

    def without_shift(self) -> Scaling:
        return Scaling(self.scale, np.zeros_like(self.shift))


class Summary(NamedTuple):
    """Of each column, over the rows of positive weight; summaries of shards add up."""

    low: Array
    high: Array
    total: Array
    squares: Array
    weight: float

    def __add__(self, other: Summary) -> Summary:  # type: ignore[override]
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        total, squares = self.total + other.total, self.squares + other.squares
        return Summary(low, high, total, squares, self.weight + other.weight)

    @property
    def magnitude(self) -> Array:
        return np.asarray(np.maximum(-self.low, self.high))

    @property
    def varies(self) -> Array:
        """Whether each column's values differ by more than rounding noise."""
        return np.asarray(self.high / 2 - self.low / 2 > ROUNDING_NOISE / 2 * self.magnitude)


def summarise(X: Stored, weights: Array, centre: Array, unit: Array) -> Summary:
    """The range of x, and the weighted sums of z and z², where z = (x − centre)·unit."""

    def part(start: int, stop: int) -> Summary:
        table = np.tile([np.inf, -np.inf, 0, 0, 0, 0], (X.shape[1], 1))
        products.summarise_columns(X.rows, weights, centre, unit, table, start, stop)
        low, high, total, squares, stored_weight, count = table.T
        weight, has_zeros = weights[start:stop].sum(), count < np.count_nonzero(weights[start:stop])
        absent, zero = has_zeros * (weight - stored_weight), has_zeros * -centre * unit
        low, high = np.where(has_zeros, [np.minimum(low, 0), np.maximum(high, 0)], [low, high])
        return Summary(low, high, total + absent * zero, squares + absent * zero**2, weight)

    first, *rest = parallel.over_ranges(part, X.shape[0], X.n_entries)
    return sum(rest, first)


def minmax(summary: Summary) -> Scaling:
    """To [−1, 1]. As in svm-scale, a constant feature is left out."""
    scale = reciprocal(summary.high / 2 - summary.low / 2) * summary.varies
    return Scaling(scale, -(summary.high / 2 + summary.low / 2) * scale)


def maxabs(summary: Summary) -> Scaling:
    return Scaling(reciprocal(summary.magnitude), np.zeros(len(summary.low)))


def standard(summary: Summary, mean: Array, unit: Array) -> Scaling:
    """To mean 0 and variance 1, from a summary around `mean` in `unit`s."""
    deviation = np.sqrt(summary.squares / summary.weight) * summary.varies
    scale = unit * reciprocal(deviation)
    return Scaling(scale, -mean * scale)


def reciprocal(values: Array) -> Array:
    """1 / values, or 0 where that is not finite."""
    usable = values > np.finfo(float).tiny
    return np.asarray(np.divide(1, values, out=np.zeros(len(values)), where=usable))

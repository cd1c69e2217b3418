"""Rows parted by k-means into cells, each with a model of its own (Hsieh, Si and Dhillon, 2014)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array, checked
from pylinear.matrix import Sparse, Stored

LLOYD_STEPS = 8  # cells need only be compact, and later steps hardly move them
BLOCK_CELLS = 1 << 17  # of rows times centres, at a time
OUTLIER_RATIO = 100  # a row this many times as long as nine in ten others moves no centre


class Partition(NamedTuple):
    """The nearest centre is the one with the greatest `x @ weights + offsets`.

    That is −½‖x − c‖² less a term that all centres share, with the scaling folded in.
    """

    weights: Array  # (inputs, cells)
    offsets: Array  # (cells,)

    @classmethod
    def around(cls, centres: Array) -> Partition:
        """Lengths are taken from a middle point, or they would cancel far from the origin."""
        middle = np.sort(centres, axis=0)[len(centres) // 2]
        moved = centres - middle
        moved_in_units = moved / (np.abs(moved).max(initial=0) or 1)  # so that no square overflows
        offsets = -np.vecdot(moved_in_units, middle + 0.5 * moved)
        return cls(np.ascontiguousarray(moved_in_units.T), offsets)

    def nearest(self, X: Stored) -> Array:
        cells, size = np.empty(X.shape[0], np.int32), BLOCK_CELLS // len(self.offsets) + 16

        def fill(start: int) -> None:
            block = X.row_range(start, min(start + size, len(cells)))
            with np.errstate(over="ignore", invalid="ignore"):
                closeness = block.dot(self.weights)
                closeness += self.offsets
            cells[start : start + size] = closeness.argmax(axis=1)

        parallel.each(fill, range(0, len(cells), size))
        return cells

    def take(self, cells: Array) -> Partition:
        return Partition(np.ascontiguousarray(self.weights[:, cells]), self.offsets[cells])


class Cells(NamedTuple):
    """Cell c owns the model's weights from row `starts[c]` up to `starts[c + 1]`."""

    partition: Partition
    starts: Array  # int64, (cells + 1,)
    intercepts: Array  # (cells, targets)

    def arrays(self) -> dict[str, Array]:
        named = self.partition._asdict() | {"starts": self.starts, "intercepts": self.intercepts}
        return {f"cell_{name}": array for name, array in named.items()}

    @classmethod
    def restore(cls, arrays: dict[str, Array], n_inputs: int, n_targets: int) -> Cells:
        starts = checked(arrays, "cell_starts", np.int64, None)
        if (count := len(starts) - 1) < 1 or starts[0] or (starts[1:] < starts[:-1]).any():
            raise ValueError("'cell_starts' does not ascend from 0")
        weights = checked(arrays, "cell_weights", np.float64, n_inputs, count)
        partition = Partition(weights, checked(arrays, "cell_offsets", np.float64, count))
        return cls(
            partition, starts, checked(arrays, "cell_intercepts", np.float64, count, n_targets)
        )


def groups(cells: Array) -> Iterator[tuple[int, Array]]:
    """Each cell that occurs, with the places where it does."""
    order = cells.argsort(kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1) if len(cells) else ():
        yield int(cells[rows[0]]), rows


@np.errstate(over="ignore", invalid="ignore")
def k_means(sample: Sparse, n_cells: int, seed: int) -> Partition:
    """Lloyd's method from random rows, which gives cells of like sizes. None of them is empty."""
    n_rows, n_columns = sample.shape
    firsts = np.random.default_rng([seed, 3]).choice(n_rows, min(n_cells, n_rows), replace=False)
    centres = sample.dense_rows(firsts, np.float64)
    sample = _without_outliers(sample)
    row_of_entry = np.repeat(np.arange(sample.shape[0]), np.diff(sample.starts))
    for _ in range(LLOYD_STEPS):
        cells = Partition.around(centres).nearest(sample).astype(np.int64)
        sizes = np.bincount(cells, minlength=len(centres))
        places = cells[row_of_entry] * n_columns + sample.indices
        sums = np.bincount(places, sample.values, centres.size).reshape(centres.shape)
        centres = sums[sizes > 0] / sizes[sizes > 0, None]
    partition = Partition.around(centres)
    return partition.take(np.flatnonzero(np.bincount(partition.nearest(sample))))


def _without_outliers(sample: Sparse) -> Sparse:
    """A far row would drag its centre away from all others, and waste a cell."""
    squares = sample.row_squares()
    limit = OUTLIER_RATIO**2 * np.sort(squares)[9 * (len(squares) - 1) // 10]
    return sample.take(np.flatnonzero(squares <= limit)) if 0 < limit < squares.max() else sample

"""Distances to a fixed set of rows, and the σ that they suggest."""

from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from pylinear.arrays import Array
from pylinear.matrix import Sparse, Stored

SAMPLE_SIZE = 1000
NEIGHBOUR = 50  # as in Yu et al. (2016)
DENSE_CELLS = 1 << 18  # so few cells are expanded whatever their density
DENSE_SHARE = 0.05


class Anchors:
    """Rows to measure from. Lengths are in units of `unit`, so that their squares stay in range."""

    def __init__(self, rows: Sparse, unit: float) -> None:
        self.unit = unit
        cells = rows.shape[0] * rows.shape[1]
        self.is_dense = cells <= max(DENSE_CELLS, rows.n_entries / DENSE_SHARE)
        # ‖x‖² + ‖y‖² − 2x·y cancels unless the origin is near the data. Only a column without zeros
        # can lie far from it, and moving that costs no sparsity.
        is_full = rows.column_counts() == rows.shape[0]
        self.origin = rows.dense_rows(np.arange(1), np.float64) * is_full
        self.rows, self.squares = self._prepared(rows)
        self.columns = self.rows.T if self.is_dense else self.rows.T.tocsr()

    def squared_distances(self, X: Stored) -> Array:
        rows, squares = self._prepared(X)
        products = rows @ self.columns
        distances: Array = products if self.is_dense else products.toarray()
        distances *= -2
        distances += squares[:, None]
        distances += self.squares
        return np.maximum(distances, 0, out=distances)

    def _prepared(self, X: Stored) -> tuple[Any, Array]:
        if self.is_dense:
            rows = (X.dense_rows(np.arange(X.shape[0]), np.float64) - self.origin) / self.unit
            return rows, np.einsum("ij,ij->i", rows, rows)
        taken = X.compressed()
        sparse: Any = csr_array((taken.values, taken.indices, taken.starts), taken.shape)
        sparse = (sparse - csr_array(np.ones((X.shape[0], 1))) @ csr_array(self.origin)) / self.unit
        return sparse, (sparse * sparse).sum(axis=1)


def automatic_sigma(sample: Sparse) -> float:
    """The mean distance to the 50th neighbour, or to the middle one among fewer than 100 rows.

    A row whose neighbour is a copy of it counts its nearest different row. If all rows are equal,
    σ does not matter and is 1.
    """
    unit = float(np.abs(sample.values).max(initial=0)) or 1.0
    anchors = Anchors(sample, unit)
    squares = anchors.squared_distances(sample)
    squares[squares <= 1e-13 * anchors.squares] = 0
    rank = min(NEIGHBOUR, len(squares) // 2)
    nearest_different = np.where(squares > 0, squares, np.inf).min(axis=1)
    squares.partition(rank, axis=1)
    distances = np.sqrt(np.maximum(squares[:, rank], nearest_different))
    return unit * float(distances.mean()) if np.isfinite(distances).all() else 1.0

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
EXPANDED_CELLS = 1 << 21  # at a time
# A row is an outlier if its neighbour is this many times as far as those of this share of the rows.
OUTLIER_RATIO, ORDINARY_SHARE = 10, 0.9


class Anchors:
    """Rows to measure from. Lengths are in units of `unit`, so that their squares stay in range."""

    def __init__(self, rows: Sparse, unit: float) -> None:
        self.rows, self.unit = rows, unit
        # ‖x‖² + ‖y‖² − 2x·y cancels unless the origin is near the data. Only a column without zeros
        # can lie far from it, and moving that to its median costs no sparsity.
        is_full = rows.column_counts() == rows.shape[0]
        full = rows.values[is_full[rows.indices]].reshape(rows.shape[0], is_full.sum())
        self.origin = np.zeros((1, rows.shape[1]))
        self.origin[0, is_full] = np.sort(full, axis=0)[len(full) // 2]
        self._n_moved = full.shape[1]
        self._is_dense = _is_worth_expanding(rows)
        prepared, self.squares = self._prepared(rows, self._is_dense)
        self._columns = {self._is_dense: prepared.T if self._is_dense else prepared.T.tocsr()}

    def squared_distances(self, X: Stored) -> Array:
        """(rows of X, anchors)"""
        n_rows, dense = X.shape[0], self._is_dense and _is_worth_expanding(X)
        if dense not in self._columns:
            self._columns[dense] = csr_array(self._columns[True])
        step = EXPANDED_CELLS // max(X.shape[1] if dense else self._n_moved, 1) + 1
        if n_rows <= step:
            return self._squared_distances(X, dense)
        blocks = (X.row_range(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
        return np.vstack([self._squared_distances(block, dense) for block in blocks])

    def _squared_distances(self, X: Stored, dense: bool) -> Array:
        rows, squares = self._prepared(X, dense)
        products = rows @ self._columns[dense]
        distances: Array = products if dense else products.toarray()
        distances *= -2
        distances += squares[:, None]
        distances += self.squares
        return np.maximum(distances, 0, out=distances)

    def _prepared(self, X: Stored, dense: bool) -> tuple[Any, Array]:
        if dense:
            rows = (X.dense_rows(np.arange(X.shape[0]), np.float64) - self.origin) / self.unit
            return rows, np.einsum("ij,ij->i", rows, rows)
        taken = X.compressed()
        sparse: Any = csr_array((taken.values, taken.indices, taken.starts), taken.shape)
        sparse = (sparse - csr_array(np.ones((X.shape[0], 1))) @ csr_array(self.origin)) / self.unit
        return sparse, (sparse * sparse).sum(axis=1)


def _is_worth_expanding(X: Stored) -> bool:
    return X.shape[0] * X.shape[1] <= max(DENSE_CELLS, X.n_entries / DENSE_SHARE)


@np.errstate(over="ignore", invalid="ignore")  # an outlier may be infinitely far
def automatic_sigma(sample: Sparse) -> float:
    """The mean distance to the 50th neighbour, or to the middle one among fewer than 100 rows.

    Outliers are left out of the mean. A row whose neighbour is a copy of it counts its nearest
    different row. If all rows are equal, σ does not matter and is 1.
    """
    lengths = np.diff(sample.starts)
    sizes = np.maximum.reduceat(np.abs(sample.values), sample.starts[:-1][lengths > 0])
    unit = _ordinary_limit(sizes[sizes > 0]) if sizes.any() else 1.0
    anchors = Anchors(sample, unit)
    squares = anchors.squared_distances(sample)
    squares[(squares <= 1e-13 * anchors.squares) & np.isfinite(squares)] = 0
    rank = min(NEIGHBOUR, len(squares) // 2)
    nearest_different = np.where(squares > 0, squares, np.inf).min(axis=1)
    squares.partition(rank, axis=1)
    distances = np.sqrt(np.maximum(squares[:, rank], nearest_different))
    distances = distances[np.isfinite(distances)]
    if not len(distances):
        return 1.0
    return unit * float(distances[distances <= OUTLIER_RATIO * _ordinary_limit(distances)].mean())


def _ordinary_limit(values: Array) -> float:
    return float(np.sort(values)[int(ORDINARY_SHARE * (len(values) - 1))])

"""The Gaussian kernel between two sets of rows, as one matrix product and one exponential.

A row x, measured in σs from an origin near the data, is held as [x, −½‖x‖², 1]. Its product with
[z, 1, −½‖z‖²] is the exponent −½‖x − z‖².
"""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from pylinear import parallel
from pylinear.arrays import Array, DType
from pylinear.matrix import Stored

DENSE_SHARE = 0.02  # measured: from here, BLAS on expanded rows beats the sparse product
ORIGIN_ROWS = 64  # whose median is the origin
BLOCK_CELLS = 1 << 17  # so that a block stays in the cache from the product to the exponential
BLOCK_SIDE = 768  # of long rows, whose products need larger blocks to run at full speed
# In float32, the exponent's error is about 1e-7 of ‖x‖²; this keeps it under 1e-4.
FLOAT32_SQUARE = 500
FARTHEST = 1e15  # in σs; a row beyond is near to nothing, and its square must stay finite
LEAST_EXPONENT = -30  # the kernel beyond is below 1e-13, and would turn subnormal


class Frame(NamedTuple):
    """How rows are measured and held. Two sets of points must have the same frame."""

    sigma: float
    origin: Array
    is_dense: bool


class Points:
    def __init__(self, frame: Frame, values: Any) -> None:
        self.frame, self.values = frame, values

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @classmethod
    def of(cls, X: Stored, sigma: float, dtype: DType | None = None) -> Points:
        """X in a frame of its own; by default in float32, if that is precise enough."""
        n_rows, n_columns = X.shape
        # However few these rows are, many others may be held in their frame.
        is_dense = DENSE_SHARE * n_rows * n_columns <= max(X.n_entries, n_rows)
        some = X.take(np.arange(0, n_rows, n_rows // ORIGIN_ROWS + 1))
        if is_dense:
            rows = np.sort(some.dense_rows(np.arange(some.shape[0]), np.float64), axis=0)
            origin = rows[len(rows) // 2]
        else:  # only a column without zeros can lie far from 0, and moving it costs no sparsity
            origin = X.dense_rows(np.arange(1), np.float64)[0] * (X.column_counts() == n_rows)
        frame = Frame(sigma, origin, is_dense)
        if dtype is None and is_dense:
            values = _held(X, frame, np.float32)
            if -2 * values[:, -2].min() <= FLOAT32_SQUARE:
                return cls(frame, values)
        return cls(frame, _held(X, frame, dtype or np.float64))

    def beside(self, X: Stored) -> Points:
        """Other rows in the same frame. Those that float32 blurs are far from all of these."""
        return Points(self.frame, _held(X, self.frame, self.values.dtype))

    def __getitem__(self, rows: Array | slice) -> Points:
        return Points(self.frame, self.values[rows])

    def exponents(self, others: Points) -> Array:
        """−½‖x − z‖² in σs, with a row for each x of these and a column for each z of `others`."""
        return _product(self._swapped(), others.values)

    def kernel(self, others: Points, out: Array | None = None) -> Array:
        """exp(`exponents`), by default in float32."""
        if out is None:
            out = np.empty((len(self), len(others)), np.float32)
        is_long = self.values.shape[1] > BLOCK_SIDE / 8 or not self.frame.is_dense
        cells = BLOCK_SIDE**2 if is_long else BLOCK_CELLS
        height = min(len(self), max(cells // max(len(others), 1), int(cells**0.5))) or 1
        width, left = cells // height, self._swapped()

        def fill(corner: tuple[int, int]) -> None:
            rows, columns = (
                slice(corner[0], corner[0] + height),
                slice(corner[1], corner[1] + width),
            )
            block = _product(left[rows], others.values[columns]).astype(out.dtype, copy=False)
            np.exp(block.clip(LEAST_EXPONENT, 0, out=block), out=out[rows, columns])

        starts = range(0, len(self), height), range(0, len(others), width)
        parallel.each(fill, [(row, column) for row in starts[0] for column in starts[1]])
        return out

    def _swapped(self) -> Any:
        if not self.frame.is_dense:
            return sparse.hstack([self.values[:, :-2], self.values[:, [-1, -2]]], format="csr")
        values = self.values.copy()
        values[:, -2], values[:, -1] = 1, self.values[:, -2]
        return values


def _product(left: Any, right: Any) -> Array:
    if isinstance(left, np.ndarray):
        return np.asarray(np.dot(left, right.T))
    return np.asarray((left @ right.T).toarray())


def _held(X: Stored, frame: Frame, dtype: DType) -> Any:
    n_rows, n_columns = X.shape
    if not frame.is_dense:
        taken, ones = X.compressed(), sparse.csr_array(np.ones((n_rows, 1)))
        rows: Any = sparse.csr_array((taken.values, taken.indices, taken.starts), taken.shape)
        rows = rows - ones @ sparse.csr_array(frame.origin[None])
        rows.data = _in_sigmas(rows.data, frame.sigma)
        halves = sparse.csr_array(-0.5 * (rows * rows).sum(axis=1)[:, None])
        return sparse.hstack([rows, halves, ones], format="csr")
    values, size = np.empty((n_rows, n_columns + 2), dtype), BLOCK_CELLS // (n_columns + 2) + 1

    def fill(start: int) -> None:
        block = X.dense_rows(np.arange(start, min(start + size, n_rows)), np.float64)
        with np.errstate(over="ignore"):
            block -= frame.origin
        out = values[start : start + size]
        out[:, :-2] = _in_sigmas(block, frame.sigma)
        out[:, -2], out[:, -1] = -0.5 * np.vecdot(block, block), 1

    parallel.each(fill, range(0, n_rows, size))
    return values


def _in_sigmas(lengths: Array, sigma: float) -> Array:
    with np.errstate(over="ignore"):
        lengths /= sigma
    return lengths.clip(-FARTHEST, FARTHEST, out=lengths)

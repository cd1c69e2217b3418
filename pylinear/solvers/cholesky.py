"""Cholesky factors of Hessians, packed. They are in float32 or float64, as the Hessians are."""

from functools import partial

import numpy as np

from pylinear import costs, parallel
from pylinear._loops import triangular
from pylinear.arrays import Array

MAX_ATTEMPTS = 12
BLOCK_ROWS = 64


def factorise(matrices: Array, ridges: Array | float) -> tuple[Array, bool]:
    """Factors of each `matrix + diag(ridge)`, and whether the first attempt gave them.

    Rounding may leave a sum of outer products indefinite, so the diagonals grow until it is not.
    """
    count, size, _ = matrices.shape
    diagonals = (np.abs(matrices.diagonal(axis1=1, axis2=2)) + ridges).astype(matrices.dtype)
    diagonals[diagonals == 0] = 1
    packed = np.empty((count, size * (size + 1) // 2), matrices.dtype)
    for attempt in range(MAX_ATTEMPTS):
        growth = 1 + 4 * float(np.finfo(matrices.dtype).eps) * 100.0**attempt
        if _factorise(matrices, growth * diagonals, packed):
            return packed, attempt == 0
    _factorise(np.zeros_like(matrices), diagonals, packed)
    return packed, False


def _factorise(matrices: Array, diagonals: Array, packed: Array) -> bool:
    """By blocks of rows, so that most of the work is BLAS's."""
    U, size = np.empty_like(matrices), matrices.shape[1]

    def multiply(start: int, left: int, right: int) -> None:
        rows, columns = slice(start, start + BLOCK_ROWS), slice(start + left, start + right)
        np.matmul(U[:, :start, rows].mT, U[:, :start, columns], out=U[:, rows, columns])

    for start in range(0, size, BLOCK_ROWS):
        stop = min(start + BLOCK_ROWS, size)
        flops = 2 * len(U) * BLOCK_ROWS * start * (size - start)
        if (work := flops * costs.FLOP / costs.ENTRY) and parallel.own_thread_count() > 1:
            parallel.over_ranges(partial(multiply, start), size - start, work)
        else:
            multiply(start, 0, size)
        if not triangular.finish_rows(matrices, diagonals, U, packed, start, stop):
            return False
    return True


def solve(factors: Array, chosen: Array, vectors: Array) -> Array:
    """The solution for each column of `vectors`, with the factor that `chosen` names for it."""
    rows = np.array(vectors.T, order="C")
    parallel.over_ranges(
        lambda start, stop: triangular.solve(factors, chosen[start:stop], rows[start:stop]),
        len(chosen),
        len(chosen) * factors.shape[1] / 2,
    )
    return rows.T

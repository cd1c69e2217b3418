"""Cholesky factors of Hessians, packed, and what they cost."""

import numpy as np

from pylinear import parallel
from pylinear._loops import triangular
from pylinear.arrays import Array, DType

MAX_FACTOR_SIZE = 4200  # beyond, a Hessian and its factor take over 100 MB for each target
MAX_ATTEMPTS = 12


def factor_time(size: int) -> float:
    """Measured nanoseconds for one factorisation."""
    return 1000 + size * size * (4 + size / 100)


def factorise(matrices: Array, ridge: Array | float, dtype: DType) -> tuple[Array, bool]:
    """Factors of each `matrix + diag(ridge)`, and whether the first attempt gave them.

    `dtype` is the precision of the entries, and of the result. Rounding may leave a sum of outer
    products indefinite, so the diagonals, which are overwritten, grow until it is not.
    """
    count, size, _ = matrices.shape
    diagonals = np.einsum("kii->ki", matrices)
    original = np.abs(diagonals) + ridge
    original[original == 0] = 1
    for attempt in range(MAX_ATTEMPTS):
        diagonals[...] = original * (1 + 4 * float(np.finfo(dtype).eps) * 100.0**attempt)
        try:
            # The transpose is the same matrix, in the order that LAPACK copies fastest.
            lower = np.linalg.cholesky(matrices.mT)
            break
        except np.linalg.LinAlgError:
            continue
    else:
        lower = np.sqrt(original)[:, None] * np.eye(size)
    packed = np.empty((count, size * (size + 1) // 2), dtype)
    triangular.pack(np.ascontiguousarray(lower), packed)
    return packed, attempt == 0


def solve(factors: Array, chosen: Array, vectors: Array) -> Array:
    """The solution for each column of `vectors`, with the factor that `chosen` names for it."""
    rows = np.array(vectors.T, order="C")
    parallel.over_ranges(
        lambda start, stop: triangular.solve(factors, chosen[start:stop], rows[start:stop]),
        len(chosen),
        len(chosen) * factors.shape[1] / 2,
    )
    return rows.T

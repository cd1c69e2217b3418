"""The cost model: estimates, in nanoseconds of one thread, of the work that solvers choose between.

Choices follow from these estimates and never from a clock, so that runs repeat exactly. Only their
ratios matter. `make tune` measures the five rates on this machine and writes them here.
"""

from typing import NamedTuple

from pylinear import parallel

ROW = 15.0  # to visit a row, whatever its length
ENTRY = 1.3  # for each stored entry of a sparse row, in a product with the Hessian
CELL = 0.3  # the same for each cell of a dense row
FLOP = 0.0125  # one float32 operation in BLAS
CALL = 30_000.0  # the interpreter's time around one pass over the rows

# A Gram matrix of this many columns fills the cache, and scattered sums into it then slow down.
CACHED_COLUMNS = 1000


class Shape(NamedTuple):
    n_rows: int
    n_columns: int
    n_entries: int

    @property
    def row_length(self) -> float:
        return self.n_entries / max(self.n_rows, 1)


def row_product(shape: Shape, n_targets: int = 1) -> float:
    """One row's part of one target's Hessian product, if `n_targets` read the row together."""
    entries = min(ENTRY * shape.row_length, CELL * shape.n_columns + 3 * ROW)
    return ROW + entries * (1 + 5 / n_targets) / 6  # five sixths of the time go on fetching


def row_step(shape: Shape) -> float:
    """One step of dual coordinate ascent, which reads the rows in random order."""
    return 2 * ROW + 1.6 * row_product(shape)


def row_outer_product(shape: Shape) -> float:
    """One row's part of a Gram matrix, entry by entry."""
    slowing = min(1 + 1.7 * (shape.n_columns / CACHED_COLUMNS) ** 2, 10)
    return shape.row_length * (ROW / 3 + 2 * CELL * shape.row_length) * slowing


def row_blas_gram(n_columns: int) -> float:
    """One row's part of a float32 Gram matrix, by BLAS."""
    return 2 * ROW + n_columns * (3 * CELL + FLOP * n_columns)


def row_gram(shape: Shape) -> float:
    return min(row_outer_product(shape), row_blas_gram(shape.n_columns))


def factor(size: int) -> float:
    """One Cholesky factorisation."""
    return CALL / 100 + size * size * (6 * CELL + FLOP * size / 2.5)


def interior_point_step(n_equations: int, n_weights: int) -> float:
    """One iteration, which builds and factorises a float64 system in the smaller of two spaces."""
    size, cells = min(n_equations, n_weights), n_equations * n_weights
    arrays = 50 * ROW * n_equations + 20 * CELL * cells
    return 30 * CALL + arrays + 2 * (FLOP * cells * size + factor(size))


def elapsed(work: float, n_tasks: float = float("inf")) -> float:
    """The time that all threads take for this work, if it splits into `n_tasks` at most."""
    return work / min(parallel.thread_count(), n_tasks)

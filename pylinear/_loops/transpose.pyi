from pylinear._loops.rows import Rows
from pylinear.arrays import Array

def scatter(
    X: Rows, cursors: Array, values: Array, row_numbers: Array, start: int, stop: int
) -> None: ...
def keep_rows(
    columns: Rows, features: Array, is_kept: Array, values: Array, indices: Array, starts: Array
) -> None: ...

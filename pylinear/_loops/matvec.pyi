from pylinear._loops.rows import Rows
from pylinear.arrays import Array

def dot(X: Rows, W: Array, out: Array, scratch: Array, start: int, stop: int) -> None: ...
def add_by_target(
    X: Rows, R: Array, V: Array | None, out: Array, start: int, stop: int
) -> None: ...

from pylinear.arrays import Array

def merge(
    original: Array, copies: Array, scales: Array | None, out: Array, start: int, stop: int
) -> float: ...

from pylinear.arrays import Array

WIDTH: int

def rotate(rows: Array, signs: Array, scratch: Array, out: Array) -> None: ...

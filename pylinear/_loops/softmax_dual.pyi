from pylinear._loops.ascent import Ascent
from pylinear.arrays import Array

class SoftmaxDual(Ascent):
    def __init__(self, table: Array, duals: Array, scratch: Array) -> None: ...

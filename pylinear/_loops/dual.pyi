from pylinear._loops.ascent import Ascent
from pylinear.arrays import Array

class Dual(Ascent):
    def __init__(self, table: Array, targets: Array, regression: bool, squared: bool) -> None: ...

from pylinear._loops.ascent import Ascent
from pylinear.arrays import Array

class LogisticDual(Ascent):
    def __init__(self, table: Array) -> None: ...

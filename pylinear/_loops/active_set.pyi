from pylinear._loops.rows import Rows
from pylinear.arrays import Array

class Quadratics:
    def __init__(
        self,
        X: Rows,
        labels: Array,
        row_weights: Array,
        table: Array,
        regression: bool,
        pieces: Array,
        grams: Array,
        linear: Array,
        constant: Array,
    ) -> None: ...
    def follow(
        self, targets: Array, scores: Array, n_moved: Array, start: int, stop: int
    ) -> None: ...

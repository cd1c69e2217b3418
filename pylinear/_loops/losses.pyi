from pylinear.arrays import Array

class Terms:
    def __init__(
        self,
        labels: Array,
        row_weights: Array | None,
        table: Array,
        multipliers: Array | None,
        logistic: bool,
        regression: bool,
        margin: float,
        cap: float,
    ) -> None: ...
    def evaluate(
        self, scores: Array, duals: Array, curvature: Array, sums: Array, start: int, stop: int
    ) -> None: ...
    def along(
        self, scores: Array, changes: Array, steps: Array, sums: Array, start: int, stop: int
    ) -> None: ...

from pylinear.arrays import Array

class SoftmaxTerms:
    def __init__(self, classes: Array, costs: Array) -> None: ...
    def evaluate(
        self, scores: Array, duals: Array, curvature: Array, sums: Array, start: int, stop: int
    ) -> None: ...
    def along(
        self, scores: Array, changes: Array, steps: Array, sums: Array, start: int, stop: int
    ) -> None: ...

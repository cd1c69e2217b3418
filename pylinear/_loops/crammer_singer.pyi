from pylinear._loops.ascent import Ascent
from pylinear.arrays import Array

class Joint:
    def __init__(self, classes: Array, costs: Array, scratch: Array, free: Array) -> None: ...
    def evaluate(
        self,
        scores: Array,
        multipliers: Array | None,
        al_penalty: float,
        duals: Array,
        curvature: Array,
        sums: Array,
        start: int,
        stop: int,
    ) -> None: ...
    def along(
        self,
        scores: Array,
        multipliers: Array | None,
        al_penalty: float,
        changes: Array,
        step: float,
        sums: Array,
        start: int,
        stop: int,
    ) -> None: ...

class JointDual(Ascent):
    def __init__(
        self,
        joint: Joint,
        squares: Array,
        duals: Array,
        watched: Array,
        chosen: Array,
        changes: Array,
    ) -> None: ...

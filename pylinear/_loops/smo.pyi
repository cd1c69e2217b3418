from pylinear.arrays import Array

class Smo:
    def __init__(
        self,
        aims: Array,
        costs: Array,
        duals: Array,
        scores: Array,
        band: float,
        bias_square: float,
        regression: bool,
        squared: bool,
    ) -> None: ...
    def survey(
        self, intercept: float, rises: Array, falls: Array
    ) -> tuple[float, float, float]: ...
    def select(
        self,
        slopes: Array,
        slots: Array,
        least_slope: float,
        least_quota: int,
        growth: float,
        chosen: Array,
    ) -> tuple[int, int]: ...
    def ascend(
        self,
        cache: Array,
        slots: Array,
        members: Array,
        gram: Array,
        vectors: Array,
        duals: Array,
        shifts: Array,
        intercept: float,
        unit: float,
        target: float,
        max_steps: int,
    ) -> tuple[int, float]: ...

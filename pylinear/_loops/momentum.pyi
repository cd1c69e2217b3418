from pylinear.arrays import Array

def extrapolate(
    duals: Array,
    last: Array,
    caps: Array,
    momentum: float,
    is_coupled: bool,
    shortfalls: Array,
    is_short: Array,
    start: int,
    stop: int,
) -> None: ...

from pylinear.arrays import Array

def follow(
    curvature: Array,
    targets: Array,
    columns: Array,
    units: Array,
    least: Array,
    leeway: float,
    held: Array,
    changes: Array,
    counts: Array,
    start: int,
    stop: int,
) -> None: ...

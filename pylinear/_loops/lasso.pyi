from collections.abc import Callable

from pylinear._loops.rows import Rows
from pylinear.arrays import Array

FEATURE_FIELDS: list[str]

def descend_on_gram(
    gram: Rows,
    diagonal: Array,
    penalties: Array,
    w: Array,
    gradient: Array,
    order: Array,
    max_sweeps: int,
    enough: float,
) -> tuple[int, bool]: ...

class Sweeper:
    samples: Array
    unit: float
    total_curvature: float
    felt_mean: float
    stored_mean: float
    mean: float
    anchor: float
    stiffness: float
    n_sweeps: int
    def __init__(
        self,
        fetch: Callable[[int], Rows],
        bounds: Array,
        features: Array,
        table: Array,
        samples: Array,
        unit: float,
        total_curvature: float,
    ) -> None: ...
    def read(self, block: int) -> None: ...
    def measure(self, reach: float, first: int, start: int, stop: int) -> None: ...
    def sweep(self, order: Array) -> float: ...
    def accelerate(self, order: Array, count: int, enough: float, previous: Array) -> bool: ...
    def project(self, order: Array) -> float: ...

from pylinear._loops.rows import Rows
from pylinear.arrays import Array

N_FEATURE_FIELDS: int

def sweep_gram(
    gram: Rows,
    diagonal: Array,
    penalties: Array,
    w: Array,
    gradient: Array,
    order: Array,
    seed: int,
) -> float: ...
def keep_rows(
    columns: Rows, features: Array, is_kept: Array, values: Array, indices: Array, starts: Array
) -> None: ...

class Columns:
    def __init__(
        self,
        columns: Rows,
        features: Array,
        table: Array,
        samples: Array,
        unit: float,
        total_curvature: float,
    ) -> None: ...
    def measure(self, reach: float, start: int, stop: int) -> None: ...
    def sweep(self, order: Array, seed: int) -> float: ...
    def has_turned(self) -> bool: ...
    def extrapolate(self, momentum: float, last_weighted: Array) -> None: ...

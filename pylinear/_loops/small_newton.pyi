from pylinear._loops.losses import Terms
from pylinear._loops.rows import Rows
from pylinear.arrays import Array

def descend(
    X: Rows,
    terms: Terms,
    W: Array,
    al_penalty: Array,
    multipliers: Array,
    has_kinks: bool,
    n_penalised: int,
    value_at_zero: Array,
    tolerance: float,
    max_steps: int,
) -> int: ...

from pylinear._loops.losses import Terms
from pylinear._loops.rows import Rows
from pylinear._loops.softmax import SoftmaxTerms
from pylinear.arrays import Array
from pylinear.objectives.penalties import Penalty

class SmallNewton:
    def __init__(
        self,
        X: Rows,
        terms: Terms | SoftmaxTerms,
        penalty: Penalty,
        W: Array,
        has_kinks: bool,
        al_penalty: Array,
        multipliers: Array,
    ) -> None: ...
    def descend(self, value_at_zero: Array, tolerance: float, max_steps: int) -> int: ...

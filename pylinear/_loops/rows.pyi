from pylinear.arrays import Array

class Rows:
    def __init__(
        self,
        values: Array,
        indices: Array | None,
        starts: Array | None,
        n_stored: int,
        bias: float,
        unit: float = ...,
    ) -> None: ...

from pylinear.arrays import Array

def encode(
    indices: Array, least_large: int, keys: Array, serials: Array, n_large: int, codes: Array
) -> int: ...
def mark(origin: int, seen: Array, codes: Array) -> None: ...
def decode(origin: int, columns: Array, codes: Array) -> None: ...
def keep_known(
    ends: Array,
    indices: Array,
    values: Array,
    small_columns: Array,
    keys: Array,
    serials: Array,
    n_small: int,
    starts: Array,
    columns: Array,
    kept_values: Array,
) -> None: ...
def expand_rows(
    starts: Array, columns: Array, n_columns: int, first_row: int, stop_row: int, values: Array
) -> None: ...

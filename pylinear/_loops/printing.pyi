from pylinear.arrays import Array

MAX_DIGITS: int
LABEL_ROOM: int
NUMBER_ROOM: int

def print_rows(
    values: Array, n_digits: int, labels: Array, trailing_space: bool, text: Array
) -> int: ...

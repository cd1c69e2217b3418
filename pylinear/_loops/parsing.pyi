from pylinear.arrays import Array

PADDING: int
ERROR_VALUES: bytes

def parse_rows(
    text: bytearray,
    size: int,
    labelled: bool,
    whole_labels: bool,
    unknown_labels: bool,
    least_allowed: int,
    labels: Array,
    ends: Array,
    indices: Array,
    values: Array,
) -> tuple[int, int, int, int, int, int]: ...
def parse_numbers(
    text: bytearray, size: int, one_per_line: bool, least_allowed: float, values: Array
) -> tuple[int, int, int]: ...

"""Bare numbers as text, read and printed exactly and in any locale."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from pylinear._loops.parsing import parse_numbers
from pylinear.arrays import Array
from pylinear.formats.chunks import BadLine, Chunk, parse_chunks
from pylinear.formats.source import Source
lazy from pylinear._loops.printing import LABEL_ROOM, MAX_DIGITS, NUMBER_ROOM, print_rows
lazy from pylinear.formats.diagnosis import explain_number


def format_rows(
    values: Array, digits: int, *, labels: Array | None = None, trailing_space: bool = False
) -> bytes:
    """A line per row of `values`, each number as C's `%.{digits}g`, after the label if any."""
    n_rows, n_columns = values.shape
    if not 1 <= digits <= MAX_DIGITS or (labels is not None and len(labels) != n_rows):
        raise ValueError(f"need 1 to {MAX_DIGITS} digits, and as many labels as rows")
    labels = np.ascontiguousarray([] if labels is None else labels, np.int64)
    text = np.empty(n_rows * (LABEL_ROOM + n_columns * (digits + NUMBER_ROOM)), np.uint8)
    values = np.ascontiguousarray(values, np.float64)
    return text[: print_rows(values, digits, labels, trailing_space, text)].tobytes()


def read_numbers(
    source: Source, describe: Callable[[int, str], str], *, row_weights: bool = False
) -> Iterator[Array]:
    """Yield the rest of a source as finite numbers; row weights are one per line, and from 0 up."""

    def parse(chunk: Chunk) -> tuple[int, Array]:
        values = np.empty(chunk.size // len("1 ") + 1)
        least = 0 if row_weights else -math.inf
        position, n_lines, count = parse_numbers(*chunk, row_weights, least, values)
        if position < chunk.size:
            raise BadLine(n_lines, explain_number(*chunk.line_around(position)))
        return n_lines, values[:count]

    return parse_chunks(source, parse, describe)

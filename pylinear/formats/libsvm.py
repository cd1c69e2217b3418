"""The reader of data files: whole, in tables that fit a budget, or as a stream."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.formats import chunks
from pylinear.formats.columns import Alignment, squares_outside
from pylinear.formats.numbers import read_numbers
from pylinear.formats.rows import Labels, ParsedRows, RowReader, wrong_format
from pylinear.formats.source import open_source
from pylinear.formats.table import Table, gather, narrowed
from pylinear.matrix import Stored

__all__ = ["Batch", "Labels", "Table", "map_rows", "read_row_weights", "read_table", "read_tables"]


CANNOT_OPEN = "can't open input file"
NO_ROWS = "{} has no rows: it is empty, or holds only comments"


class Batch(NamedTuple):
    """Consecutive rows of a file, in given columns."""

    X: Stored
    y: Array | None  # NaN where a label is unknown
    index_range: tuple[int, int]  # as in `ParsedRows`, so other indices count too
    unseen: Array | None  # if asked for: each row's squared length outside the columns


def read_table(path: str, labels: Labels) -> Table:
    (table,) = read_tables(path, labels, math.inf)
    return table


def read_tables(
    path: str,
    labels: Labels,
    max_entries: float,
    span: tuple[int, int] | None = None,
    *,
    first_entries: float | None = None,
    max_line_bytes: int | None = None,
) -> Iterator[Table]:
    """Read consecutive tables, each with columns of its own.

    A table's rows and stored values number `max_entries` at most, or `first_entries` for the
    first, unless it ends with one long row. `span` picks the rows that start in a range of bytes.
    """
    first_entries = first_entries or max_entries
    chunk_bytes = int(max(1, min(chunks.CHUNK_BYTES, max_entries, first_entries)))
    with open_source(path, CANNOT_OPEN) as source:
        if span:
            chunks.restrict_to_lines(source, *span)
        reader = RowReader(source, labels)
        batches = reader.map(narrowed, chunks.Cutting(chunk_bytes, max_line_bytes))
        yield from gather(batches, source.size, chain([first_entries], repeat(max_entries)))
    if not reader.found_rows and not span:
        raise PylinearError(NO_ROWS.format(source.name))


def map_rows[Result](
    path: str,
    feature_ids: Array,
    function: Callable[[Batch], Result],
    refuse_index_zero: bool,
    measure_unseen: bool = False,
    chunk_bytes: int | None = None,
) -> Iterator[Result]:
    """Yield `function(batch)`, called on threads; rows of a pipe are yielded as they arrive."""
    alignment = Alignment(feature_ids)

    def apply(rows: ParsedRows) -> Result:
        X, y = alignment.apply(rows), None if rows.labels is None else rows.labels.copy()
        unseen = None
        if measure_unseen and X.n_entries < len(rows.values):
            unseen = squares_outside(feature_ids, rows.ends, rows.indices, rows.values)
        rows.release()
        return function(Batch(X, y, (rows.least_index, rows.greatest_index), unseen))

    with open_source(path, CANNOT_OPEN) as source:
        reader = RowReader(source, Labels.OPTIONAL, refuse_index_zero=refuse_index_zero)
        yield from reader.map(apply, chunks.Cutting(chunk_bytes, promptly=True))


def read_row_weights(path: str) -> Array:
    """Read one number from 0 up per line."""
    with open_source(path, "can't open weight file") as source:
        parts = read_numbers(source, partial(wrong_format, source), row_weights=True)
        return np.concatenate([np.empty(0), *parts])

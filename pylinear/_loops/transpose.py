# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Making sparse columns."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t
from cython.cimports.pylinear._loops.cpu import prefetch
from cython.cimports.pylinear._loops.rows import Row, Rows, column_at, row_at, value_at

Index = cython.typedef(cython.Py_ssize_t)
Real = cython.fused_type(cython.float, cython.double)


def scatter(
    X: Rows,
    cursors: int64_t[::1],
    values: Real[::1],
    row_numbers: int32_t[::1],
    start: Index,
    stop: Index,
):
    """Write each entry of these rows at its column's cursor, and advance that; −1 drops it."""
    i: Index
    p: Index
    with cython.nogil:
        for i in range(start, stop):
            row: Row = row_at(X, min(i + 2, stop - 1))
            for p in range(min(row.length, 256)):  # nearly every access would miss the cache
                prefetch(cython.address(cursors[column_at(cython.address(row), p)]))
            row = row_at(X, min(i + 1, stop - 1))
            for p in range(min(row.length, 256)):
                ahead: Index = cursors[column_at(cython.address(row), p)]
                prefetch(cython.address(values[ahead]))
                prefetch(cython.address(row_numbers[ahead]))
            row = row_at(X, i)
            for p in range(row.length):
                column: Index = column_at(cython.address(row), p)
                cursor: Index = cursors[column]
                if cursor < 0:
                    continue
                values[cursor] = value_at(cython.address(row), p)
                row_numbers[cursor] = cython.cast(int32_t, i)
                cursors[column] = cursor + 1


def keep_rows(
    columns: Rows,
    features: cython.const[int64_t][::1],
    is_kept: cython.const[uint8_t][::1],
    values: Real[::1],
    indices: int32_t[::1],
    starts: int64_t[::1],
):
    """Copy the entries that these features have in kept rows. The outputs need a spare place."""
    j: Index
    p: Index
    size: Index = 0
    with cython.nogil:
        for j in range(features.shape[0]):
            column: Row = row_at(columns, features[j])
            for p in range(column.length):
                values[size] = value_at(cython.address(column), p)
                indices[size] = column.indices[p]
                size += is_kept[column.indices[p]]
            starts[j + 1] = size

# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Loops that turn a file's indices into columns.

Large indices live in a hash table with linear probing: `keys` holds an index in each used slot
and 0 in the others, its length is a power of two, and it is never full.
"""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint16_t, uint64_t
from cython.cimports.pylinear._loops.cpu import prefetch

Code = cython.fused_type(int32_t, uint16_t)
Real = cython.fused_type(cython.float, cython.double)

GOLDEN_RATIO = cython.declare(uint64_t, 0x9E3779B97F4A7C15)  # times 2⁶⁴; Knuth's multiplier
LOOKAHEAD = cython.declare(cython.Py_ssize_t, 16)  # entries; enough to hide a cache miss


def encode(
    indices: cython.const[int64_t][::1],
    least_large: int64_t,
    keys: int64_t[::1],
    serials: int32_t[::1],
    n_large: int32_t,
    codes: int32_t[::1],
):
    """Code a small index as itself and the n-th large one as -n; return how many are large."""
    mask: uint64_t = keys.shape[0] - 1
    i: cython.Py_ssize_t
    slot: uint64_t
    with cython.nogil:
        for i in range(indices.shape[0]):
            if indices[i] < least_large:
                codes[i] = cython.cast(int32_t, indices[i])
                continue
            if i + LOOKAHEAD < indices.shape[0]:
                slot = scramble(indices[i + LOOKAHEAD]) & mask
                prefetch(cython.address(keys[slot]))
                prefetch(cython.address(serials[slot]))
            slot = find_slot(cython.address(keys[0]), mask, indices[i])
            if keys[slot] == 0:
                n_large += 1
                keys[slot], serials[slot] = indices[i], n_large
            codes[i] = -serials[slot]
    return n_large


def mark(origin: cython.Py_ssize_t, seen: cython.uchar[::1], codes: cython.const[Code][::1]):
    """Set `seen[origin + code]` for every code."""
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(codes.shape[0]):
            if not seen[origin + codes[i]]:  # threads that all wrote would fight over cache lines
                seen[origin + codes[i]] = 1


def decode(origin: cython.Py_ssize_t, columns: cython.const[int32_t][::1], codes: Code[::1]):
    """Replace every code by `columns[origin + code]`."""
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(codes.shape[0]):
            codes[i] = columns[origin + codes[i]]


def keep_known(
    ends: cython.const[int64_t][::1],
    indices: cython.const[int64_t][::1],
    values: cython.const[cython.double][::1],
    small_columns: cython.const[int32_t][::1],
    keys: cython.const[int64_t][::1],
    serials: cython.const[int32_t][::1],
    n_small: int32_t,
    starts: int64_t[::1],
    columns: int32_t[::1],
    kept_values: cython.double[::1],
):
    """Copy the entries whose index has a column, as CSR.

    A small index has column `small_columns[index]`, or none if that is -1. The large ones follow
    the `n_small` small ones in the order of their serial numbers.
    """
    mask: uint64_t = keys.shape[0] - 1
    kept: cython.Py_ssize_t = 0
    entry: cython.Py_ssize_t = 0
    row: cython.Py_ssize_t
    column: int32_t
    slot: uint64_t
    with cython.nogil:
        starts[0] = 0
        for row in range(ends.shape[0]):
            while entry < ends[row]:
                if indices[entry] < small_columns.shape[0]:
                    column = small_columns[indices[entry]]
                else:
                    slot = find_slot(cython.address(keys[0]), mask, indices[entry])
                    column = n_small + serials[slot] - 1 if keys[slot] else -1
                columns[kept], kept_values[kept] = column, values[entry]
                kept += column >= 0
                entry += 1
            starts[row + 1] = kept


def expand_rows(
    starts: cython.const[int64_t][::1],
    columns: cython.const[Code][::1],
    n_columns: cython.Py_ssize_t,
    first_row: cython.Py_ssize_t,
    stop_row: cython.Py_ssize_t,
    values: Real[::1],
):
    """Move sorted CSR rows to their dense places in the same array; later rows must go first."""
    row: cython.Py_ssize_t
    column: cython.Py_ssize_t
    entry: cython.Py_ssize_t
    with cython.nogil:
        for row in range(stop_row - 1, first_row - 1, -1):
            entry = starts[row + 1] - 1
            for column in range(n_columns - 1, -1, -1):
                if entry >= starts[row] and columns[entry] == column:
                    values[row * n_columns + column] = values[entry]
                    entry -= 1
                else:
                    values[row * n_columns + column] = 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_slot(
    keys: cython.pointer[cython.const[int64_t]], mask: uint64_t, index: int64_t
) -> uint64_t:
    """The slot that holds the index, or the free one where it belongs."""
    slot: uint64_t = scramble(index) & mask
    while keys[slot] != 0 and keys[slot] != index:
        slot = (slot + 1) & mask
    return slot


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def scramble(index: uint64_t) -> uint64_t:
    """Two rounds, so that indices which differ only in their high bits spread too."""
    index *= GOLDEN_RATIO
    return (index ^ index >> 32) * GOLDEN_RATIO >> 32

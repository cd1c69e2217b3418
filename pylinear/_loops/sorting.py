# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Putting a row's entries in order, by heapsort: it needs no memory, and no order makes it slow."""

import cython
from cython.cimports.libc.stdint import int64_t

Index = cython.typedef(cython.Py_ssize_t)
Entries = cython.struct(indices=cython.pointer[int64_t], values=cython.p_double)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def sort_entries(
    indices: cython.pointer[int64_t], values: cython.p_double, length: Index
) -> int64_t:
    """Returns the least index that appears twice, or -1."""
    entries: Entries = Entries(indices, values)
    i: Index
    for i in range(length // 2 - 1, -1, -1):
        sift_down(entries, i, length)
    for i in range(length - 1, 0, -1):
        swap(entries, 0, i)
        sift_down(entries, 0, i)
    for i in range(1, length):
        if indices[i] == indices[i - 1]:
            return indices[i]
    return -1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sift_down(entries: Entries, parent: Index, length: Index) -> cython.void:
    child: Index = 2 * parent + 1
    while child < length:
        if child + 1 < length:
            child += entries.indices[child + 1] > entries.indices[child]
        if entries.indices[parent] >= entries.indices[child]:
            break
        swap(entries, parent, child)
        parent, child = child, 2 * child + 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def swap(entries: Entries, i: Index, j: Index) -> cython.void:
    entries.indices[i], entries.indices[j] = entries.indices[j], entries.indices[i]
    entries.values[i], entries.values[j] = entries.values[j], entries.values[i]

# What every sweep over rows in random order shares.
from libc.stdint cimport int32_t, uint64_t

from pylinear._loops.rows cimport Rows


cdef inline void shuffle(
    int32_t *order, Py_ssize_t size, Py_ssize_t run, uint64_t seed
) noexcept nogil:
    """Fisher-Yates on runs of neighbours, drawing from the high bits of Knuth's MMIX generator."""
    cdef Py_ssize_t position, other, i
    for position in range(size // run - 1, 0, -1):
        seed = seed * 6364136223846793005ULL + 1442695040888963407ULL
        other = ((seed >> 32) * <uint64_t>(position + 1)) >> 32
        for i in range(run):
            order[position * run + i], order[other * run + i] = (
                order[other * run + i], order[position * run + i]
            )


cdef inline Py_ssize_t look_ahead(
    Rows X, const int32_t *order, Py_ssize_t position, Py_ssize_t size
) noexcept nogil:
    """Prefetch the coming rows, in two stages; return a row whose state is worth prefetching."""
    cdef Py_ssize_t far = order[min(position + 10, size - 1)]
    X.prefetch_start(far)
    X.prefetch_entries(order[min(position + 5, size - 1)])
    return far

# What every sweep over rows in random order shares.
from libc.stdint cimport int32_t, uint64_t

from pylinear._loops.rows cimport Rows


cdef inline Py_ssize_t draw(uint64_t *seed, Py_ssize_t count) noexcept nogil:
    """A number below `count`, from the high bits of Knuth's MMIX generator."""
    seed[0] = seed[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return ((seed[0] >> 32) * <uint64_t>count) >> 32


cdef inline void shuffle(
    int32_t *order, Py_ssize_t size, Py_ssize_t run, uint64_t seed
) noexcept nogil:
    """Fisher-Yates on runs of neighbours, and within each: a fixed order there would be slow."""
    cdef Py_ssize_t position, other, i
    cdef int32_t *first
    for position in range(size // run - 1, -1, -1):
        first, other = order + position * run, draw(&seed, position + 1)
        for i in range(run):
            first[i], order[other * run + i] = order[other * run + i], first[i]
        for i in range(1, run):
            other = draw(&seed, i + 1)
            first[i], first[other] = first[other], first[i]


cdef inline Py_ssize_t look_ahead(
    Rows X, const int32_t *order, Py_ssize_t position, Py_ssize_t size
) noexcept nogil:
    """Prefetch the coming rows, in two stages; return a row whose state is worth prefetching."""
    cdef Py_ssize_t far = order[min(position + 10, size - 1)]
    X.prefetch_start(far)
    X.prefetch_entries(order[min(position + 5, size - 1)])
    return far

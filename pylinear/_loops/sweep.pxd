# What every sweep over rows in random order shares.
from libc.stdint cimport int32_t, uint64_t

from pylinear._loops.rows cimport Rows


cdef inline Py_ssize_t draw(uint64_t *seed, Py_ssize_t count) noexcept nogil:
    """A number below `count`, from the high bits of Knuth's MMIX generator."""
    seed[0] = seed[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return ((seed[0] >> 32) * <uint64_t>count) >> 32


cdef inline void shuffle(int32_t *order, Py_ssize_t size, uint64_t seed) noexcept nogil:
    """Fisher-Yates."""
    cdef Py_ssize_t position, other
    for position in range(size - 1, -1, -1):
        other = draw(&seed, position + 1)
        order[position], order[other] = order[other], order[position]


cdef inline Py_ssize_t look_ahead(
    Rows X, const int32_t *order, Py_ssize_t position, Py_ssize_t size
) noexcept nogil:
    """Prefetch the coming rows, in two stages; return a row whose state is worth prefetching."""
    cdef Py_ssize_t far = order[min(position + 10, size - 1)]
    X.prefetch_start(far)
    X.prefetch_entries(order[min(position + 5, size - 1)])
    return far

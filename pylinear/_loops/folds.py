# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The shuffle behind LIBLINEAR's folds, driven by glibc's `rand()` at its default seed."""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t

Index = cython.typedef(cython.Py_ssize_t)


def shuffle(order: int64_t[::1]):
    """Exchange each position with itself or a later one.

    The generator is tₙ = tₙ₋₃₁ + tₙ₋₃ modulo 2³², of which the last 31 terms are kept in a ring.
    """
    ring = cython.declare(uint32_t[31])
    n: Index
    term: int64_t = 1
    with cython.nogil:
        for n in range(31):
            ring[n] = cython.cast(uint32_t, term)
            term = 16807 * term % 2147483647
        for n in range(34, 344 + order.shape[0]):
            ring[n % 31] += ring[(n - 3) % 31]
            if n >= 344:
                i: Index = n - 344
                other: Index = i + (ring[n % 31] >> 1) % (order.shape[0] - i)
                order[i], order[other] = order[other], order[i]

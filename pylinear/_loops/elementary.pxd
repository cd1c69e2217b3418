# cython: cdivision=True
# What the logistic loss needs of exp and log, to a few units in the last place. Unlike the C
# library's functions, these have no branch or call, so a loop over them can be vectorised.
from libc.stdint cimport uint64_t
from libc.string cimport memcpy


cdef inline double decay(double x) noexcept nogil:
    """e⁻ˣ for x ≥ 0, as 2⁻ⁿ·eʳ with |r| ≤ ½·ln 2; 0 where that would be subnormal."""
    cdef double whole = 6755399441055744.0  # 1.5·2⁵²: adding it rounds, and leaves n in the low bits
    cdef double shifted = min(x, 708.0) * 1.4426950408889634 + whole
    cdef double n = shifted - whole
    # ln 2 comes in two parts, of which n times the first is exact (Cody and Waite, 1980).
    cdef double r = (n * 0.693359375 - x) - n * 2.1219444005469058e-4
    cdef double series = 0, coefficient = 1.0 / 479001600, power
    cdef uint64_t bits
    cdef int k
    for k in range(12, -1, -1):
        series = series * r + coefficient
        coefficient *= k
    memcpy(&bits, &shifted, 8)
    bits = (1023 - bits) << 52
    memcpy(&power, &bits, 8)
    return 0.0 if x > 708 else series * power


cdef inline double log_one_plus(double x) noexcept nogil:
    """For 0 ≤ x ≤ 1, as 2·artanh(x / (2 + x))."""
    cdef double ratio = x / (2 + x), square = ratio * ratio, series = 0
    cdef int k
    for k in range(15, -1, -1):
        series = series * square + 2.0 / (2 * k + 1)
    return ratio * series

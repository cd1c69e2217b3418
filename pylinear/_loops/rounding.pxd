from libc.stdint cimport int64_t, uint64_t


cdef double convert_long_number(
    uint64_t mantissa,
    int64_t power,
    int64_t n_digits,
    const unsigned char *first,
    const unsigned char *after,
) noexcept nogil

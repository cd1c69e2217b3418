# cython: cdivision=True
# A dot product whose partial sums the compiler may keep in vector registers.
ctypedef fused Factor:
    signed char
    float
    double


cdef inline double inner(const Factor *first, const double *second, Py_ssize_t size) noexcept nogil:
    cdef double sums[16]
    cdef double total = 0
    cdef Py_ssize_t lane
    if size >= 32:
        for lane in range(16):  # four AVX2 registers, to hide the adder's latency
            sums[lane] = 0
        for _ in range(size // 16):
            for lane in range(16):
                sums[lane] += first[lane] * second[lane]
            first += 16
            second += 16
        for lane in range(4):
            total += (sums[lane] + sums[lane + 4]) + (sums[lane + 8] + sums[lane + 12])
        size %= 16
    for lane in range(size):
        total += first[lane] * second[lane]
    return total

from libc.stdint cimport int32_t

from pylinear._loops.rows cimport Rows


cdef struct Step:
    double rise  # of the dual objective
    double gap  # the row's share of the duality gap, before the step
    double gradient  # the steepest feasible ascent; negative if a bound holds the row
    bint is_active


cdef class Ascent:
    cdef Rows X
    cdef double *W
    cdef Py_ssize_t stride
    cdef bint is_wide
    cdef const float *damping
    cdef object kept_damping
    cdef double bias_damping
    cdef Rows added  # X, but with its bias damped
    cdef object kept_places
    cdef object weights
    cdef int32_t[::1] active
    cdef int32_t[::1] eager
    cdef float[::1] rises
    cdef public Py_ssize_t n_active

    cdef void prefetch(self, Py_ssize_t far, Py_ssize_t near) noexcept nogil
    cdef void prefetch_weights(self, Py_ssize_t i, Py_ssize_t column) noexcept nogil
    cdef void add(self, Py_ssize_t i, Py_ssize_t column, double scale) noexcept nogil
    cdef void add_lanes(self, Py_ssize_t i, const double *scales) noexcept nogil
    cdef Step step(self, Py_ssize_t i, double threshold) noexcept nogil
    cdef double revisit(self, Py_ssize_t size, double least) noexcept nogil

from libc.stdint cimport int64_t


cdef int64_t sort_entries(int64_t *indices, double *values, Py_ssize_t length) noexcept nogil

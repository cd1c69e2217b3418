cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t


cdef struct Row:
    const double *doubles
    const float *singles
    const signed char *bytes
    double unit  # what 1 stands for in `bytes`
    const int32_t *indices
    const uint16_t *short_indices
    Py_ssize_t length


@cython.final
cdef class Rows:
    cdef object arrays
    cdef const double *doubles
    cdef const float *singles
    cdef const signed char *bytes
    cdef double unit
    cdef const int32_t *indices
    cdef const uint16_t *short_indices
    cdef const int64_t *starts
    cdef const int32_t *places  # if given, row i is stored as row places[i]
    cdef Py_ssize_t n_stored
    cdef Py_ssize_t width
    cdef double bias

    cdef void prefetch_start(self, Py_ssize_t i) noexcept nogil
    cdef void prefetch_entries(self, Py_ssize_t i) noexcept nogil
    cdef double dot(self, Py_ssize_t i, const double *w) noexcept nogil
    cdef void add(self, Py_ssize_t i, double scale, double *w) noexcept nogil
    cdef double dot_strided(self, Py_ssize_t i, const double *w, Py_ssize_t stride) noexcept nogil
    cdef void add_strided(
        self, Py_ssize_t i, double scale, const float *damping, double *w, Py_ssize_t stride
    ) noexcept nogil
    cdef void add_outer(self, Py_ssize_t i, double scale, double *gram) noexcept nogil
    cdef void expand_float(self, Py_ssize_t i, double scale, float *out) noexcept nogil
    cdef void dot_many(self, Py_ssize_t i, const double *W, Py_ssize_t k, double *out) noexcept nogil
    cdef void add_many(
        self, Py_ssize_t i, const double *scales, Py_ssize_t k, double *W, bint squared
    ) noexcept nogil


cdef inline Row row_at(Rows X, Py_ssize_t i) noexcept nogil:
    """Not a method: returning a Row from another module takes longer than a short row's work."""
    cdef Row row
    i = X.places[i] if X.places else i
    cdef Py_ssize_t start = X.starts[i] if X.starts else i * X.n_stored
    row.length = X.starts[i + 1] - start if X.starts else X.n_stored
    row.indices = X.indices + start if X.indices else NULL
    row.short_indices = X.short_indices + start if X.short_indices else NULL
    row.doubles = X.doubles + start if X.doubles else NULL
    row.singles = X.singles + start if X.singles else NULL
    row.bytes, row.unit = X.bytes + start if X.bytes else NULL, X.unit
    return row


cdef inline double value_at(const Row *row, Py_ssize_t position) noexcept nogil:
    if row.bytes:
        return row.unit * row.bytes[position]
    return row.doubles[position] if row.doubles else row.singles[position]


cdef inline Py_ssize_t column_at(const Row *row, Py_ssize_t position) noexcept nogil:
    if row.short_indices:
        return row.short_indices[position]
    return row.indices[position] if row.indices else position

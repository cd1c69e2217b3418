# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Operations on one row: with `matvec`, the only compiled code that knows how rows are stored.

Values are float32 or float64, dense or sparse, or dense 8-bit multiples of a unit. The arithmetic
is always float64.
"""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint16_t
from cython.cimports.pylinear._loops.cpu import dispatched, prefetch
from cython.cimports.pylinear._loops.lanes import inner

Index = cython.typedef(cython.Py_ssize_t)
Real = cython.fused_type(cython.schar, cython.float, cython.double)
Column = cython.fused_type(int32_t, uint16_t)

CACHE_LINE = cython.declare(cython.const[Index], 64)
STREAM_AHEAD = cython.declare(cython.const[Index], 256)
PREFETCHED_ENTRIES = cython.declare(cython.const[Index], 96)


@cython.final
@cython.cclass
class Rows:
    """Rows of `n_stored` columns, followed by a constant one if `bias` is not negative.

    `values` is flat. Dense rows have no `indices` and no `starts`.
    """

    def __init__(self, values, indices, starts, n_stored: Index, bias: cython.double, unit=1.0):
        self.arrays = (values, indices, starts)
        self.n_stored = n_stored
        self.width = n_stored + (bias >= 0)
        self.bias, self.unit = max(bias, 0), unit
        if values.itemsize == 1:
            small: cython.const[cython.schar][::1] = values
            self.bytes = cython.address(small[0])
        elif values.itemsize == 8:
            doubles: cython.const[cython.double][::1] = values
            self.doubles = cython.address(doubles[0])
        else:
            singles: cython.const[cython.float][::1] = values
            self.singles = cython.address(singles[0])
        if indices is None:
            return
        start_view: cython.const[int64_t][::1] = starts
        self.starts = cython.address(start_view[0])
        if indices.itemsize == 4:
            index_view: cython.const[int32_t][::1] = indices
            self.indices = cython.address(index_view[0])
        else:
            short_view: cython.const[uint16_t][::1] = indices
            self.short_indices = cython.address(short_view[0])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def prefetch_start(self, i: Index) -> cython.void:
        if self.starts:
            _prefetch_bytes(self.starts + (self.places[i] if self.places else i), 16)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def prefetch_entries(self, i: Index) -> cython.void:
        row = row_at(self, i)  # noqa: F821
        length: Index = min(row.length, PREFETCHED_ENTRIES)
        if row.bytes:
            _prefetch_bytes(row.bytes, length)
        elif row.doubles:
            _prefetch_bytes(row.doubles, 8 * length)
        else:
            _prefetch_bytes(row.singles, 4 * length)
        if row.indices:
            _prefetch_bytes(row.indices, 4 * length)
        elif row.short_indices:
            _prefetch_bytes(row.short_indices, 2 * length)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def dot(self, i: Index, w: cython.p_const_double) -> cython.double:
        """xᵢ·w"""
        row = row_at(self, i)  # noqa: F821
        total: cython.double = 0
        if row.bytes:
            _dot(row.bytes, row.indices, row.length, w, cython.address(total))
            total *= row.unit
        elif row.doubles and row.short_indices:
            _dot(row.doubles, row.short_indices, row.length, w, cython.address(total))
        elif row.doubles:
            _dot(row.doubles, row.indices, row.length, w, cython.address(total))
        elif row.short_indices:
            _dot(row.singles, row.short_indices, row.length, w, cython.address(total))
        else:
            _dot(row.singles, row.indices, row.length, w, cython.address(total))
        return total + self.bias * w[self.n_stored] if self.bias else total

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add(self, i: Index, scale: cython.double, w: cython.p_double) -> cython.void:
        """w += scale·xᵢ"""
        row = row_at(self, i)  # noqa: F821
        if row.bytes:
            _add(row.bytes, row.indices, row.length, scale * row.unit, w)
        elif row.doubles and row.short_indices:
            _add(row.doubles, row.short_indices, row.length, scale, w)
        elif row.doubles:
            _add(row.doubles, row.indices, row.length, scale, w)
        elif row.short_indices:
            _add(row.singles, row.short_indices, row.length, scale, w)
        else:
            _add(row.singles, row.indices, row.length, scale, w)
        if self.bias:
            w[self.n_stored] += scale * self.bias

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def dot_strided(self, i: Index, w: cython.p_const_double, stride: Index) -> cython.double:
        """xᵢ·w, where w is a column of a matrix that has `stride` of them."""
        row = row_at(self, i)  # noqa: F821
        total: cython.double = 0
        if row.bytes:
            _dot_strip(row.bytes, row.indices, row.length, w, stride, cython.address(total), 1)
            total *= row.unit
        elif row.doubles and row.short_indices:
            _dot_strip(
                row.doubles, row.short_indices, row.length, w, stride, cython.address(total), 1
            )
        elif row.doubles:
            _dot_strip(row.doubles, row.indices, row.length, w, stride, cython.address(total), 1)
        elif row.short_indices:
            _dot_strip(
                row.singles, row.short_indices, row.length, w, stride, cython.address(total), 1
            )
        else:
            _dot_strip(row.singles, row.indices, row.length, w, stride, cython.address(total), 1)
        return total + self.bias * w[self.n_stored * stride] if self.bias else total

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add_strided(
        self,
        i: Index,
        scale: cython.double,
        damping: cython.p_const_float,
        w: cython.p_double,
        stride: Index,
    ) -> cython.void:
        """w += scale·damping ∘ xᵢ for such a column. `damping` may be NULL, and omits the bias."""
        row = row_at(self, i)  # noqa: F821
        if row.bytes:
            _add_strided(row.bytes, row.indices, row.length, scale * row.unit, damping, w, stride)
        elif row.doubles and row.short_indices:
            _add_strided(row.doubles, row.short_indices, row.length, scale, damping, w, stride)
        elif row.doubles:
            _add_strided(row.doubles, row.indices, row.length, scale, damping, w, stride)
        elif row.short_indices:
            _add_strided(row.singles, row.short_indices, row.length, scale, damping, w, stride)
        else:
            _add_strided(row.singles, row.indices, row.length, scale, damping, w, stride)
        if self.bias:
            w[self.n_stored * stride] += scale * self.bias

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add_outer(self, i: Index, scale: cython.double, gram: cython.p_double) -> cython.void:
        """gram += scale·xᵢxᵢᵀ"""
        row = row_at(self, i)  # noqa: F821
        p: Index
        for p in range(row.length):
            column: Index = column_at(cython.address(row), p)  # noqa: F821
            value: cython.double = value_at(cython.address(row), p)  # noqa: F821
            self.add(i, scale * value, gram + column * self.width)
        if self.bias:
            self.add(i, scale * self.bias, gram + self.n_stored * self.width)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def expand_float(self, i: Index, scale: cython.double, out: cython.p_float) -> cython.void:
        """out = scale·xᵢ, with its zeros."""
        row = row_at(self, i)  # noqa: F821
        if row.bytes:
            _expand(row.bytes, row.indices, row.length, scale * row.unit, self.n_stored, out)
        elif row.doubles and row.short_indices:
            _expand(row.doubles, row.short_indices, row.length, scale, self.n_stored, out)
        elif row.doubles:
            _expand(row.doubles, row.indices, row.length, scale, self.n_stored, out)
        elif row.short_indices:
            _expand(row.singles, row.short_indices, row.length, scale, self.n_stored, out)
        else:
            _expand(row.singles, row.indices, row.length, scale, self.n_stored, out)
        if self.width > self.n_stored:
            out[self.n_stored] = cython.cast(cython.float, scale * self.bias)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def dot_many(
        self, i: Index, W: cython.p_const_double, k: Index, out: cython.p_double
    ) -> cython.void:
        """out = xᵢᵀW, for W of shape (width, k) in C order."""
        row = row_at(self, i)  # noqa: F821
        j: Index
        if row.bytes:
            _dot_many(row.bytes, row.indices, row.length, W, k, out)
            for j in range(k):
                out[j] *= row.unit
        elif row.doubles and row.short_indices:
            _dot_many(row.doubles, row.short_indices, row.length, W, k, out)
        elif row.doubles:
            _dot_many(row.doubles, row.indices, row.length, W, k, out)
        elif row.short_indices:
            _dot_many(row.singles, row.short_indices, row.length, W, k, out)
        else:
            _dot_many(row.singles, row.indices, row.length, W, k, out)
        if self.bias:
            for j in range(k):
                out[j] += self.bias * W[self.n_stored * k + j]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add_many(
        self,
        i: Index,
        scales: cython.p_const_double,
        k: Index,
        W: cython.p_double,
        squared: cython.bint,
    ) -> cython.void:
        """W += xᵢ scalesᵀ, or (xᵢ ∘ xᵢ) scalesᵀ if `squared`. W is (width, k), in C order."""
        row = row_at(self, i)  # noqa: F821
        j: Index
        if row.bytes:
            _add_many(row.bytes, row.indices, row.length, scales, k, W, row.unit, squared)
        elif row.doubles and row.short_indices:
            _add_many(row.doubles, row.short_indices, row.length, scales, k, W, 1, squared)
        elif row.doubles:
            _add_many(row.doubles, row.indices, row.length, scales, k, W, 1, squared)
        elif row.short_indices:
            _add_many(row.singles, row.short_indices, row.length, scales, k, W, 1, squared)
        else:
            _add_many(row.singles, row.indices, row.length, scales, k, W, 1, squared)
        if self.bias:
            for j in range(k):
                W[self.n_stored * k + j] += self.bias * (self.bias if squared else 1) * scales[j]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _stream(
    values: cython.pointer[cython.const[Real]],
    indices: cython.pointer[cython.const[Column]],
    length: Index,
) -> cython.void:
    """The hardware's own prefetch stops at every page. Short rows may not be read in order."""
    if length > PREFETCHED_ENTRIES:
        prefetch(values + STREAM_AHEAD)
        prefetch(indices + STREAM_AHEAD)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _prefetch_bytes(start: cython.p_const_void, size: Index) -> cython.void:
    line: Index
    for line in range((size + CACHE_LINE - 1) // CACHE_LINE):
        prefetch(cython.cast(cython.p_const_char, start) + line * CACHE_LINE)
    prefetch(cython.cast(cython.p_const_char, start) + size - 1)  # which may lie on one line more


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _dot(
    values: cython.pointer[cython.const[Real]],
    indices: cython.pointer[cython.const[Column]],
    length: Index,
    w: cython.p_const_double,
    out: cython.p_double,
) -> dispatched:
    if not indices:
        out[0] = inner(values, w, length)
        return
    p: Index = 0
    first: cython.double = 0
    second: cython.double = 0
    third: cython.double = 0
    fourth: cython.double = 0
    while p + 4 <= length:
        _stream(values + p, indices + p, length)
        first += values[p] * w[indices[p]]
        second += values[p + 1] * w[indices[p + 1]]
        third += values[p + 2] * w[indices[p + 2]]
        fourth += values[p + 3] * w[indices[p + 3]]
        p += 4
    while p < length:
        first += values[p] * w[indices[p]]
        p += 1
    out[0] = (first + second) + (third + fourth)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add(
    values: cython.pointer[cython.const[Real]],
    indices: cython.pointer[cython.const[Column]],
    length: Index,
    scale: cython.double,
    w: cython.p_double,
) -> dispatched:
    p: Index
    if indices:
        for _ in range(length // 4):
            _stream(values, indices, length)
            for p in range(4):
                w[indices[p]] += scale * values[p]
            values += 4
            indices += 4
        for p in range(length % 4):
            w[indices[p]] += scale * values[p]
    else:
        for p in range(length):
            w[p] += scale * values[p]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_strided(
    values: cython.pointer[cython.const[Real]],
    indices: cython.pointer[cython.const[Column]],
    length: Index,
    scale: cython.double,
    damping: cython.p_const_float,
    w: cython.p_double,
    stride: Index,
) -> cython.void:
    p: Index
    for p in range(length):
        j: Index = indices[p] if indices else p
        change: cython.double = scale * values[p]
        w[j * stride] += change * damping[j] if damping else change


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _expand(
    values: cython.pointer[cython.const[Real]],
    indices: cython.pointer[cython.const[Column]],
    length: Index,
    scale: cython.double,
    width: Index,
    out: cython.p_float,
) -> dispatched:
    converted = cython.declare(cython.float[8])
    p: Index
    if indices:
        for p in range(width):
            out[p] = 0
        for _ in range(length // 8):
            _stream(values, indices, length)
            for p in range(8):
                converted[p] = cython.cast(cython.float, scale * values[p])
            for p in range(8):
                out[indices[p]] = converted[p]
            values += 8
            indices += 8
        for p in range(length % 8):
            out[indices[p]] = cython.cast(cython.float, scale * values[p])
    else:
        for p in range(length):
            out[p] = cython.cast(cython.float, scale * values[p])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _dot_many(
    values: cython.pointer[cython.const[Real]],
    indices: cython.pointer[cython.const[Column]],
    length: Index,
    W: cython.p_const_double,
    k: Index,
    out: cython.p_double,
) -> dispatched:
    """Targets go in strips whose widths are constants, so that each strip stays in registers."""
    j: Index = 0
    while k - j >= 16:
        j += _dot_strip(values, indices, length, W + j, k, out + j, 16)
    if k - j >= 12:
        j += _dot_strip(values, indices, length, W + j, k, out + j, 12)
    if k - j >= 8:
        j += _dot_strip(values, indices, length, W + j, k, out + j, 8)
    if k - j >= 4:
        j += _dot_strip(values, indices, length, W + j, k, out + j, 4)
    while j < k:
        j += _dot_strip(values, indices, length, W + j, k, out + j, 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _dot_strip(
    values: cython.pointer[cython.const[Real]],
    indices: cython.pointer[cython.const[Column]],
    length: Index,
    W: cython.p_const_double,
    k: Index,
    out: cython.p_double,
    strip: Index,
) -> Index:
    sums = cython.declare(cython.double[16])
    p: Index
    lane: Index
    for lane in range(strip):
        sums[lane] = 0
    for p in range(length):
        prefetch(values + p + STREAM_AHEAD)
        value: cython.double = values[p]
        weights: cython.p_const_double = W + (indices[p] if indices else p) * k
        for lane in range(strip):
            sums[lane] += value * weights[lane]
    for lane in range(strip):
        out[lane] = sums[lane]
    return strip


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_many(
    values: cython.pointer[cython.const[Real]],
    indices: cython.pointer[cython.const[Column]],
    length: Index,
    scales: cython.p_const_double,
    k: Index,
    W: cython.p_double,
    unit: cython.double,
    squared: cython.bint,
) -> dispatched:
    j: Index = 0
    while k - j >= 16:
        j += _add_strip(values, indices, length, scales + j, k, W + j, unit, squared, 16)
    if k - j >= 12:
        j += _add_strip(values, indices, length, scales + j, k, W + j, unit, squared, 12)
    if k - j >= 8:
        j += _add_strip(values, indices, length, scales + j, k, W + j, unit, squared, 8)
    if k - j >= 4:
        j += _add_strip(values, indices, length, scales + j, k, W + j, unit, squared, 4)
    while j < k:
        j += _add_strip(values, indices, length, scales + j, k, W + j, unit, squared, 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_strip(
    values: cython.pointer[cython.const[Real]],
    indices: cython.pointer[cython.const[Column]],
    length: Index,
    scales: cython.p_const_double,
    k: Index,
    W: cython.p_double,
    unit: cython.double,
    squared: cython.bint,
    strip: Index,
) -> Index:
    sums = cython.declare(cython.double[16])
    p: Index
    lane: Index
    for p in range(length):
        value: cython.double = unit * values[p] if Real is cython.schar else values[p]
        value = value * value if squared else value
        weights: cython.p_double = W + (indices[p] if indices else p) * k
        for lane in range(strip):  # all loads before any store, or overlap could not be ruled out
            sums[lane] = weights[lane] + value * scales[lane]
        for lane in range(strip):
            weights[lane] = sums[lane]
    return strip

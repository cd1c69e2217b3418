# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Xw and Xᵀr, over the rows `start` to `stop` of a matrix X.

For sparse rows these loops settle the types of the values and indices once, since asking for each
row takes longer than a short row's own work.
"""

import cython
from cython.cimports.libc.math import fabs
from cython.cimports.libc.stdint import int32_t, int64_t, uint16_t
from cython.cimports.pylinear._loops.rows import Row, Rows, column_at, row_at, value_at

Index = cython.typedef(cython.Py_ssize_t)
Real = cython.fused_type(cython.float, cython.double)
Column = cython.fused_type(int32_t, uint16_t)

BLOCK = cython.declare(cython.const[Index], 256)
SHORT_ROW = cython.declare(cython.const[Index], 32)  # entries; `Rows` is quicker for longer ones

# A non-zero in R. The offset is that of its target's weights.
Place = cython.struct(row=Index, offset=Index, scale=cython.double)


def dot(
    X: Rows,
    W: cython.const[cython.double][:, ::1],
    out: cython.double[:, :],
    scratch: cython.double[::1],
    start: Index,
    stop: Index,
):
    """out = XW, in Fortran order. W may have spare columns, which `scratch` has room for."""
    i: Index
    j: Index
    w: cython.p_const_double = cython.address(W[0, 0])
    first: cython.p_double = cython.address(out[0, 0])
    with cython.nogil:
        if W.shape[1] != 1:
            for i in range(start, stop):
                X.dot_many(i, w, W.shape[1], cython.address(scratch[0]))
                for j in range(out.shape[1]):
                    out[i, j] = scratch[j]
        elif not X.starts:
            for i in range(start, stop):
                first[i] = X.dot(i, w)
        elif X.doubles and X.indices:
            _dot_range(X, X.doubles, X.indices, w, first, start, stop)
        elif X.doubles:
            _dot_range(X, X.doubles, X.short_indices, w, first, start, stop)
        elif X.indices:
            _dot_range(X, X.singles, X.indices, w, first, start, stop)
        else:
            _dot_range(X, X.singles, X.short_indices, w, first, start, stop)


def add_by_target(
    X: Rows,
    R: cython.const[cython.double][:, :],
    V: cython.const[cython.double][:, ::1] | None,
    out: cython.double[:, ::1],
    start: Index,
    stop: Index,
):
    """out += (Xᵀ(R ∘ XVᵀ))ᵀ, or (XᵀR)ᵀ if V is None. Zeros in R cost nothing."""
    places = cython.declare(Place[256])
    i: Index = start
    j: Index = 0
    p: Index
    v: cython.p_const_double = cython.NULL
    sums: cython.p_double = cython.address(out[0, 0])
    if V is not None:
        v = cython.address(V[0, 0])
    with cython.nogil:
        while i < stop and R.shape[1]:
            # Listed first, since a branch on R is often mispredicted and would stall the loads.
            count: Index = 0
            while i < stop and count < BLOCK:
                places[count] = Place(i, j * out.shape[1], R[i, j])
                count += R[i, j] != 0
                j += 1
                if j == R.shape[1]:
                    i, j = i + 1, 0
            if not X.starts:
                for p in range(count):
                    _add_place(X, places[p], v, sums)
            elif X.doubles and X.indices:
                _add_places(X, X.doubles, X.indices, places, count, v, sums)
            elif X.doubles:
                _add_places(X, X.doubles, X.short_indices, places, count, v, sums)
            elif X.indices:
                _add_places(X, X.singles, X.indices, places, count, v, sums)
            else:
                _add_places(X, X.singles, X.short_indices, places, count, v, sums)


def add_sizes(
    X: Rows,
    r: cython.const[cython.double][:],
    squared: cython.bint,
    out: cython.double[::1],
    start: Index,
    stop: Index,
):
    """out += |X|ᵀr, or (X ∘ X)ᵀr if `squared`."""
    i: Index
    p: Index
    total: cython.double = 0
    sums: cython.p_double = cython.address(out[0])
    with cython.nogil:
        for i in range(start, stop):
            row: Row = row_at(X, i)
            scale: cython.double = r[i]
            total += scale
            for p in range(row.length if scale else 0):
                size: cython.double = fabs(value_at(cython.address(row), p))
                sums[column_at(cython.address(row), p)] += scale * size * (size if squared else 1)
        if X.bias:
            sums[X.n_stored] += total * X.bias * (X.bias if squared else 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _dot_range(
    X: Rows,
    values: cython.pointer[cython.const[Real]],
    indices: cython.pointer[cython.const[Column]],
    w: cython.p_const_double,
    out: cython.p_double,
    start: Index,
    stop: Index,
) -> cython.void:
    i: Index
    starts: cython.pointer[cython.const[int64_t]] = X.starts
    intercept: cython.double = X.bias * w[X.n_stored] if X.bias else 0
    for i in range(start, stop):
        first: Index = starts[i]
        length: Index = starts[i + 1] - first
        if length > SHORT_ROW:
            out[i] = X.dot(i, w)
        else:
            out[i] = intercept + _short_dot(values + first, indices + first, length, w)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_places(
    X: Rows,
    values: cython.pointer[cython.const[Real]],
    indices: cython.pointer[cython.const[Column]],
    places: cython.pointer[Place],
    count: Index,
    V: cython.p_const_double,
    out: cython.p_double,
) -> cython.void:
    p: Index
    entry: Index
    # Locals, since for all that the compiler knows a store to `out` could change X's fields.
    starts: cython.pointer[cython.const[int64_t]] = X.starts
    bias: cython.double = X.bias
    n_stored: Index = X.n_stored
    for p in range(count):
        place: Place = places[p]
        first: Index = starts[place.row]
        length: Index = starts[place.row + 1] - first
        if length > SHORT_ROW:
            _add_place(X, place, V, out)
            continue
        if V:
            v: cython.p_const_double = V + place.offset
            score: cython.double = _short_dot(values + first, indices + first, length, v)
            place.scale *= score + bias * v[n_stored] if bias else score
        w: cython.p_double = out + place.offset
        for entry in range(first, first + length):
            w[indices[entry]] += place.scale * values[entry]
        if bias:
            w[n_stored] += place.scale * bias


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_place(
    X: Rows, place: Place, V: cython.p_const_double, out: cython.p_double
) -> cython.void:
    scale: cython.double = X.dot(place.row, V + place.offset) if V else 1
    X.add(place.row, place.scale * scale, out + place.offset)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _short_dot(
    values: cython.pointer[cython.const[Real]],
    indices: cython.pointer[cython.const[Column]],
    length: Index,
    w: cython.p_const_double,
) -> cython.double:
    """It goes by pairs, which also keeps the compiler from a vector loop that is slow to start."""
    even: cython.double = 0
    odd: cython.double = 0
    while length > 1:
        even += values[0] * w[indices[0]]
        odd += values[1] * w[indices[1]]
        values += 2
        indices += 2
        length -= 2
    return even + odd + values[0] * w[indices[0]] if length else even + odd

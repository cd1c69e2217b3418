# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Xw and Xᵀr, over the rows `start` to `stop` of a matrix X.

For sparse rows these loops settle the types of the values and indices once, since asking for each
row takes longer than a short row's own work.
"""

import cython
from cython.cimports.libc.stdint import int32_t, uint16_t
from cython.cimports.pylinear._loops.rows import Rows

Index = cython.typedef(cython.Py_ssize_t)
Real = cython.fused_type(cython.float, cython.double)
Column = cython.fused_type(int32_t, uint16_t)

BLOCK = cython.declare(cython.const[Index], 256)
SHORT_ROW = cython.declare(cython.const[Index], 8)  # entries; `Rows` is quicker for longer ones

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
    for i in range(start, stop):
        is_short: cython.bint = X.starts[i + 1] - X.starts[i] <= SHORT_ROW
        out[i] = _short_dot(X, values, indices, i, w) if is_short else X.dot(i, w)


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
    for p in range(count):
        i: Index = places[p].row
        if X.starts[i + 1] - X.starts[i] > SHORT_ROW:
            _add_place(X, places[p], V, out)
            continue
        scale: cython.double = places[p].scale
        if V:
            scale *= _short_dot(X, values, indices, i, V + places[p].offset)
        w: cython.p_double = out + places[p].offset
        for entry in range(X.starts[i], X.starts[i + 1]):
            w[indices[entry]] += scale * values[entry]
        if X.bias:
            w[X.n_stored] += scale * X.bias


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
    X: Rows,
    values: cython.pointer[cython.const[Real]],
    indices: cython.pointer[cython.const[Column]],
    i: Index,
    w: cython.p_const_double,
) -> cython.double:
    entry: Index
    total: cython.double = X.bias * w[X.n_stored] if X.bias else 0
    for entry in range(X.starts[i], X.starts[i + 1]):
        total += values[entry] * w[indices[entry]]
    return total

# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Cholesky factors A = UᵀU in either precision. NumPy has only float64, and no substitution.

A packed factor holds each row of U from its diagonal on, which halves what a solve must read.
"""

import cython
from cython.cimports.libc.math import sqrt
from cython.cimports.libc.stdint import int64_t
from cython.cimports.pylinear._loops.cpu import dispatched
from cython.cimports.pylinear._loops.lanes import inner

Index = cython.typedef(cython.Py_ssize_t)
Real = cython.fused_type(cython.float, cython.double)


def finish_rows(
    matrices: cython.const[Real][:, :, ::1],
    diagonals: cython.const[Real][:, ::1],
    U: Real[:, :, ::1],
    packed: Real[:, ::1],
    start: Index,
    stop: Index,
):
    """Find these rows of each U, in which the product of the rows above them is waiting.

    `diagonals` stand in for those of `matrices`. Returns whether all are positive definite.
    """
    j: Index
    i: Index
    p: Index
    size: Index = U.shape[1]
    is_definite: cython.bint = True
    with cython.nogil:
        for j in range(U.shape[0]):
            for i in range(start, stop):
                row: cython.pointer[Real] = cython.address(U[j, i, i])
                row[0] = diagonals[j, i] - row[0]
                _eliminate(cython.address(matrices[j, i, i]), row, size - i, i - start, size)
                is_definite &= row[0] > 0
                for p in range(size - i):
                    packed[j, _row_start(i, size) + p] = row[p]
    return is_definite


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _eliminate(
    source: cython.pointer[cython.const[Real]],
    row: cython.pointer[Real],
    length: Index,
    n_above: Index,
    stride: Index,
) -> dispatched:
    """Take the `n_above` nearest rows out of `source − row`, and divide by the pivot's root."""
    above: cython.pointer[Real] = row - n_above * stride
    a0: Real
    b0: Real
    c0: Real
    d0: Real
    p: Index
    for p in range(1, length):
        row[p] = source[p] - row[p]
    for _ in range(n_above // 4):
        a, b, c, d = above, above + stride, above + 2 * stride, above + 3 * stride
        a0, b0, c0, d0 = a[0], b[0], c[0], d[0]
        for p in range(length):
            row[p] -= (a0 * a[p] + b0 * b[p]) + (c0 * c[p] + d0 * d[p])
        above += 4 * stride
    for _ in range(n_above % 4):
        a0 = above[0]
        for p in range(length):
            row[p] -= a0 * above[p]
        above += stride
    scale: Real = 1 / sqrt(row[0])
    for p in range(length):
        row[p] *= scale


def solve(
    factors: cython.const[Real][:, ::1],
    chosen: cython.const[int64_t][::1],
    vectors: cython.double[:, ::1],
):
    """vectors[j] = (UᵀU)⁻¹ vectors[j], where U is packed in factors[chosen[j]]."""
    j: Index
    with cython.nogil:
        for j in range(vectors.shape[0]):
            factor: cython.pointer[cython.const[Real]] = cython.address(factors[chosen[j], 0])
            _solve(factor, vectors.shape[1], cython.address(vectors[j, 0]))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _solve(
    factor: cython.pointer[cython.const[Real]], size: Index, x: cython.p_double
) -> dispatched:
    i: Index
    p: Index
    row: cython.pointer[cython.const[Real]]
    for i in range(size):
        row = factor + _row_start(i, size)
        solved: cython.double = x[i] / row[0]
        x[i] = solved
        for p in range(1, size - i):
            x[i + p] -= solved * row[p]
    for i in range(size - 1, -1, -1):
        row = factor + _row_start(i, size)
        x[i] = (x[i] - inner(row + 1, x + i + 1, size - i - 1)) / row[0]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _row_start(i: Index, size: Index) -> Index:
    return i * size - i * (i - 1) // 2

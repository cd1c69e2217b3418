# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Substitution with Cholesky factors, which NumPy lacks and SciPy is slow to import for."""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.pylinear._loops.cpu import dispatched

Index = cython.typedef(cython.Py_ssize_t)
Real = cython.fused_type(cython.float, cython.double)


def pack(factors: cython.const[cython.double][:, :, ::1], out: Real[:, ::1]):
    """Write each lower triangle row after row, which halves what a solve must read."""
    j: Index
    i: Index
    p: Index
    with cython.nogil:
        for j in range(factors.shape[0]):
            for i in range(factors.shape[1]):
                for p in range(i + 1):
                    out[j, i * (i + 1) // 2 + p] = factors[j, i, p]


def solve(
    factors: cython.const[Real][:, ::1],
    chosen: cython.const[int64_t][::1],
    vectors: cython.double[:, ::1],
):
    """vectors[j] = (LLᵀ)⁻¹ vectors[j], where L is packed in factors[chosen[j]]."""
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
    sums = cython.declare(cython.double[8])
    i: Index
    p: Index
    lane: Index
    row: cython.pointer[cython.const[Real]]
    known: cython.p_double
    for i in range(size):
        row, known = factor + i * (i + 1) // 2, x
        for lane in range(8):
            sums[lane] = 0
        for _ in range(i // 8):
            for lane in range(8):
                sums[lane] += row[lane] * known[lane]
            row += 8
            known += 8
        total: cython.double = 0
        for lane in range(i % 8):
            total += row[lane] * known[lane]
        for lane in range(8):
            total += sums[lane]
        x[i] = (x[i] - total) / row[i % 8]
    for i in range(size - 1, -1, -1):
        row = factor + i * (i + 1) // 2
        solved: cython.double = x[i] / row[i]
        x[i] = solved
        for p in range(i):
            x[p] -= solved * row[p]

# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Passes over the rows `start` to `stop` of a matrix X."""

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t
from cython.cimports.libc.string import memcpy
from cython.cimports.pylinear._loops.cpu import dispatched
from cython.cimports.pylinear._loops.rows import Row, Rows, column_at, row_at, value_at

Index = cython.typedef(cython.Py_ssize_t)
Real = cython.fused_type(cython.float, cython.double)


def add_by_target_roughly(
    X: Rows,
    R: cython.const[cython.double][:, :],
    V: cython.const[cython.float][:, ::1],
    out: cython.float[:, ::1],
    scratch: cython.float[::1],
    start: Index,
    stop: Index,
):
    """out += (Xᵀ(R ∘ XVᵀ))ᵀ in float32. A row is expanded once, for all targets that use it.

    The rows of V, `out` and `scratch` are padded with zeros to a multiple of 32.
    """
    i: Index
    j: Index
    x: cython.p_float = cython.address(scratch[0])
    with cython.nogil:
        for i in range(start, stop):
            expanded: cython.bint = False
            for j in range(R.shape[1]):
                if R[i, j] == 0:
                    continue
                if not expanded:
                    X.expand_float(i, 1, x)
                    X.prefetch_entries(min(i + 1, stop - 1))
                    expanded = True
                v: cython.p_const_float = cython.address(V[j, 0])
                _add_projection(x, V.shape[1], R[i, j], v, cython.address(out[j, 0]))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_projection(
    x: cython.p_const_float,
    size: Index,
    weight: cython.double,
    v: cython.p_const_float,
    out: cython.p_float,
) -> dispatched:
    """out += weight·(x·v)·x"""
    sums = cython.declare(cython.float[32])
    p: Index
    lane: Index
    for lane in range(32):
        sums[lane] = 0
    for p in range(size // 32):
        for lane in range(32):
            sums[lane] += x[32 * p + lane] * v[32 * p + lane]
    total: cython.float = 0
    for lane in range(8):
        total += (sums[lane] + sums[lane + 8]) + (sums[lane + 16] + sums[lane + 24])
    total = cython.cast(cython.float, total * weight)
    for p in range(size):
        out[p] += total * x[p]


def add_together(
    X: Rows,
    R: cython.const[cython.double][:, :],
    V: cython.const[cython.double][:, ::1] | None,
    squared: cython.bint,
    out: cython.double[:, ::1],
    scratch: cython.double[::1],
    start: Index,
    stop: Index,
):
    """out += Xᵀ(R ∘ XV), or XᵀR if V is None, or (X ∘ X)ᵀR if it is also `squared`.

    V, `out` and `scratch` may have spare columns.
    """
    i: Index
    j: Index
    k: Index = out.shape[1]
    multiplied: cython.bint = V is not None
    with cython.nogil:
        for i in range(start, stop):
            in_use: cython.bint = False
            for j in range(R.shape[1]):
                in_use |= R[i, j] != 0
            if not in_use:
                continue
            if multiplied:
                X.dot_many(i, cython.address(V[0, 0]), k, cython.address(scratch[0]))
            for j in range(R.shape[1]):
                scratch[j] = R[i, j] * scratch[j] if multiplied else R[i, j]
            X.add_many(i, cython.address(scratch[0]), k, cython.address(out[0, 0]), squared)


def square_rows(
    X: Rows,
    shares: cython.const[cython.float][::1] | None,
    out: cython.double[::1],
    start: Index,
    stop: Index,
):
    """outᵢ = Σ sharesⱼ·xᵢⱼ², where the bias's share is 1, as are all if `shares` is None."""
    i: Index
    p: Index
    lane: Index
    sums = cython.declare(cython.double[4])
    first_share: cython.p_const_float = cython.NULL
    if shares is not None:
        first_share = cython.address(shares[0])
    with cython.nogil:
        for i in range(start, stop):
            row: Row = row_at(X, i)
            sums[0], sums[1], sums[2], sums[3] = X.bias * X.bias, 0, 0, 0
            for p in range(0, row.length - 3, 4):  # four sums, to hide the adder's latency
                for lane in range(4):
                    sums[lane] += _square_at(cython.address(row), p + lane, first_share)
            for p in range(row.length - row.length % 4, row.length):
                sums[0] += _square_at(cython.address(row), p, first_share)
            out[i] = (sums[0] + sums[1]) + (sums[2] + sums[3])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _square_at(row: cython.pointer[Row], p: Index, shares: cython.p_const_float) -> cython.double:
    value: cython.double = value_at(row, p)
    return shares[column_at(row, p)] * value * value if shares else value * value


def add_outer_products(
    X: Rows,
    R: cython.const[cython.double][:, :],
    out: cython.double[:, :, ::1],
    start: Index,
    stop: Index,
):
    """out[j] += Xᵀ diag(R[:, j]) X"""
    i: Index
    j: Index
    with cython.nogil:
        for i in range(start, stop):
            for j in range(R.shape[1]):
                if R[i, j] != 0:
                    X.add_outer(i, R[i, j], cython.address(out[j, 0, 0]))


def expand(
    X: Rows,
    chosen: cython.const[int64_t][::1],
    scales: cython.const[cython.double][::1],
    out: Real[:, ::1],
):
    """out[r] = scales[r]·X[chosen[r]], as dense rows."""
    r: Index
    p: Index
    with cython.nogil:
        for r in range(chosen.shape[0]):
            if r + 1 < chosen.shape[0]:
                X.prefetch_entries(chosen[r + 1])
            if Real is cython.float:
                X.expand_float(chosen[r], scales[r], cython.address(out[r, 0]))
            else:
                for p in range(X.width):
                    out[r, p] = 0
                X.add(chosen[r], scales[r], cython.address(out[r, 0]))


def copy_spans(
    source: cython.const[uint8_t][::1],
    firsts: cython.const[int64_t][::1],
    bounds: cython.const[int64_t][::1],
    out: uint8_t[::1],
):
    """out[bounds[r]:bounds[r + 1]] = as many bytes of `source`, from firsts[r]."""
    r: Index
    with cython.nogil:
        for r in range(firsts.shape[0]):
            size: Index = bounds[r + 1] - bounds[r]
            memcpy(cython.address(out[bounds[r]]), cython.address(source[firsts[r]]), size)


def count_columns(X: Rows, counts: int64_t[::1], start: Index, stop: Index):
    """Add each column's number of stored entries to `counts`."""
    i: Index
    p: Index
    with cython.nogil:
        for i in range(start, stop):
            row: Row = row_at(X, i)
            for p in range(row.length):
                counts[column_at(cython.address(row), p)] += 1


def summarise_columns(
    X: Rows,
    weights: cython.const[cython.double][::1],
    centre: cython.const[cython.double][::1],
    unit: cython.const[cython.double][::1],
    table: cython.double[:, ::1],
    start: Index,
    stop: Index,
):
    """Update each column's min x, max x, Σ weight·z, Σ weight·z², Σ weight and count.

    Here z = (x − centre)·unit. Only stored entries count, in rows whose weight is not 0.
    """
    i: Index
    p: Index
    with cython.nogil:
        for i in range(start, stop):
            row: Row = row_at(X, i)
            for p in range(row.length if weights[i] else 0):
                j: Index = column_at(cython.address(row), p)
                value: cython.double = value_at(cython.address(row), p)
                z: cython.double = (value - centre[j]) * unit[j]
                table[j, 0] = min(table[j, 0], value)
                table[j, 1] = max(table[j, 1], value)
                table[j, 2] += weights[i] * z
                table[j, 3] += weights[i] * z * z
                table[j, 4] += weights[i]
                table[j, 5] += 1

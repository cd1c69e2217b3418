# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The fast Walsh-Hadamard transform, on many vectors at once."""

import cython
from cython.cimports.libc.stdint import int8_t
from cython.cimports.pylinear._loops.cpu import dispatched

Index = cython.typedef(cython.Py_ssize_t)
Real = cython.fused_type(cython.float, cython.double)

# Vectors lie side by side, so every butterfly is a whole register wide, even between neighbours.
WIDTH = 8
LANES = cython.declare(cython.const[Index], 8)


def rotate(
    rows: cython.const[Real][:, ::1],
    signs: cython.const[int8_t][:, :, ::1],
    scratch: Real[:, ::1],
    out: Real[:, ::1],
):
    """Write HD₁HD₂HD₃x for each block of `signs`, side by side, until a row of `out` is full.

    H is not normalised. `signs` has shape (blocks, 3, size) and `scratch` (size, WIDTH), where size
    is a power of two, at least 4 and at least a row's length.
    """
    size: Index = signs.shape[2]
    group: Index
    block: Index
    lane: Index
    p: Index
    stage: Index
    with cython.nogil:
        for group in range((rows.shape[0] + LANES - 1) // LANES):
            first: Index = group * LANES
            n_lanes: Index = min(LANES, rows.shape[0] - first)
            for block in range(signs.shape[0]):
                for p in range(size):
                    for lane in range(LANES):
                        scratch[p, lane] = 0
                for lane in range(n_lanes):
                    for p in range(rows.shape[1]):
                        scratch[p, lane] = rows[first + lane, p]
                for stage in range(2, -1, -1):
                    flips: cython.pointer[cython.const[int8_t]] = cython.address(
                        signs[block, stage, 0]
                    )
                    _flip_and_transform(cython.address(scratch[0, 0]), flips, size)
                for lane in range(n_lanes):
                    for p in range(min(size, out.shape[1] - block * size)):
                        out[first + lane, block * size + p] = scratch[p, lane]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _flip_and_transform(
    x: cython.pointer[Real], signs: cython.pointer[cython.const[int8_t]], size: Index
) -> dispatched:
    p: Index
    lane: Index
    run: Index
    a: Real
    b: Real
    for p in range(size):
        a = signs[p]
        for lane in range(LANES):
            x[p * LANES + lane] *= a
    length: Index = size * LANES
    for run in range(size // 4):  # apart, since a constant stride makes this run far quicker
        _butterflies(x + 4 * LANES * run, LANES)
    half: Index = 4 * LANES
    while 4 * half <= length:  # two stages at a time, to halve the loads and stores
        for run in range(length // (4 * half)):
            _butterflies(x + 4 * half * run, half)
        half *= 4
    if half < length:
        for p in range(half):
            a, b = x[p], x[p + half]
            x[p], x[p + half] = a + b, a - b


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _butterflies(x: cython.pointer[Real], stride: Index) -> cython.void:
    lane: Index
    a: Real
    b: Real
    c: Real
    d: Real
    for lane in range(stride):
        a, b, c, d = x[lane], x[stride + lane], x[2 * stride + lane], x[3 * stride + lane]
        x[lane], x[stride + lane] = (a + b) + (c + d), (a - b) + (c - d)
        x[2 * stride + lane], x[3 * stride + lane] = (a + b) - (c + d), (a - b) - (c - d)

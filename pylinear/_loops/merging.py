# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Adding up the changes that threads have made to their own copies of a vector."""

import cython
from cython.cimports.pylinear._loops.cpu import dispatched
from cython.cimports.pylinear._loops.lanes import inner

Index = cython.typedef(cython.Py_ssize_t)
Real = cython.fused_type(cython.float, cython.double)

BLOCK = cython.declare(cython.const[Index], 256)  # places, so that each step is a vector loop
LEAST_SCALE = cython.declare(cython.const[cython.float], 1e-20)


def merge(
    original: cython.const[Real][::1],
    copies: cython.const[Real][:, ::1],
    scales: cython.const[Real][::1] | None,
    out: Real[::1],
    start: Index,
    stop: Index,
):
    """out = original + Σ (copy − original), from `start` to `stop`; `out` may be one of those.

    Returns the changes' overlap: Σ change·change′/scale, over the places and the pairs of copies.
    """
    totals = cython.declare(cython.double[256])
    block: Index
    thread: Index
    i: Index
    overlap: cython.double = 0
    first_scale: cython.pointer[cython.const[Real]] = cython.NULL
    if scales is not None:
        first_scale = cython.address(scales[0])
    with cython.nogil:
        for block in range((stop - start + BLOCK - 1) // BLOCK):
            first: Index = start + block * BLOCK
            size: Index = min(BLOCK, stop - first)
            for i in range(size):
                totals[i] = copies[0, first + i] - original[first + i]
            for thread in range(1, copies.shape[0]):
                _add_changes(
                    cython.address(copies[thread, first]),
                    cython.address(original[first]),
                    first_scale + first if first_scale else first_scale,
                    size,
                    totals,
                    cython.address(overlap),
                )
            for i in range(size):
                out[first + i] = original[first + i] + totals[i]
    return overlap


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_changes(
    copy: cython.pointer[cython.const[Real]],
    original: cython.pointer[cython.const[Real]],
    scales: cython.pointer[cython.const[Real]],
    size: Index,
    totals: cython.p_double,
    overlap: cython.p_double,
) -> dispatched:
    scaled = cython.declare(cython.double[256])
    i: Index
    for i in range(size):
        change: Real = copy[i] - original[i]
        scaled[i] = change / max(scales[i], LEAST_SCALE) if scales else change
    overlap[0] += inner(totals, scaled, size)
    for i in range(size):
        totals[i] += copy[i] - original[i]

# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Which rows an incremental Hessian holds wrongly."""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t
from cython.cimports.pylinear._loops.cpu import dispatched

Index = cython.typedef(cython.Py_ssize_t)

# Multiples of the golden ratio, here modulo 2³², are spread evenly over any run of rows.
GOLDEN = cython.declare(cython.const[uint32_t], 2654435769)
ROUNDING = cython.declare(cython.const[cython.double], 1 + 1e-12)


def follow(
    curvature: cython.const[cython.double][:, ::1],
    targets: cython.const[int64_t][::1],
    columns: cython.const[int64_t][::1],
    units: cython.const[cython.double][::1],
    least: cython.const[cython.double][::1],
    leeway: cython.double,
    held: cython.double[:, ::1],
    changes: cython.double[:, ::1],
    counts: int64_t[:, ::1],
    start: Index,
    stop: Index,
):
    """Correct `held[targets[j]]` where `curvature[columns[j]] / units[j]` is over `leeway` off.

    A curvature below `least[j]` is first rounded to that or to 0, without bias and by the same draw
    at every call. `counts[j]` gets the rows that changed, that are not 0, and that are not exact.
    """
    j: Index
    with cython.nogil:
        for j in range(start, stop):
            _follow(
                cython.address(curvature[columns[j], 0]),
                held.shape[1],
                1 / units[j],
                least[j],
                leeway * ROUNDING,
                cython.address(held[targets[j], 0]),
                cython.address(changes[j, 0]),
                cython.address(counts[j, 0]),
            )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _follow(
    curvature: cython.p_const_double,
    size: Index,
    scale: cython.double,
    least: cython.double,
    leeway: cython.double,
    held: cython.p_double,
    changes: cython.p_double,
    counts: cython.pointer[int64_t],
) -> dispatched:
    i: Index
    n_changed: int64_t = 0
    n_held: int64_t = 0
    n_inexact: int64_t = 0
    draw: uint32_t = 0
    for i in range(size):
        draw += GOLDEN
        exact: cython.double = curvature[i] * scale
        threshold: cython.double = least * cython.cast(cython.int, draw >> 1) / 2147483648.0
        wanted: cython.double = max(exact, least) if exact > threshold else 0.0
        changed: int64_t = max(wanted, held[i]) > leeway * min(wanted, held[i])
        new: cython.double = wanted if changed else held[i]
        changes[i], held[i] = new - held[i], new
        n_changed += changed
        n_held += new > 0
        n_inexact += max(exact, new) > ROUNDING * min(exact, new)
    counts[0], counts[1], counts[2] = n_changed, n_held, n_inexact

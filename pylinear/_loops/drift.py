# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Which rows an approximate Hessian holds wrongly."""

import cython
from cython.cimports.libc.stdint import uint32_t

Index = cython.typedef(cython.Py_ssize_t)

# Multiples of the golden ratio, here modulo 2³², are spread evenly over any run of rows.
GOLDEN = cython.declare(cython.const[uint32_t], 2654435769)


def follow(
    curvature: cython.const[cython.double][::1],
    held: cython.const[cython.double][::1],
    least: cython.double,
    leeway: cython.double,
    out: cython.double[::1],
):
    """out = `held`, but for the rows where that is off by more than a factor of `leeway`.

    A curvature below `least` is first rounded to that or to 0, without bias and by the same draw
    at every call. Returns the numbers of rows that changed and of rows that are not 0.
    """
    i: Index
    n_changed: Index = 0
    n_held: Index = 0
    with cython.nogil:
        for i in range(curvature.shape[0]):
            draw: cython.double = cython.cast(uint32_t, (i + 1) * GOLDEN) / 4294967296.0
            exact: cython.double = curvature[i]
            wanted: cython.double = max(exact, least) if exact > least * draw else 0.0
            changed: cython.bint = (wanted > leeway * held[i]) | (held[i] > leeway * wanted)
            out[i] = wanted if changed else held[i]
            n_changed += changed
            n_held += wanted > 0
    return n_changed, n_held

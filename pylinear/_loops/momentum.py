# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The extrapolation of duals that `pylinear.solvers.dual.momentum` describes."""

import cython
from cython.cimports.libc.math import fabs
from cython.cimports.libc.stdint import uint8_t

Index = cython.typedef(cython.Py_ssize_t)


def extrapolate(
    duals: cython.double[:, :],
    last: cython.double[:, ::1],
    caps: cython.const[cython.double][:, :],
    momentum: cython.double,
    is_coupled: cython.bint,
    shortfalls: cython.double[:, ::1],
    is_short: uint8_t[::1],
    start: Index,
    stop: Index,
):
    """Go on by this part of the move from `last`, and make `last` the duals from before that.

    A row that cannot go so far is marked, and its `shortfalls` get the part that it left out.
    """
    i: Index
    j: Index
    with cython.nogil:
        for i in range(start, stop):
            least: cython.double = momentum
            for j in range(duals.shape[1]):
                least = min(least, _reach(duals[i, j], last[i, j], caps[i, j], momentum))
            is_short[i] = least < momentum
            for j in range(duals.shape[1]):
                move: cython.double = duals[i, j] - last[i, j]
                reach: cython.double = least
                if least < momentum:
                    if not is_coupled:
                        reach = _reach(duals[i, j], last[i, j], caps[i, j], momentum)
                    shortfalls[i, j] = (momentum - reach) * move
                last[i, j] = duals[i, j]
                duals[i, j] += reach * move


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _reach(
    dual: cython.double, last: cython.double, cap: cython.double, most: cython.double
) -> cython.double:
    """The part of its move, up to `most`, that a dual can repeat within its sign and its cap."""
    size, move = fabs(dual), fabs(dual - last)
    room: cython.double = max(cap - size, 0.0) if size > fabs(last) else size
    room = 0.0 if dual * last < 0 else room  # it may have passed its bound by rounding
    return most if most * move <= room else room / move

# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The quadratic that a squared hinge equals, for as long as its active set stays the same."""

import cython
from cython.cimports.libc.math import copysign, fabs
from cython.cimports.libc.stdint import int8_t, int64_t, uint8_t
from cython.cimports.libc.string import memcmp
from cython.cimports.pylinear._loops.cpu import dispatched
from cython.cimports.pylinear._loops.rows import Rows

Index = cython.typedef(cython.Py_ssize_t)

BLOCK = cython.declare(cython.const[Index], 256)
RUN = cython.declare(cython.const[Index], 8)  # rows that are compared at once, as few change


@cython.final
@cython.cclass
class Quadratics:
    """For target j, the loss is wᵀ·grams[j]·w − 2·linear[j]·w + constant[j].

    Row j of `table` holds a label, its members' cost, the others' cost and a band. `pieces[j, i]`
    is the sign of row i's residual if that has a loss, and otherwise 0.
    """

    X: Rows
    labels: cython.const[cython.double][::1]
    row_weights: cython.const[cython.double][::1]
    table: cython.const[cython.double][:, ::1]
    regression: cython.bint
    pieces: int8_t[:, ::1]
    grams: cython.double[:, :, ::1]
    linear: cython.double[:, ::1]
    constant: cython.double[::1]

    def __init__(self, X, labels, row_weights, table, regression, pieces, grams, linear, constant):
        self.X, self.labels, self.row_weights = X, labels, row_weights
        self.table, self.regression, self.pieces = table, regression, pieces
        self.grams, self.linear, self.constant = grams, linear, constant

    def follow(
        self,
        targets: cython.const[int64_t][::1],
        scores: cython.const[cython.double][:, ::1],
        n_moved: int64_t[::1],
        start: Index,
        stop: Index,
    ):
        """Move each row to the piece that its score is on; `scores` has a row per target."""
        t: Index
        block: Index
        with cython.nogil:
            for t in range(start, stop):
                for block in range((scores.shape[1] + BLOCK - 1) // BLOCK):
                    first: Index = block * BLOCK
                    size: Index = min(BLOCK, scores.shape[1] - first)
                    n_moved[t] += self.follow_block(
                        targets[t], first, size, cython.address(scores[t, first])
                    )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def follow_block(
        self, j: Index, first: Index, size: Index, scores: cython.p_const_double
    ) -> Index:
        found = cython.declare(int8_t[256])
        moving = cython.declare(uint8_t[256])
        held: cython.pointer[int8_t] = cython.address(self.pieces[j, first])
        _find(self, j, first, size, scores, found)
        count: Index = 0
        part: Index
        i: Index
        for part in range((size + RUN - 1) // RUN):
            run: Index = part * RUN
            if run + RUN > size or memcmp(found + run, held + run, RUN):
                for i in range(run, min(run + RUN, size)):
                    moving[count] = cython.cast(uint8_t, i)
                    count += found[i] != held[i]
        for part in range(count):
            i = moving[part]
            self.move(j, first + i, held[i], found[i])
            held[i] = found[i]
        return count

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def move(self, j: Index, i: Index, old: cython.int, new: cython.int) -> cython.void:
        """On piece s, a row's loss is cost·(aim − s·band − score)²."""
        member: cython.bint = self.regression or self.labels[i] == self.table[j, 0]
        cost: cython.double = self.row_weights[i] * self.table[j, 1 if member else 2]
        aim: cython.double = self.labels[i] if self.regression else (1.0 if member else -1.0)
        before: cython.double = aim - old * self.table[j, 3] if old else 0.0
        after: cython.double = aim - new * self.table[j, 3] if new else 0.0
        if cost == 0:
            return
        if not old or not new:
            self.X.add_outer(i, cost if new else -cost, cython.address(self.grams[j, 0, 0]))
        self.X.add(i, cost * (after - before), cython.address(self.linear[j, 0]))
        self.constant[j] += cost * (after * after - before * before)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _find(
    quadratics: Quadratics,
    j: Index,
    first: Index,
    size: Index,
    scores: cython.p_const_double,
    pieces: cython.pointer[int8_t],
) -> dispatched:
    labels: cython.p_const_double = cython.address(quadratics.labels[first])
    label: cython.double = quadratics.table[j, 0]
    band: cython.double = quadratics.table[j, 3]
    signs = cython.declare(cython.double[256])
    i: Index
    if quadratics.regression:
        for i in range(size):
            residual: cython.double = labels[i] - scores[i]
            signs[i] = copysign(1.0, residual) if fabs(residual) > band else 0.0
    else:
        for i in range(size):
            sign: cython.double = 1.0 if labels[i] == label else -1.0
            signs[i] = sign if sign * scores[i] < 1 else 0.0
    for i in range(size):  # apart, or the compiler would narrow every comparison's mask
        pieces[i] = cython.cast(int8_t, cython.cast(cython.int, signs[i]))

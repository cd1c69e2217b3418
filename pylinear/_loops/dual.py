# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Coordinate ascent on the dual of a hinge or squared-hinge problem with one target."""

import cython
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.stdint import int32_t, uint64_t
from cython.cimports.pylinear._loops.cpu import prefetch
from cython.cimports.pylinear._loops.rows import Rows
from cython.cimports.pylinear._loops.sweep import look_ahead, shuffle

Index = cython.typedef(cython.Py_ssize_t)

TINY = cython.declare(cython.const[cython.double], 1e-300)

# One row of `table`: all that a step reads besides the features, within one cache line.
Example = cython.struct(
    aim=cython.double, cost=cython.double, square=cython.double, dual=cython.double
)
Box = cython.struct(low=cython.double, high=cython.double, softness=cython.double)


@cython.final
@cython.cclass
class Dual:
    table: cython.double[:, ::1]
    active: int32_t[::1]
    band: cython.double
    regression: cython.bint
    squared: cython.bint
    n_active = cython.declare(Index, visibility="readonly")

    def __init__(self, table, active, band, regression, squared):
        self.table, self.active = table, active
        self.band, self.regression, self.squared = band, regression, squared

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def example(self, i: Index) -> cython.pointer[Example]:
        return cython.cast(cython.pointer[Example], cython.address(self.table[i, 0]))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def box(self, example: cython.pointer[Example]) -> Box:
        box = cython.declare(Box)
        cap: cython.double = INFINITY if self.squared else example.cost
        box.high = cap if self.regression or example.aim > 0 else 0
        box.low = -cap if self.regression or example.aim < 0 else 0
        box.softness = 0.5 / example.cost if self.squared else 0
        return box

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def loss(self, example: cython.pointer[Example], residual: cython.double) -> cython.double:
        distance: cython.double = fabs(residual) if self.regression else residual * example.aim
        excess: cython.double = max(distance - self.band, 0.0)
        return example.cost * excess * (excess if self.squared else 1.0)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def gain(self, box: Box, dual: cython.double, residual: cython.double) -> cython.double:
        """The term whose maximum over the box is the loss."""
        return dual * (residual - 0.5 * box.softness * dual) - self.band * fabs(dual)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def pull(self, box: Box, dual: cython.double, residual: cython.double) -> cython.double:
        """The steepest feasible ascent; negative by how firmly a bound holds the dual in place."""
        slope: cython.double = residual - box.softness * dual
        up: cython.double = slope - (self.band if dual >= 0 else -self.band)
        down: cython.double = -slope - (self.band if dual <= 0 else -self.band)
        return max(up if dual < box.high else -INFINITY, down if dual > box.low else -INFINITY)

    def sweep(self, X: Rows, w: cython.double[::1], firmness: cython.double, seed: uint64_t):
        """Step once on each active row, and retire those held by more than `firmness`.

        Returns the dual's rise, the duality gap as seen on the way, and the largest pull.
        """
        position: Index
        kept: Index = 0
        rise: cython.double = 0
        gap: cython.double = 0
        largest: cython.double = 0
        active: cython.pointer[int32_t] = cython.address(self.active[0])
        with cython.nogil:
            shuffle(active, self.n_active, seed)
            for position in range(self.n_active):
                prefetch(self.example(look_ahead(X, active, position, self.n_active)))
                i: int32_t = active[position]
                example = self.example(i)
                box: Box = self.box(example)
                old: cython.double = example.dual
                residual: cython.double = example.aim - X.dot(i, cython.address(w[0]))
                pull: cython.double = self.pull(box, old, residual)
                active[kept] = i
                kept += pull >= -firmness
                if pull <= 0:
                    continue
                pulled: cython.double = example.square * old + residual
                free: cython.double = pulled - min(max(pulled, -self.band), self.band)
                new: cython.double = free / max(example.square + box.softness, TINY)
                new = min(max(new, box.low), box.high)
                before: cython.double = self.gain(box, old, residual)
                largest = max(largest, pull)
                gap += self.loss(example, residual) - before
                rise += self.gain(box, new, residual) - before
                rise -= 0.5 * example.square * (new - old) * (new - old)
                example.dual = new
                X.add(i, new - old, cython.address(w[0]))
        self.n_active = kept
        return rise, gap, largest

    def audit(self, scores: cython.const[cython.double][::1], firmness: cython.double):
        """Choose the active rows afresh; return the exact loss and duality gap."""
        i: Index
        loss: cython.double = 0
        gap: cython.double = 0
        with cython.nogil:
            self.n_active = 0
            for i in range(scores.shape[0]):
                example = self.example(i)
                if example.cost == 0:
                    continue
                box: Box = self.box(example)
                residual: cython.double = example.aim - scores[i]
                term: cython.double = self.loss(example, residual)
                loss += term
                gap += term - self.gain(box, example.dual, residual)
                self.active[self.n_active] = cython.cast(int32_t, i)
                self.n_active += self.pull(box, example.dual, residual) >= -firmness
        return loss, gap

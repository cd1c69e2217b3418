# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Coordinate ascent on the dual of a hinge or squared-hinge problem with one target."""

import cython
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.stdint import int32_t
from cython.cimports.pylinear._loops.ascent import Ascent, Example, Step
from cython.cimports.pylinear._loops.cpu import prefetch

Index = cython.typedef(cython.Py_ssize_t)

TINY = cython.declare(cython.const[cython.double], 1e-300)

Box = cython.struct(low=cython.double, high=cython.double, softness=cython.double)


@cython.final
@cython.cclass
class Dual(Ascent):
    """Each row of `table` is an `Example`."""

    table: cython.double[:, ::1]
    band: cython.double
    regression: cython.bint
    squared: cython.bint

    def __init__(self, table, band, regression, squared):
        self.table = table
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
    def gradient(self, box: Box, dual: cython.double, residual: cython.double) -> cython.double:
        """The steepest feasible ascent; negative by how firmly a bound holds the dual in place."""
        slope: cython.double = residual - box.softness * dual
        up: cython.double = slope - (self.band if dual >= 0 else -self.band)
        down: cython.double = -slope - (self.band if dual <= 0 else -self.band)
        return max(up if dual < box.high else -INFINITY, down if dual > box.low else -INFINITY)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def prefetch(self, far: Index, near: Index) -> cython.void:
        prefetch(self.example(far))
        self.prefetch_weights(near, 0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def step(self, i: Index, threshold: cython.double) -> Step:
        example = self.example(i)
        box: Box = self.box(example)
        old: cython.double = example.dual
        residual: cython.double = example.aim - self.X.dot(i, self.W)
        gradient: cython.double = self.gradient(box, old, residual)
        if gradient <= 0:
            return Step(0, 0, gradient, gradient >= -threshold)
        unprojected: cython.double = example.square * old + residual
        free: cython.double = unprojected - min(max(unprojected, -self.band), self.band)
        new: cython.double = min(
            max(free / max(example.square + box.softness, TINY), box.low), box.high
        )
        example.dual = new
        self.add(i, 0, new - old)
        before: cython.double = self.gain(box, old, residual)
        after: cython.double = (
            self.gain(box, new, residual) - 0.5 * example.square * (new - old) ** 2
        )
        return Step(after - before, self.loss(example, residual) - before, gradient, True)

    def total_gain(self):
        i: Index
        total: cython.double = 0
        with cython.nogil:
            for i in range(self.table.shape[0]):
                example = self.example(i)
                if example.dual != 0:
                    total += self.gain(self.box(example), example.dual, example.aim)
        return total

    def unshrink(self, scores: cython.const[cython.double][:, :], threshold: cython.double):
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
                residual: cython.double = example.aim - scores[i, 0]
                term: cython.double = self.loss(example, residual)
                loss += term
                gap += term - self.gain(box, example.dual, residual)
                self.active[self.n_active] = cython.cast(int32_t, i)
                self.n_active += self.gradient(box, example.dual, residual) >= -threshold
        return loss, gap

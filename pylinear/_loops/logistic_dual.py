# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Coordinate ascent on the dual of logistic regression with one target (Yu et al., 2011).

A row's dual is aim·cost·u for some u in [0, 1], and adds cost·H(u) to the dual objective, where H
is the binary entropy.
"""

import cython
from cython.cimports.libc.math import exp, fabs, log, log1p
from cython.cimports.libc.stdint import int32_t
from cython.cimports.pylinear._loops.ascent import Ascent, Example, Step
from cython.cimports.pylinear._loops.cpu import prefetch

Index = cython.typedef(cython.Py_ssize_t)

MAX_STEPS = cython.declare(cython.const[Index], 60)


@cython.final
@cython.cclass
class LogisticDual(Ascent):
    """Each row of `table` is an `Example`."""

    table: cython.double[:, ::1]

    def __init__(self, table):
        self.table = table

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def prefetch(self, far: Index, near: Index) -> cython.void:
        prefetch(cython.address(self.table[far, 0]))
        self.prefetch_weights(near, 0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def step(self, i: Index, threshold: cython.double) -> Step:
        example = cython.cast(cython.pointer[Example], cython.address(self.table[i, 0]))
        margin: cython.double = example.aim * self.X.dot(i, self.W)
        old: cython.double = fabs(example.dual) / example.cost
        reach: cython.double = example.cost * example.square
        new: cython.double = _best_share(margin, old, reach)
        example.dual = example.aim * example.cost * new
        self.add(i, 0, example.aim * example.cost * (new - old))
        before: cython.double = _entropy(old) - old * margin
        after: cython.double = _entropy(new) - new * margin - 0.5 * reach * (new - old) ** 2
        rise: cython.double = example.cost * (after - before)
        return Step(rise, example.cost * (_loss(margin) - before), 0, True)

    def unshrink(self, scores: cython.const[cython.double][:, :], threshold: cython.double):
        """Return the exact loss and duality gap. No bound ever holds a row, so all are active."""
        i: Index
        loss: cython.double = 0
        gain: cython.double = 0
        with cython.nogil:
            self.n_active = 0
            for i in range(scores.shape[0]):
                example = cython.cast(cython.pointer[Example], cython.address(self.table[i, 0]))
                if example.cost == 0:
                    continue
                margin: cython.double = example.aim * scores[i, 0]
                share: cython.double = fabs(example.dual) / example.cost
                loss += example.cost * _loss(margin)
                gain += example.cost * (_entropy(share) - share * margin)
                self.active[self.n_active] = cython.cast(int32_t, i)
                self.n_active += 1
        return loss, loss - gain


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _best_share(margin: cython.double, old: cython.double, reach: cython.double) -> cython.double:
    """u = 1 / (1 + eᵗ) where t = margin + reach·(u − old), by Newton's method.

    It stays on the root's side of 0, where the sigmoid bends one way only; else it could cycle.
    """
    low: cython.double = margin - reach * old
    high: cython.double = low + reach
    low, high = (max(low, 0.0), high) if low + high > 0 else (low, min(high, 0.0))
    t: cython.double = margin
    share: cython.double = old
    first: cython.double = -1
    for _ in range(MAX_STEPS):
        t = min(max(t, low), high)
        share = 1 / (1 + exp(t))
        excess: cython.double = t - margin - reach * (share - old)
        first = fabs(excess) if first < 0 else first
        step: cython.double = excess / (1 + reach * share * (1 - share))
        if fabs(excess) * (1 + reach) <= 0.01 * first or fabs(step) <= 1e-15 * fabs(t):
            break
        t -= step
    return share


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _entropy(share: cython.double) -> cython.double:
    if share <= 0 or share >= 1:
        return 0
    return -share * log(share) - (1 - share) * log1p(-share)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _loss(margin: cython.double) -> cython.double:
    return max(-margin, 0.0) + log1p(exp(-fabs(margin)))

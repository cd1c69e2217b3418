# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Coordinate ascent on the dual of logistic regression with one target (Yu et al., 2011).

A row's dual is aim·cost·u for some u in [0, 1], and adds cost·H(u) to the dual objective, where H
is the binary entropy.
"""

import cython
from cython.cimports.libc.math import copysign, exp, fabs, log, log1p
from cython.cimports.libc.stdint import int32_t
from cython.cimports.pylinear._loops.ascent import Ascent, Step
from cython.cimports.pylinear._loops.cpu import prefetch

Index = cython.typedef(cython.Py_ssize_t)

MAX_STEPS = cython.declare(cython.const[Index], 60)
# Below this, two terms of its series give log(1 + x) better than rounding 1 + x does; either way
# to ten digits, which is enough to steer by. The library's log1p takes twice as long.
SMALL_ODDS = cython.declare(cython.const[cython.double], 1e-5)

# All that a step reads besides the features, within one cache line. The cost has the aim's sign.
Example = cython.struct(
    signed_cost=cython.double, entropy=cython.double, square=cython.double, dual=cython.double
)
# A dual over its cost, the margin at which the loss gives it, and exp(−|margin|).
Share = cython.struct(share=cython.double, margin=cython.double, odds=cython.double)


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
        cost: cython.double = fabs(example.signed_cost)
        margin: cython.double = copysign(1, example.signed_cost) * self.X.dot(i, self.W)
        old: cython.double = fabs(example.dual) / cost
        reach: cython.double = cost * example.square
        odds: cython.double = exp(-fabs(margin))
        best: Share = _best_share(margin, odds, old, reach)
        before: cython.double = example.entropy - old * margin
        # −log u = t + loss(t) and −log(1 − u) = loss(t), for the share u at the margin t.
        example.entropy = best.share * best.margin + _loss(best.margin, best.odds)
        example.dual = example.signed_cost * best.share
        self.add(i, 0, example.signed_cost * (best.share - old))
        after: cython.double = example.entropy - best.share * margin
        after -= 0.5 * reach * (best.share - old) ** 2
        return Step(cost * (after - before), cost * (_loss(margin, odds) - before), 0, True)

    def unshrink(
        self,
        scores: cython.const[cython.double][:, :],
        threshold: cython.double,
        start: Index,
        stop: Index,
    ):
        """Return the exact loss and duality gap. No bound ever holds a row, so all are active."""
        i: Index
        loss: cython.double = 0
        gain: cython.double = 0
        with cython.nogil:
            self.n_active = 0
            for i in range(start, stop):
                example = cython.cast(cython.pointer[Example], cython.address(self.table[i, 0]))
                cost: cython.double = fabs(example.signed_cost)
                if cost == 0:
                    continue
                margin: cython.double = copysign(1, example.signed_cost) * scores[i, 0]
                share: cython.double = fabs(example.dual) / cost
                example.entropy = _entropy(share)  # the duals may have been set from outside
                loss += cost * (max(-margin, 0.0) + log1p(exp(-fabs(margin))))
                gain += cost * (example.entropy - share * margin)
                self.active[self.n_active] = cython.cast(int32_t, i)
                self.n_active += 1
        return loss, loss - gain


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _best_share(
    margin: cython.double, odds: cython.double, old: cython.double, reach: cython.double
) -> Share:
    """u = 1 / (1 + eᵗ) where t = margin + reach·(u − old), by Newton's method.

    It stays on the root's side of 0, where the sigmoid bends one way only; else it could cycle.
    """
    low: cython.double = margin - reach * old
    high: cython.double = low + reach
    low, high = (max(low, 0.0), high) if low + high > 0 else (low, min(high, 0.0))
    t: cython.double = margin
    best: Share = Share(old, margin, odds)
    first: cython.double = -1
    for _ in range(MAX_STEPS):
        t = min(max(t, low), high)
        if t != best.margin:
            best.margin, best.odds = t, exp(-fabs(t))
        share: cython.double = (best.odds if t > 0 else 1) / (1 + best.odds)
        best.share = share
        excess: cython.double = t - margin - reach * (share - old)
        first = fabs(excess) if first < 0 else first
        step: cython.double = excess / (1 + reach * share * (1 - share))
        if fabs(excess) * (1 + reach) <= 0.01 * first or fabs(step) <= 1e-15 * fabs(t):
            break
        t -= step
    return best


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
def _loss(margin: cython.double, odds: cython.double) -> cython.double:
    """`odds` is exp(−|margin|)."""
    return max(-margin, 0.0) + (log(1 + odds) if odds > SMALL_ODDS else odds * (1 - odds / 2))

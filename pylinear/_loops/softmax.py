# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The softmax loss, summed over the rows `start` to `stop`.

Arrays of scores have one row per class. `pylinear.objectives.multiclass` gives the formulas.
"""

import cython
from cython.cimports.libc.math import INFINITY, log1p
from cython.cimports.libc.stdint import int32_t
from cython.cimports.pylinear._loops.cpu import dispatched
from cython.cimports.pylinear._loops.elementary import decay

Index = cython.typedef(cython.Py_ssize_t)

# Rows go in blocks that stay in the cache, so that each step can be a vector loop.
BLOCK = cython.declare(cython.const[Index], 256)
# Below the greatest score; smaller chances would turn subnormal, which is slow.
DEEPEST = cython.declare(cython.const[cython.double], 600)


@cython.final
@cython.cclass
class SoftmaxTerms:
    """One thread's view of the loss on some examples, with the methods of `Terms`."""

    classes: cython.const[int32_t][::1]
    costs: cython.const[cython.double][::1]

    greatest: cython.double[256]
    odds: cython.double[256]
    totals: cython.double[256]
    own: cython.double[256]
    leads: cython.double[256]
    squared_leads: cython.double[256]

    def __init__(self, classes, costs):
        self.classes, self.costs = classes, costs

    def evaluate(
        self,
        scores: cython.const[cython.double][:, ::1],
        duals: cython.double[:, ::1],
        curvature: cython.double[:, ::1],
        sums: cython.double[:, ::1],
        start: Index,
        stop: Index,
    ):
        """Fill `duals` and `curvature`; add to `sums` the terms that `Sums` names."""
        m: Index
        i: Index
        block: Index
        with cython.nogil:
            for block in range((stop - start + BLOCK - 1) // BLOCK):
                first: Index = start + block * BLOCK
                size: Index = min(BLOCK, stop - first)
                self.begin(scores, scores, 0, first, size)
                for m in range(scores.shape[0]):
                    line: cython.p_const_double = cython.address(scores[m, first])
                    _find_odds(self, line, line, 0, size)
                    for i in range(size):
                        curvature[m, first + i] = self.odds[i]
                        self.totals[i] += 0.0 if self.classes[first + i] == m else self.odds[i]
                for i in range(first, first + size):
                    others: cython.double = self.totals[i - first]
                    own: cython.double = curvature[self.classes[i], i]
                    shortfall: cython.double = self.greatest[i - first] - scores[self.classes[i], i]
                    self.own[i - first] = self.costs[i] / (own + others)
                    # Summed in this order, a loss far below the rounding error of 1 is still exact.
                    sums[0, 0] += self.costs[i] * (log1p(others + (own - 1)) + shortfall)
                    sums[3, 0] += scores.shape[0] * (self.costs[i] != 0)
                    sums[4, 0] += 2 * self.own[i - first] * others
                for m in range(scores.shape[0]):
                    for i in range(size):
                        curvature[m, first + i] *= self.own[i]
                        duals[m, first + i] = -curvature[m, first + i]
                for i in range(size):
                    duals[self.classes[first + i], first + i] = self.own[i] * self.totals[i]

    def along(
        self,
        scores: cython.const[cython.double][:, ::1],
        changes: cython.const[cython.double][:, ::1],
        steps: cython.const[cython.double][::1],
        sums: cython.double[:, ::1],
        start: Index,
        stop: Index,
    ):
        """Add minus the first derivative, and the second, in t at scores + t·changes."""
        m: Index
        i: Index
        block: Index
        with cython.nogil:
            for block in range((stop - start + BLOCK - 1) // BLOCK):
                first: Index = start + block * BLOCK
                size: Index = min(BLOCK, stop - first)
                self.begin(scores, changes, steps[0], first, size)
                for i in range(size):
                    self.own[i] = changes[self.classes[first + i], first + i]
                    self.leads[i] = self.squared_leads[i] = 0
                for m in range(scores.shape[0]):
                    change: cython.p_const_double = cython.address(changes[m, first])
                    _find_odds(self, cython.address(scores[m, first]), change, steps[0], size)
                    for i in range(size):
                        lead: cython.double = change[i] - self.own[i]
                        self.totals[i] += self.odds[i]
                        self.leads[i] += self.odds[i] * lead
                        self.squared_leads[i] += self.odds[i] * lead * lead
                for i in range(size):
                    mean: cython.double = self.leads[i] / self.totals[i]
                    variance: cython.double = self.squared_leads[i] / self.totals[i] - mean * mean
                    sums[0, 0] -= self.costs[first + i] * mean
                    sums[1, 0] += self.costs[first + i] * variance

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def begin(
        self,
        scores: cython.const[cython.double][:, ::1],
        changes: cython.const[cython.double][:, ::1],
        step: cython.double,
        first: Index,
        size: Index,
    ) -> cython.void:
        """Find the greatest of each row's scores + step·changes, and clear its total."""
        m: Index
        i: Index
        for i in range(size):
            self.greatest[i], self.totals[i] = -INFINITY, 0
        for m in range(scores.shape[0]):
            for i in range(size):
                score: cython.double = scores[m, first + i] + step * changes[m, first + i]
                self.greatest[i] = max(self.greatest[i], score)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _find_odds(
    terms: SoftmaxTerms,
    scores: cython.p_const_double,
    changes: cython.p_const_double,
    step: cython.double,
    size: Index,
) -> dispatched:
    """Of one class against each row's likeliest."""
    i: Index
    for i in range(size):
        terms.odds[i] = decay(min(terms.greatest[i] - (scores[i] + step * changes[i]), DEEPEST))

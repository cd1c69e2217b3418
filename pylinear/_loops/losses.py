# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Losses that treat each target alone, summed over the rows `start` to `stop`.

Arrays of scores have one row per target. `pylinear.objectives.losses` gives the formulas.
"""

import cython
from cython.cimports.libc.math import fabs, isnan
from cython.cimports.pylinear._loops.cpu import dispatched
from cython.cimports.pylinear._loops.elementary import decay, log_one_plus
from cython.cimports.pylinear._loops.lanes import inner

Index = cython.typedef(cython.Py_ssize_t)

# Rows go in blocks that stay in the first-level cache, so that each step can be a vector loop.
BLOCK = cython.declare(cython.const[Index], 256)
TINY = cython.declare(cython.const[cython.double], 1e-300)

Target = cython.struct(
    label=cython.double,
    member_cost=cython.double,
    other_cost=cython.double,
    band=cython.double,
    al_penalty=cython.double,
)


@cython.final
@cython.cclass
class Terms:
    """One thread's view of a loss on some examples. Each row of `table` is a `Target`."""

    labels: cython.const[cython.double][::1]
    row_weights: cython.const[cython.double][::1]
    table: cython.const[cython.double][:, ::1]
    multipliers: cython.const[cython.double][:, ::1]
    weighted: cython.bint
    augmented: cython.bint
    logistic: cython.bint
    regression: cython.bint
    margin: cython.double
    cap: cython.double

    ones: cython.double[256]
    zeros: cython.double[256]
    scores: cython.double[256]
    values: cython.double[256]
    duals: cython.double[256]
    curvature: cython.double[256]
    hinges: cython.double[256]
    proximal: cython.double[256]

    def __init__(self, labels, row_weights, table, multipliers, logistic, regression, margin, cap):
        self.labels, self.row_weights = labels, row_weights
        self.table, self.multipliers = table, multipliers
        self.weighted, self.augmented = row_weights is not None, multipliers is not None
        self.logistic, self.regression, self.margin, self.cap = logistic, regression, margin, cap
        i: Index
        for i in range(BLOCK):
            self.ones[i] = 1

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
        j: Index
        i: Index
        block: Index
        with cython.nogil:
            for j in range(scores.shape[0]):
                for block in range((stop - start + BLOCK - 1) // BLOCK):
                    first: Index = start + block * BLOCK
                    size: Index = min(BLOCK, stop - first)
                    _fill(self, j, first, size, cython.address(scores[j, first]), True)
                    for i in range(size):
                        duals[j, first + i] = self.duals[i]
                    n_curved: Index = 0
                    for i in range(size):
                        curvature[j, first + i] = self.curvature[i]
                        n_curved += self.curvature[i] > 0
                    sums[3, j] += n_curved
                    _add_products(self.curvature, self.ones, size, cython.address(sums[4, j]))
                    _add_products(self.values, self.ones, size, cython.address(sums[0, j]))
                    if self.augmented:
                        _add_products(self.hinges, self.ones, size, cython.address(sums[1, j]))
                        _add_products(self.proximal, self.ones, size, cython.address(sums[2, j]))

    def along(
        self,
        scores: cython.const[cython.double][:, ::1],
        changes: cython.const[cython.double][:, ::1],
        steps: cython.const[cython.double][::1],
        sums: cython.double[:, ::1],
        start: Index,
        stop: Index,
    ):
        """Add minus the first derivative, and the second, in t at scores + t·changes.

        A target whose step is NaN is passed over.
        """
        j: Index
        i: Index
        block: Index
        with cython.nogil:
            for j in range(scores.shape[0]):
                step: cython.double = steps[j]
                if isnan(step):
                    continue
                for block in range((stop - start + BLOCK - 1) // BLOCK):
                    first: Index = start + block * BLOCK
                    size: Index = min(BLOCK, stop - first)
                    base: cython.p_const_double = cython.address(scores[j, first])
                    change: cython.p_const_double = cython.address(changes[j, first])
                    for i in range(size):
                        self.scores[i] = base[i] + step * change[i]
                    _fill(self, j, first, size, self.scores, False)
                    for i in range(size):
                        self.curvature[i] *= change[i]
                    _add_products(self.duals, change, size, cython.address(sums[0, j]))
                    _add_products(self.curvature, change, size, cython.address(sums[1, j]))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _fill(
    terms: Terms,
    j: Index,
    first: Index,
    size: Index,
    scores: cython.p_const_double,
    with_values: cython.bint,
) -> dispatched:
    target: Target = cython.cast(cython.pointer[Target], cython.address(terms.table[j, 0]))[0]
    labels: cython.p_const_double = cython.address(terms.labels[first])
    weights: cython.p_const_double = terms.ones
    multipliers: cython.p_const_double = terms.zeros
    if terms.weighted:
        weights = cython.address(terms.row_weights[first])
    if terms.augmented:
        multipliers = cython.address(terms.multipliers[j, first])
    if terms.logistic:
        _logistic(terms, target, size, labels, weights, scores, with_values)
    # Constant flags let the compiler build one branch-free loop for each case.
    elif with_values and terms.augmented and terms.regression:
        _box(terms, target, size, labels, weights, multipliers, scores, True, True)
    elif with_values and terms.augmented:
        _box(terms, target, size, labels, weights, multipliers, scores, False, True)
    elif terms.regression:
        _box(terms, target, size, labels, weights, multipliers, scores, True, False)
    else:
        _box(terms, target, size, labels, weights, multipliers, scores, False, False)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _logistic(
    terms: Terms,
    target: Target,
    size: Index,
    labels: cython.p_const_double,
    weights: cython.p_const_double,
    scores: cython.p_const_double,
    with_values: cython.bint,
) -> cython.void:
    i: Index
    for i in range(size):
        terms.duals[i] = decay(fabs(scores[i]))
    if with_values:
        for i in range(size):
            terms.values[i] = log_one_plus(terms.duals[i])
    for i in range(size):
        member: cython.bint = labels[i] == target.label
        cost: cython.double = weights[i] * (target.member_cost if member else target.other_cost)
        sign: cython.double = 1.0 if member else -1.0
        margin: cython.double = sign * scores[i]
        odds: cython.double = terms.duals[i]
        likelier: cython.double = 1 / (1 + odds)
        terms.values[i] = cost * (terms.values[i] + max(-margin, 0.0)) if with_values else 0.0
        terms.duals[i] = cost * sign * likelier * (odds if margin > 0 else 1.0)
        terms.curvature[i] = cost * odds * likelier * likelier


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _box(
    terms: Terms,
    target: Target,
    size: Index,
    labels: cython.p_const_double,
    weights: cython.p_const_double,
    multipliers: cython.p_const_double,
    scores: cython.p_const_double,
    regression: cython.bint,
    smoothed: cython.bint,
) -> cython.void:
    """Unless `smoothed`, the values are those of the squared hinge."""
    i: Index
    margin: cython.double = terms.margin
    cap: cython.double = terms.cap
    for i in range(size):
        member: cython.bint = regression or labels[i] == target.label
        cost: cython.double = weights[i] * (target.member_cost if member else target.other_cost)
        high: cython.double = cost * cap if member else 0.0
        low: cython.double = -high if regression else (0.0 if member else -cost * cap)
        aim: cython.double = labels[i] if regression else (margin if member else -margin)
        residual: cython.double = aim - scores[i]
        al_penalty: cython.double = cost * target.al_penalty
        band: cython.double = al_penalty * target.band if regression else 0.0
        unprojected: cython.double = multipliers[i] + al_penalty * residual
        free: cython.double = (
            unprojected - min(max(unprojected, -band), band) if regression else unprojected
        )
        dual: cython.double = min(max(free, low), high)
        curved: cython.double = al_penalty if free > low else 0.0
        curved = curved if free < high else 0.0
        terms.duals[i] = dual
        terms.curvature[i] = 0.0 if regression and fabs(unprojected) < band else curved
        if not smoothed:
            terms.values[i] = 0.5 * (dual * residual - target.band * fabs(dual))
        else:
            shift: cython.double = dual - multipliers[i]
            proximal: cython.double = 0.5 * shift * (shift / max(al_penalty, TINY))
            terms.proximal[i] = proximal
            terms.values[i] = dual * residual - target.band * fabs(dual) - proximal
            terms.hinges[i] = max(
                max(high * (residual - target.band), low * (residual + target.band)), 0.0
            )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_products(
    first: cython.p_const_double, second: cython.p_const_double, size: Index, total: cython.p_double
) -> dispatched:
    total[0] += inner(first, second, size)

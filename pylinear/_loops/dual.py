# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Coordinate ascent on the duals of hinge or squared-hinge problems, for one target or several.

Several targets step on each row together, one in each *lane* of a vector. A feature's weights for
all of them lie in one cache line, so they cost little more than one target does.
"""

import cython
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.stdint import int32_t
from cython.cimports.pylinear._loops.ascent import Ascent, Step
from cython.cimports.pylinear._loops.cpu import dispatched, prefetch

Index = cython.typedef(cython.Py_ssize_t)

TINY = cython.declare(cython.const[cython.double], 1e-300)
# Places in a row of the table. The duals come last, one for each lane.
LABEL = cython.declare(cython.const[Index], 0)
WEIGHT = cython.declare(cython.const[Index], 1)
SQUARE = cython.declare(cython.const[Index], 2)
DUALS = cython.declare(cython.const[Index], 3)

# One row's part of one target's problem. Its dual lies from `low` to `high`.
Term = cython.struct(
    aim=cython.double,
    cost=cython.double,
    band=cython.double,
    low=cython.double,
    high=cython.double,
    softness=cython.double,
)


@cython.final
@cython.cclass
class Dual(Ascent):
    """`targets` are those of `Separable`. W has a column for each lane: 1, 4 or 8."""

    table: cython.double[:, ::1]
    n_targets: Index
    regression: cython.bint
    squared: cython.bint

    labels: cython.double[8]
    member_costs: cython.double[8]
    other_costs: cython.double[8]  # both costs are 0 in a lane that is not in use
    bands: cython.double[8]

    scores: cython.double[8]
    changes: cython.double[8]
    lane_rises: cython.double[8]
    losses: cython.double[8]
    gaps: cython.double[8]
    gradients: cython.double[8]

    def __init__(self, table, targets, regression, squared):
        self.table, self.n_targets = table, len(targets)
        self.regression, self.squared = regression, squared
        for lane, (label, member_cost, other_cost, band) in enumerate(targets.tolist()):
            self.labels[lane], self.bands[lane] = label, band
            self.member_costs[lane], self.other_costs[lane] = member_cost, other_cost

    def retire(self, lane: Index):
        """From now on this target takes no steps, and counts as 0 in every sum."""
        self.member_costs[lane] = self.other_costs[lane] = 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def term(self, example: cython.p_const_double, lane: Index, regression: cython.bint) -> Term:
        is_member: cython.bint = regression | (example[LABEL] == self.labels[lane])
        member_cost, other_cost = self.member_costs[lane], self.other_costs[lane]
        cost: cython.double = example[WEIGHT] * (member_cost if is_member else other_cost)
        squared: cython.double = self.squared
        cap: cython.double = INFINITY if squared > 0 else cost
        return Term(
            example[LABEL] if regression else 1.0 if is_member else -1.0,
            cost,
            self.bands[lane] if regression else 0.0,
            -cap if regression | (not is_member) else 0.0,
            cap if is_member else 0.0,
            0.5 * squared / max(cost, TINY),
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def prefetch(self, far: Index, near: Index) -> cython.void:
        prefetch(cython.address(self.table[far, 0]))
        prefetch(cython.address(self.table[far, DUALS + self.stride - 1]))
        self.prefetch_weights(near, 0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def step(self, i: Index, threshold: cython.double) -> Step:
        example: cython.p_double = cython.address(self.table[i, 0])
        step: Step = Step(0, 0, -INFINITY, False)
        lane: Index
        if self.stride == 1:
            self.scores[0] = self.X.dot(i, self.W)
            _maximise(self, example, 1, self.regression)
        else:
            self.X.dot_many(i, self.W, self.stride, self.scores)
            _maximise_lanes(self, example)
        for lane in range(self.n_targets):
            step.rise += self.lane_rises[lane]
            step.gap += self.gaps[lane]
            step.gradient = max(step.gradient, self.gradients[lane])
        if step.gradient > 0 and self.stride == 1:
            self.add(i, 0, self.changes[0])
        elif step.gradient > 0:
            self.add_lanes(i, self.changes)
        step.is_active = step.gradient >= -threshold
        return step

    def total_gain(self, start: Index, stop: Index):
        i: Index
        lane: Index
        total: cython.double = 0
        with cython.nogil:
            for i in range(start, stop):
                example: cython.p_double = cython.address(self.table[i, 0])
                for lane in range(self.n_targets):
                    term: Term = self.term(example, lane, self.regression)
                    total += _gain(term, example[DUALS + lane], term.aim) if term.cost else 0
        return total

    def unshrink(
        self,
        scores: cython.const[cython.double][:, :],
        threshold: cython.double,
        start: Index,
        stop: Index,
    ):
        """Choose the active rows afresh; return each target's exact loss and duality gap."""
        i: Index
        lane: Index
        with cython.nogil:
            self.n_active = 0
            for lane in range(self.stride):
                self.losses[lane] = self.gaps[lane] = self.scores[lane] = 0
            for i in range(start, stop):
                example: cython.p_double = cython.address(self.table[i, 0])
                for lane in range(self.n_targets):
                    self.scores[lane] = scores[i, lane]
                if self.stride == 1:
                    _assess(self, example, 1, self.regression)
                else:
                    _assess_lanes(self, example)
                gradient: cython.double = -INFINITY
                for lane in range(self.n_targets):
                    gradient = max(gradient, self.gradients[lane])
                self.active[self.n_active] = cython.cast(int32_t, i)
                self.n_active += (gradient >= -threshold) & (gradient > -INFINITY)
        lanes = range(self.n_targets)
        return [self.losses[lane] for lane in lanes], [self.gaps[lane] for lane in lanes]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _maximise_lanes(dual: Dual, example: cython.p_double) -> dispatched:
    """The constant flag lets the compiler build a branch-free vector loop for each case."""
    if dual.regression:
        _maximise(dual, example, dual.stride, True)
    else:
        _maximise(dual, example, dual.stride, False)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _maximise(
    dual: Dual, example: cython.p_double, n_lanes: Index, regression: cython.bint
) -> cython.void:
    """Give each lane its best dual, and note what that changed."""
    row = cython.declare(cython.double[3], [example[LABEL], example[WEIGHT], example[SQUARE]])
    lane: Index
    for lane in range(n_lanes):
        term: Term = dual.term(row, lane, regression)
        old: cython.double = example[DUALS + lane]
        residual: cython.double = term.aim - dual.scores[lane]
        gradient: cython.double = _gradient(term, old, residual)
        unprojected: cython.double = row[SQUARE] * old + residual
        free: cython.double = unprojected - min(max(unprojected, -term.band), term.band)
        free /= max(row[SQUARE] + term.softness, TINY)
        new: cython.double = min(max(free, term.low), term.high)
        new = new if gradient > 0 else old
        before: cython.double = _gain(term, old, residual)
        rise: cython.double = _gain(term, new, residual) - before
        rise -= 0.5 * row[SQUARE] * (new - old) * (new - old)
        gap: cython.double = _loss(term, residual, regression) - before
        example[DUALS + lane], dual.changes[lane], dual.gradients[lane] = new, new - old, gradient
        dual.lane_rises[lane] = rise if gradient > 0 else 0.0
        dual.gaps[lane] = gap if gradient > 0 else 0.0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _assess_lanes(dual: Dual, example: cython.p_const_double) -> dispatched:
    if dual.regression:
        _assess(dual, example, dual.stride, True)
    else:
        _assess(dual, example, dual.stride, False)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _assess(
    dual: Dual, example: cython.p_const_double, n_lanes: Index, regression: cython.bint
) -> cython.void:
    """Find each lane's gradient, and add to its loss and its gap."""
    row = cython.declare(cython.double[2], [example[LABEL], example[WEIGHT]])
    lane: Index
    for lane in range(n_lanes):
        term: Term = dual.term(row, lane, regression)
        residual: cython.double = term.aim - dual.scores[lane]
        loss: cython.double = _loss(term, residual, regression)
        gap: cython.double = loss - _gain(term, example[DUALS + lane], residual)
        dual.losses[lane] += loss if term.cost > 0 else 0.0
        dual.gaps[lane] += gap if term.cost > 0 else 0.0
        dual.gradients[lane] = _gradient(term, example[DUALS + lane], residual)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _loss(term: Term, residual: cython.double, regression: cython.bint) -> cython.double:
    distance: cython.double = fabs(residual) if regression else residual * term.aim
    excess: cython.double = max(distance - term.band, 0.0)
    return term.cost * excess * (excess if term.softness > 0 else 1.0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _gain(term: Term, dual: cython.double, residual: cython.double) -> cython.double:
    """The function whose maximum from `low` to `high` is the loss."""
    return dual * (residual - 0.5 * term.softness * dual) - term.band * fabs(dual)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _gradient(term: Term, dual: cython.double, residual: cython.double) -> cython.double:
    """The steepest feasible ascent; negative by how firmly a bound holds the dual in place."""
    slope: cython.double = residual - term.softness * dual
    up: cython.double = slope - (term.band if dual >= 0 else -term.band)
    down: cython.double = -slope - (term.band if dual <= 0 else -term.band)
    steepest = max(up if dual < term.high else -INFINITY, down if dual > term.low else -INFINITY)
    return steepest if term.cost > 0 else -INFINITY

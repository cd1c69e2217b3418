# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The steps of `pylinear.solvers.newton.small`.

Arrays of weights have a row for each target, and arrays of scores one for each column of scores.
A target's weights are those of one class after those of another.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, fabs
from cython.cimports.pylinear._loops.rows import Rows

from pylinear._loops import lasso, triangular

Index = cython.typedef(cython.Py_ssize_t)

MAX_TRIALS = cython.declare(cython.const[Index], 30)  # of a line search
# Of the slope, in a line search. It is loose for an L1 norm, where only a whole step gives zeros.
LINE_REDUCTION = cython.declare(cython.const[cython.double], 0.01)
L1_LINE_REDUCTION = cython.declare(cython.const[cython.double], 0.2)
# Coordinate descent on an L1 step ends at this part of the largest violation of optimality.
SWEEP_REDUCTION = cython.declare(cython.const[cython.double], 0.03)
MAX_SWEEPS = cython.declare(cython.const[Index], 300)
FLAT = cython.declare(cython.const[cython.double], 1e-12)  # the least curvature that it assumes
# Multipliers move on once a step promises under this fraction of the proximal term, and the
# augmented Lagrangian's penalty then grows by this factor.
INNER_FRACTION = cython.declare(cython.const[cython.double], 0.3)
GROWTH = cython.declare(cython.const[cython.double], 4)
ROUNDING = cython.declare(cython.const[cython.double], 1e-15)  # of a value or a diagonal
# Rows of `sums`, which are the fields of `Sums`.
SMOOTH = cython.declare(cython.const[Index], 0)
HINGE = cython.declare(cython.const[Index], 1)
PROXIMAL = cython.declare(cython.const[Index], 2)


@cython.final
@cython.cclass
class LineSearch:
    """Newton's method within a bracket, for each target whose `start_slope` is negative."""

    terms: object
    arrays: tuple
    is_l1: cython.bint  # so no step is longer than 1
    start_slope: cython.double[::1]
    penalty_slope: cython.double[::1]
    penalty_curvature: cython.double[::1]
    lengths: cython.double[::1]  # the result, and meanwhile the bracket's lower end
    high: cython.double[::1]
    trials: cython.double[::1]
    sums: cython.double[:, ::1]

    def __init__(self, terms, scores, changes, n_targets, is_l1):
        table = np.zeros((8, n_targets))
        self.start_slope, self.penalty_slope, self.penalty_curvature = table[:3]
        self.lengths, self.high, self.trials, self.sums = table[3], table[4], table[5], table[6:]
        self.arrays = (scores.base, changes.base, table[5], table[6:], 0, scores.shape[1])
        self.terms, self.is_l1 = terms, is_l1

    @cython.cfunc
    def run(self):
        j: Index
        k: Index = self.trials.shape[0]
        n_searching: Index = 0
        reduction: cython.double = L1_LINE_REDUCTION if self.is_l1 else LINE_REDUCTION
        for j in range(k):
            self.lengths[j], self.high[j] = 0, INFINITY
            self.trials[j] = 1 if self.start_slope[j] < 0 else NAN
            n_searching += self.start_slope[j] < 0
        for _ in range(MAX_TRIALS):
            if not n_searching:
                return
            self.sums[:, :] = 0
            self.terms.along(*self.arrays)
            for j in range(k):
                trial: cython.double = self.trials[j]
                if not trial > 0:
                    continue
                slope: cython.double = self.penalty_slope[j] - self.sums[0, j]
                slope += trial * self.penalty_curvature[j]
                if self.is_l1 and trial == 1:
                    slope = max(slope, 0)
                if fabs(slope) <= reduction * -self.start_slope[j]:
                    self.lengths[j], self.trials[j], n_searching = trial, NAN, n_searching - 1
                    continue
                if slope < 0:
                    self.lengths[j] = trial
                else:
                    self.high[j] = trial
                trial -= slope / (self.penalty_curvature[j] + self.sums[1, j])
                if not self.lengths[j] < trial < self.high[j]:
                    trial = min((self.lengths[j] + self.high[j]) / 2, 4 * self.trials[j])
                self.trials[j] = trial


@cython.final
@cython.cclass
class SmallNewton:
    """It moves W, and `al_penalty` and `multipliers`, which `terms` also reads."""

    X: Rows
    terms: object
    search: LineSearch
    has_kinks: cython.bint
    width: Index
    l1: cython.double
    l2: cython.double
    is_penalised: cython.const[cython.double][::1]
    al_penalty: cython.double[:]
    multipliers: cython.double[:, ::1]

    W: cython.double[:, ::1]
    gradient: cython.double[:, ::1]  # without the L1 norm's part
    direction: cython.double[:, ::1]
    diagonals: cython.double[:, ::1]
    scores: cython.double[:, ::1]
    duals: cython.double[:, ::1]
    curvature: cython.double[:, ::1]
    changes: cython.double[:, ::1]
    sums: cython.double[:, ::1]
    hessians: cython.double[:, :, ::1]
    room: cython.double[:, :, ::1]

    def __init__(self, X, terms, penalty, W, has_kinks, al_penalty, multipliers):
        self.X, self.terms, self.W, self.has_kinks = X, terms, W, has_kinks
        self.al_penalty, self.multipliers = al_penalty, multipliers
        self.width, self.l1, self.l2 = penalty.width, penalty.l1, penalty.l2
        self.is_penalised = penalty.is_penalised.reshape(-1, self.width).T.astype(float).ravel()
        self.gradient, self.direction, self.diagonals = np.zeros((3, *W.shape))
        self.scores, self.duals, self.curvature, self.changes = np.zeros((4, *multipliers.shape))
        self.hessians, self.room = np.zeros((2, *W.shape, W.shape[1]))
        self.sums = np.zeros((5, len(W)))
        self.search = LineSearch(terms, self.scores, self.changes, len(W), self.l1 > 0)

    def descend(
        self, value_at_zero: cython.const[cython.double][::1], tolerance: cython.double, max_steps
    ):
        """Step until each target seems solved or stalls, and return the number of steps."""
        j: Index
        k: Index = self.W.shape[0]
        for j in range(k):
            self.multiply(self.W, self.scores, j)
        outputs = self.duals.base, self.curvature.base, self.sums.base
        for step in range(max_steps):
            self.sums[:, :] = 0
            self.terms.evaluate(self.scores.base, *outputs, 0, self.scores.shape[1])
            for j in range(k):
                self.differentiate(j)
            if not self.l1 and not self.solve_exactly():
                return step
            n_going: Index = 0
            for j in range(k):
                n_going += self.prepare_step(j, value_at_zero[j], tolerance)
            if not n_going:
                return step
            self.search.run()
            for j in range(k):
                if self.search.lengths[j]:
                    self.advance(j, self.search.lengths[j])
        return max_steps

    @cython.cfunc
    def multiply(self, V: cython.double[:, ::1], out: cython.double[:, ::1], j: Index):
        """Target j's rows of `out` become the scores of its row of V."""
        m: Index
        i: Index
        for m in range(self.width):
            for i in range(out.shape[1]):
                out[j + m, i] = self.X.dot(i, cython.address(V[j, m * self.X.width]))

    @cython.cfunc
    def differentiate(self, j: Index):
        """Find target j's gradient, its loss's Hessian, and the diagonal with the penalty."""
        m: Index
        i: Index
        p: Index
        self.hessians[j, :, :] = 0
        for p in range(self.W.shape[1]):
            self.gradient[j, p] = self.l2 * self.is_penalised[p] * self.W[j, p]
        for m in range(self.width):
            gradient: cython.p_double = cython.address(self.gradient[j, m * self.X.width])
            for i in range(self.duals.shape[1]):
                if self.duals[j + m, i]:
                    self.X.add(i, -self.duals[j + m, i], gradient)
        if self.width > 1:
            self.add_coupled_hessian()
        else:
            for i in range(self.duals.shape[1]):
                if self.curvature[j, i]:
                    self.X.add_outer(
                        i, self.curvature[j, i], cython.address(self.hessians[j, 0, 0])
                    )
        for p in range(self.W.shape[1]):
            ridge: cython.double = self.l2 * self.is_penalised[p]
            self.diagonals[j, p] = self.hessians[j, p, p] * (1 + ROUNDING) + ridge

    @cython.cfunc
    def add_coupled_hessian(self):
        """That of `Coupled.hessian`, which is the only target's."""
        d: Index = self.X.width
        gram: cython.p_double = cython.address(self.room[0, 0, 0])
        hessian: cython.double[:, ::1] = self.hessians[0]
        totals: cython.double[::1] = np.add.reduce(self.curvature.base)
        a: Index
        b: Index
        i: Index
        p: Index
        q: Index
        for a in range(self.width):
            for b in range(a):
                for p in range(d * d):
                    gram[p] = 0
                for i in range(totals.shape[0]):
                    if totals[i]:
                        share: cython.double = self.curvature[b, i] / totals[i]
                        self.X.add_outer(i, share * self.curvature[a, i], gram)
                for p in range(d):
                    for q in range(d):
                        hessian[a * d + p, a * d + q] += gram[p * d + q]
                        hessian[b * d + p, b * d + q] += gram[p * d + q]
                        hessian[a * d + p, b * d + q] = -gram[p * d + q]
                        hessian[b * d + p, a * d + q] = -gram[p * d + q]
        if not self.is_penalised[d - 1]:  # the loss ignores a shift of all intercepts: hold it back
            stiffness: cython.double = hessian[d - 1, d - 1]
            for a in range(self.width):
                for b in range(self.width):
                    hessian[a * d + d - 1, b * d + d - 1] += stiffness

    @cython.cfunc
    def solve_exactly(self) -> cython.bint:
        """Find every target's Newton step, and return whether the Hessians allowed it."""
        k: Index = self.W.shape[0]
        size: Index = self.W.shape[1]
        j: Index
        p: Index
        self.room[:, :, :] = 0
        for j in range(k):
            for p in range(size):
                self.direction[j, p] = -self.gradient[j, p]
                self.diagonals[j, p] = self.diagonals[j, p] or 1
        factors = np.empty((k, size * (size + 1) // 2))
        arrays = self.hessians.base, self.diagonals.base, self.room.base
        if not triangular.finish_rows["double"](*arrays, factors, 0, size):
            return False
        triangular.solve["double"](factors, np.arange(k), self.direction.base)
        return True

    @cython.cfunc
    def solve_by_sweeps(self, j: Index):
        """Find target j's proximal Newton step."""
        size: Index = self.W.shape[1]
        slopes: cython.double[::1] = self.room[j, 0]
        penalties: cython.double[::1] = np.empty(size)
        largest: cython.double = 0
        p: Index
        for p in range(size):
            self.diagonals[j, p] = self.hessians[j, p, p] = max(self.diagonals[j, p], FLAT)
            self.direction[j, p], slopes[p] = self.W[j, p], self.gradient[j, p]
            penalties[p] = self.l1 * self.is_penalised[p]
            excess: cython.double = fabs(slopes[p]) - penalties[p]
            largest = max(largest, fabs(excess) if self.W[j, p] else excess)
        gram = Rows(self.hessians.base[j].ravel(), None, None, size, -1)
        order, enough = np.arange(size, dtype=np.int32), SWEEP_REDUCTION * largest
        lasso.descend_on_gram(
            gram, self.diagonals[j], penalties, self.direction[j], slopes, order, MAX_SWEEPS, enough
        )
        for p in range(size):
            self.direction[j, p] -= self.W[j, p]

    @cython.cfunc
    def prepare_step(
        self, j: Index, value_at_zero: cython.double, tolerance: cython.double
    ) -> cython.bint:
        """Set up target j's line search, or move its multipliers. Returns whether it goes on."""
        sums, search = self.sums, self.search
        value: cython.double = sums[HINGE if self.has_kinks else SMOOTH, j] + self.penalty(j)
        slack: cython.double = max(sums[HINGE, j] - sums[SMOOTH, j] - sums[PROXIMAL, j], 0)
        allowed: cython.double = tolerance * min(value, value_at_zero - value)
        search.start_slope[j] = search.penalty_slope[j] = search.penalty_curvature[j] = 0
        if not slack * self.has_kinks + self.penalty_gap(j) > allowed:
            return False
        if self.l1:
            self.solve_by_sweeps(j)
        slope: cython.double = 0
        p: Index
        for p in range(self.W.shape[1]):
            w, change = self.W[j, p], self.direction[j, p]
            slope += self.gradient[j, p] * change
            if self.is_penalised[p]:
                # Over a whole step or less, the L1 norm is at most its chord.
                chord: cython.double = self.l1 * (fabs(w + change) - fabs(w))
                slope += chord
                search.penalty_slope[j] += self.l2 * w * change + chord
                search.penalty_curvature[j] += self.l2 * change * change
        if self.has_kinks and -slope <= INNER_FRACTION * sums[PROXIMAL, j] and slack > allowed / 2:
            self.multipliers[j, :] = self.duals[j, :]
            self.al_penalty[j] *= GROWTH
            return True
        if not -slope > ROUNDING**2 * value:
            return False
        search.start_slope[j] = slope
        self.multiply(self.direction, self.changes, j)
        return True

    @cython.cfunc
    def penalty(self, j: Index) -> cython.double:
        total: cython.double = 0
        p: Index
        for p in range(self.W.shape[1]):
            size: cython.double = self.is_penalised[p] * fabs(self.W[j, p])
            total += size * (self.l1 + self.l2 * size / 2)
        return total

    @cython.cfunc
    def penalty_gap(self, j: Index) -> cython.double:
        """About the penalty's part of the duality gap; for ½‖w‖² it is ½‖gradient‖²."""
        gap: cython.double = 0
        norm: cython.double = 0
        excess: cython.double = 0
        p: Index
        for p in range(self.W.shape[1]):
            w, gradient = self.W[j, p], self.gradient[j, p]
            if not self.is_penalised[p]:
                gap += fabs(gradient) * (1 + fabs(w))
                continue
            image: cython.double = self.l2 * w - gradient
            held: cython.double = min(max(image, -self.l1), self.l1)
            gap += self.l1 * fabs(w) - held * w
            if self.l2:
                gap += (gradient + held) ** 2 / (2 * self.l2)
            else:  # the duals are scaled down, until no image exceeds its penalty
                norm, excess = norm + fabs(w), max(excess, fabs(image - held))
        return gap + excess * (norm or 1)

    @cython.cfunc
    def advance(self, j: Index, length: cython.double):
        m: Index
        p: Index
        for p in range(self.W.shape[1]):
            self.W[j, p] += length * self.direction[j, p]
        for m in range(j, j + self.width):
            for p in range(self.scores.shape[1]):
                self.scores[m, p] += length * self.changes[m, p]

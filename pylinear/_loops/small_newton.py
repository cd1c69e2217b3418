# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The steps of `pylinear.solvers.newton.small`. Every array has a row for each target."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, fabs
from cython.cimports.pylinear._loops.rows import Rows

from pylinear._loops import triangular

Index = cython.typedef(cython.Py_ssize_t)

MAX_TRIALS = cython.declare(cython.const[Index], 30)  # of a line search
LINE_REDUCTION = cython.declare(cython.const[cython.double], 0.01)  # of the slope
# Multipliers move on once a step promises under this fraction of the proximal term, and the
# augmented Lagrangian's penalty then grows by this factor.
INNER_FRACTION = cython.declare(cython.const[cython.double], 0.3)
GROWTH = cython.declare(cython.const[cython.double], 4)
ROUNDING = cython.declare(cython.const[cython.double], 1e-15)  # of a value or a diagonal
# Rows of `sums`, which are the fields of `Sums`.
SMOOTH = cython.declare(cython.const[Index], 0)
HINGE = cython.declare(cython.const[Index], 1)
PROXIMAL = cython.declare(cython.const[Index], 2)


def descend(
    X: Rows,
    terms,
    W: cython.double[:, ::1],
    al_penalty: cython.double[:],
    multipliers: cython.double[:, ::1],
    has_kinks: cython.bint,
    n_penalised: Index,
    value_at_zero: cython.const[cython.double][::1],
    tolerance: cython.double,
    max_steps: Index,
):
    """Move W, and the two arrays that `terms` also reads, until each target seems solved or stalls.

    Returns the number of steps.
    """
    k: Index = W.shape[0]
    d: Index = W.shape[1]
    n: Index = multipliers.shape[1]
    i: Index
    j: Index
    p: Index
    by_row, by_weight, squares = np.zeros((4, k, n)), np.zeros((3, k, d)), np.zeros((2, k, d, d))
    scores_array, duals_array, curvature_array, changes_array = by_row
    sums_array, factors, everyone = np.zeros((5, k)), np.empty((k, d * (d + 1) // 2)), np.arange(k)
    hessians_array, room = squares
    gradient_array, direction_array, diagonals_array = by_weight
    scores: cython.double[:, ::1] = scores_array
    duals: cython.double[:, ::1] = duals_array
    curvature: cython.double[:, ::1] = curvature_array
    changes: cython.double[:, ::1] = changes_array
    sums: cython.double[:, ::1] = sums_array
    hessians: cython.double[:, :, ::1] = hessians_array
    gradient: cython.double[:, ::1] = gradient_array
    direction: cython.double[:, ::1] = direction_array
    diagonals: cython.double[:, ::1] = diagonals_array
    search: LineSearch = LineSearch(terms, scores_array, changes_array)
    for j in range(k):
        for i in range(n):
            scores[j, i] = X.dot(i, cython.address(W[j, 0]))

    for step in range(max_steps):
        sums[:, :] = 0
        squares.fill(0)
        terms.evaluate(scores_array, duals_array, curvature_array, sums_array, 0, n)
        for j in range(k):
            for p in range(d):
                gradient[j, p] = W[j, p] if p < n_penalised else 0
            for i in range(n):
                if duals[j, i]:
                    X.add(i, -duals[j, i], cython.address(gradient[j, 0]))
                if curvature[j, i]:
                    X.add_outer(i, curvature[j, i], cython.address(hessians[j, 0, 0]))
            for p in range(d):
                direction[j, p] = -gradient[j, p]
                diagonals[j, p] = hessians[j, p, p] * (1 + ROUNDING) + (p < n_penalised) or 1
        if not triangular.finish_rows["double"](
            hessians_array, diagonals_array, room, factors, 0, d
        ):
            return step
        triangular.solve["double"](factors, everyone, direction_array)

        n_going: Index = 0
        for j in range(k):
            value: cython.double = sums[HINGE if has_kinks else SMOOTH, j]
            slack: cython.double = max(sums[HINGE, j] - sums[SMOOTH, j] - sums[PROXIMAL, j], 0)
            gap: cython.double = slack * has_kinks
            slope: cython.double = 0
            search.penalty_slope[j] = search.penalty_curvature[j] = 0
            for p in range(d):
                slope += gradient[j, p] * direction[j, p]
                if p < n_penalised:
                    value, gap = value + W[j, p] ** 2 / 2, gap + gradient[j, p] ** 2 / 2
                    search.penalty_slope[j] += W[j, p] * direction[j, p]
                    search.penalty_curvature[j] += direction[j, p] ** 2
                else:
                    gap += fabs(gradient[j, p]) * (1 + fabs(W[j, p]))
            allowed: cython.double = tolerance * min(value, value_at_zero[j] - value)
            search.start_slope[j] = 0
            if not gap > allowed:
                continue
            if has_kinks and -slope <= INNER_FRACTION * sums[PROXIMAL, j] and slack > allowed / 2:
                multipliers[j, :], al_penalty[j] = duals[j, :], GROWTH * al_penalty[j]
                n_going += 1
            elif -slope > ROUNDING**2 * value:
                search.start_slope[j] = slope
                for i in range(n):
                    changes[j, i] = X.dot(i, cython.address(direction[j, 0]))
                n_going += 1
        if not n_going:
            return step
        search.run()
        for j in range(k):
            if search.lengths[j]:
                for p in range(d):
                    W[j, p] += search.lengths[j] * direction[j, p]
                for i in range(n):
                    scores[j, i] += search.lengths[j] * changes[j, i]
    return max_steps


@cython.final
@cython.cclass
class LineSearch:
    """Newton's method within a bracket, for each target whose `start_slope` is negative."""

    terms: object
    arrays: tuple
    start_slope: cython.double[::1]
    penalty_slope: cython.double[::1]
    penalty_curvature: cython.double[::1]
    lengths: cython.double[::1]  # the result, and meanwhile the bracket's lower end
    high: cython.double[::1]
    trials: cython.double[::1]
    sums: cython.double[:, ::1]

    def __init__(self, terms, scores, changes):
        table = np.zeros((8, len(scores)))
        self.start_slope, self.penalty_slope, self.penalty_curvature = table[:3]
        self.lengths, self.high, self.trials, self.sums = table[3], table[4], table[5], table[6:]
        self.terms, self.arrays = terms, (scores, changes, table[5], table[6:], 0, scores.shape[1])

    @cython.cfunc
    def run(self):
        j: Index
        k: Index = self.trials.shape[0]
        n_searching: Index = 0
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
                if fabs(slope) <= LINE_REDUCTION * -self.start_slope[j]:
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

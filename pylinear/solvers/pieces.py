"""½‖w‖² plus a squared hinge on narrow rows, at one C after another, as a search asks for.

While no row changes its piece of the loss, the loss is one quadratic, which C only multiplies. Each
step goes to the minimiser for that quadratic, and then corrects it by the few rows that changed
(Mangasarian, 2002). Value and gradient come from the quadratic, so a step reads the rows once.

Stopping: the duality gap is ½‖gradient‖², with an allowance for the quadratic's rounding errors.
Newton's method finishes a target where those hide the gap, or where whole steps cycle.
"""

from functools import partial

import numpy as np

from pylinear import parallel
from pylinear._loops.pieces import Quadratics
from pylinear.arrays import Array
from pylinear.objectives.losses import Separable
from pylinear.objectives.objective import Objective
from pylinear.solvers import cholesky, newton
from pylinear.solvers.stopping import Goal, Solution

MAX_STEPS = 8
EPSILON = float(np.finfo(float).eps)
LEAST_SHARE = 0.03  # of its peak; a smaller quadratic is summed afresh, to shed rounding errors


class Pieces:
    """Its arrays have a row for each target. Targets may drop out of later solves."""

    def __init__(self, objective: Objective) -> None:
        losses, in_memory = objective.losses, objective.shards.in_memory()
        assert in_memory and isinstance(losses, Separable)
        self.X, examples = in_memory
        self.numbers = {name: number for number, name in enumerate(losses.names)}
        n_targets, (n_rows, size) = len(losses), self.X.shape
        self.grams, self.linear = np.zeros((n_targets, size, size)), np.zeros((n_targets, size))
        self.constant = np.zeros(n_targets)
        self.followed = np.full((n_targets, size), np.nan)  # the weights that gave the pieces
        self.moved = np.zeros(n_targets, bool)  # whether they changed any
        table, row_weights = losses.targets.copy(), examples.row_weights
        table[:, 1:3] /= losses.costs[:, None]
        rows = self.X.rows, examples.y, row_weights
        self.pieces = np.zeros((n_targets, n_rows), np.int8)
        self.state = self.pieces, self.grams, self.linear, self.constant
        self.quadratics = Quadratics(*rows, table, losses.regression, *self.state)
        # Errors grow with the terms added, and the most that a diagonal or constant has been.
        self.n_terms, self.peaks = np.zeros(n_targets), np.zeros((n_targets, size + 1))

    def minimize(self, objective: Objective, goal: Goal, start: Array | None) -> Solution:
        assert start is not None
        numbers = np.array([self.numbers[name] for name in objective.losses.names])
        if (is_new := (self.followed[numbers] != start.T).any(axis=1)).any():
            self._follow(numbers[is_new], start[:, is_new])
        solution, live = Solution.blank(*start.shape), np.arange(len(numbers))
        units = objective.losses.units
        for step in range(1, MAX_STEPS + 1):
            solution.put(live, self._step(numbers[live], units[live], goal.take(live), step))
            if not len(live := np.flatnonzero(~solution.converged & self.moved[numbers])):
                break
        if len(left := np.flatnonzero(~solution.converged)):
            weights = np.where(self.moved[numbers], start, solution.weights)[:, left]
            solution.put(left, newton.minimize(objective.take(left).at(weights), goal.take(left)))
        return solution

    def _step(self, numbers: Array, units: Array, goal: Goal, count: int) -> Solution:
        """The loss's Hessians are `units` times the grams."""
        factors, _ = cholesky.factorise(units[:, None, None] * self.grams[numbers], 1)
        W = cholesky.solve(factors, np.arange(len(numbers)), units * self.linear[numbers].T)
        self._follow(numbers, W)
        w, linear = W.T, self.linear[numbers]
        slopes = np.vecdot(self.grams[numbers], w[:, None]) - linear
        losses = np.vecdot(slopes - linear, w) + self.constant[numbers]
        value = (np.vecdot(w, w) + units * losses) / 2
        norms = np.sqrt(self.peaks[numbers])
        sizes = np.vecdot(np.abs(w), norms[:, :-1]) + norms[:, -1]
        doubts = EPSILON * np.sqrt(self.n_terms[numbers] + len(W)) * units * sizes
        gradients = np.abs(w + units[:, None] * slopes) + doubts[:, None] * norms[:, :-1]
        gap = np.vecdot(gradients, gradients) / 2
        converged = (gap <= goal.allowed_gap(value)) & (doubts * sizes <= goal.tolerance * value)
        return Solution(W, value, gap, np.full(len(numbers), count), converged)

    def _follow(self, numbers: Array, W: Array) -> None:
        scores, n_moved = self.X.dot(W).T, np.zeros(len(numbers), np.int64)
        follow = partial(self.quadratics.follow, numbers, scores, n_moved)
        parallel.over_ranges(follow, len(numbers), scores.size)
        self.followed[numbers], self.moved[numbers] = W.T, n_moved > 0
        self.n_terms[numbers] += n_moved
        held = np.column_stack([self.grams.diagonal(0, 1, 2)[numbers], self.constant[numbers]])
        self.peaks[numbers] = peaks = np.maximum(self.peaks[numbers], held)
        if (is_stale := held[:, -1] < LEAST_SHARE * peaks[:, -1]).any():
            for array in (*self.state, self.n_terms, self.peaks):
                array[numbers[is_stale]] = 0
            self._follow(numbers[is_stale], W[:, is_stale])

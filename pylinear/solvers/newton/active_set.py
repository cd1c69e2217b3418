"""An active-set method for ½‖w‖² plus a squared hinge on narrow rows, along a path of C.

The active rows are those with a loss. While they stay the same, the loss is one quadratic, which C
only multiplies. Each step goes to the minimiser for that quadratic, and then corrects it by the few
rows that entered or left (Mangasarian, 2002). Value and gradient come from the quadratic too, so a
step reads the rows once. The certificate allows for the quadratic's rounding errors.
"""

from functools import partial

import numpy as np

from pylinear import parallel
from pylinear._loops.active_set import Quadratics
from pylinear.arrays import Array
from pylinear.objectives.certificate import dual_objective
from pylinear.objectives.losses import Separable
from pylinear.objectives.objective import Objective
from pylinear.solvers import cholesky
from pylinear.solvers.stopping import Run

MAX_STEPS = 8  # without a line search, steps may cycle
EPSILON = float(np.finfo(float).eps)
LEAST_FRACTION = 0.03  # of its peak; a smaller quadratic is summed afresh, to shed rounding errors


class ActiveSet:
    """Its arrays have a row for each target. Targets may drop out of later solves."""

    def __init__(self, objective: Objective) -> None:
        losses, in_memory = objective.losses, objective.shards.in_memory()
        assert in_memory and isinstance(losses, Separable)
        self.X, examples = in_memory
        self.numbers = {name: number for number, name in enumerate(losses.names)}
        n_targets, (n_rows, size) = len(losses), self.X.shape
        self.grams, self.linear = np.zeros((n_targets, size, size)), np.zeros((n_targets, size))
        self.constant = np.zeros(n_targets)
        self.followed = np.full((n_targets, size), np.nan)  # the weights that gave the active set
        self.moved = np.zeros(n_targets, bool)  # whether they changed it
        table, row_weights = losses.targets.copy(), examples.row_weights
        table[:, 1:3] /= losses.costs[:, None]
        rows = self.X.rows, examples.y, row_weights
        self.pieces = np.zeros((n_targets, n_rows), np.int8)
        self.state = self.pieces, self.grams, self.linear, self.constant
        self.quadratics = Quadratics(*rows, table, losses.regression, *self.state)
        # Errors grow with the terms added, and the most that a diagonal or constant has been.
        self.n_terms, self.peaks = np.zeros(n_targets), np.zeros((n_targets, size + 1))

    def minimize(self, objective: Objective, run: Run, start: Array) -> None:
        numbers = np.array([self.numbers[name] for name in objective.losses.names])
        if (is_new := (self.followed[numbers] != start.T).any(axis=1)).any():
            self._follow(numbers[is_new], start[:, is_new])
        units, run.max_steps = objective.losses.units, MAX_STEPS
        while len(numbers):
            factors, _ = cholesky.factorise(units[:, None, None] * self.grams[numbers], 1)
            W = cholesky.solve(factors, np.arange(len(numbers)), units * self.linear[numbers].T)
            self._follow(numbers, W)
            value, bound = self._value_and_bound(objective, numbers, units, W)
            if not self.moved[numbers].any():  # another step would be the same
                run.max_steps = 0
            going = run.review(W, value, value - bound, bound.take)
            numbers, units = numbers[going], units[going]

    def _value_and_bound(
        self, objective: Objective, numbers: Array, units: Array, W: Array
    ) -> tuple[Array, Array]:
        """Each is moved outwards by its rounding error. Hessians are `units` times the grams."""
        w, linear = W.T, self.linear[numbers]
        slopes = np.vecdot(self.grams[numbers], w[:, None]) - linear
        loss = units * (np.vecdot(slopes - linear, w) + self.constant[numbers]) / 2
        image = -units[:, None] * slopes
        norms = np.sqrt(self.peaks[numbers])
        sizes = np.vecdot(np.abs(w), norms[:, :-1]) + norms[:, -1]
        errors = EPSILON * np.sqrt(self.n_terms[numbers] + len(W)) * units * sizes
        image += np.copysign(errors[:, None] * norms[:, :-1], image - w)
        gain = loss - errors * sizes + np.vecdot(image, w)
        value = objective.penalty.value(W) + loss + errors * sizes
        return value, dual_objective(objective.penalty, gain, image.T)

    def _follow(self, numbers: Array, W: Array) -> None:
        scores, n_moved = self.X.dot(W).T, np.zeros(len(numbers), np.int64)
        follow = partial(self.quadratics.follow, numbers, scores, n_moved)
        parallel.over_ranges(follow, len(numbers), scores.size)
        self.followed[numbers], self.moved[numbers] = W.T, n_moved > 0
        self.n_terms[numbers] += n_moved
        held = np.column_stack([self.grams.diagonal(0, 1, 2)[numbers], self.constant[numbers]])
        self.peaks[numbers] = peaks = np.maximum(self.peaks[numbers], held)
        if (is_stale := held[:, -1] < LEAST_FRACTION * peaks[:, -1]).any():
            for array in (*self.state, self.n_terms, self.peaks):
                array[numbers[is_stale]] = 0
            self._follow(numbers[is_stale], W[:, is_stale])

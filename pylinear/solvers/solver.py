"""Runs the chosen method on each batch of targets."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from pylinear import memory, progress
from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.matrix import Matrix
from pylinear.objectives.losses import Losses, Separable
from pylinear.objectives.objective import OVERFLOW, Objective, Penalty, unstacked
from pylinear.objectives.shards import Examples, Shards
from pylinear.places import Local, Spread
from pylinear.problems import Task
from pylinear.settings import Settings
from pylinear.solvers import choice, dual_ascent, newton, starts
from pylinear.solvers.dual_state import TrainingRows
from pylinear.solvers.path import Path
from pylinear.solvers.stopping import Goal, Solution
from pylinear.solvers.tether import bias_share
lazy from pylinear.solvers import one_class
lazy from pylinear.solvers.lasso import Lasso
lazy from pylinear.solvers.pieces import Pieces

SMALL_ENTRIES = 5e6  # beside so few, it is no harm that freed memory stays with the process

Method = Callable[[Objective, Goal, Array | None], Solution]


class Solver:
    """Solves one kind of problem on some rows, and keeps what a solve at another C can reuse."""

    def __init__(self, shards: Shards, settings: Settings) -> None:
        self.shards, self.settings = shards.compacted(), settings
        self._unit_values: dict[tuple[float, ...], float] = {}
        self._path: Path | None = None
        self._pieces: Pieces | None = None
        self._has_solved = False
        if shards.X.whole is not None and shards.n_entries < SMALL_ENTRIES:
            memory.keep_freed_blocks()

    def solve(self, losses: Losses, nu: float, start: Array | None = None) -> Solution:
        """`start` and the solution's weights have one stacked column for each target."""
        settings = self.settings
        if settings.problem.task is Task.ONE_CLASS:
            return one_class.minimize(self.shards, losses, nu, settings.tolerance)
        objective = self._objective(losses)
        method, one_by_one = self._method(objective)
        self._has_solved = True

        def solve_batch(targets: Array) -> Solution:
            part = objective.take(targets)
            at_zero = self._value_at_zero(part)
            # A free bias can take the objective towards 0 without end, if there is one class.
            goal = Goal(settings.tolerance, at_zero, settings.free_bias * 1e-30 * at_zero.max())
            return method(part, goal, None if start is None else start[:, targets])

        everything = np.arange(len(losses))
        size = 1 if one_by_one else choice.batch_size(objective)
        if size >= len(losses):
            return solve_batch(everything)
        solution = Solution.blank(objective.n_weights, len(losses))
        (progress.each if one_by_one else progress.in_turn)(
            lambda targets: solution.put(targets, solve_batch(targets)),
            np.array_split(everything, -(-len(losses) // size)),
        )
        return solution

    def _objective(self, losses: Losses) -> Objective:
        if losses.smoothed:
            if self.settings.problem.task is Task.REGRESSION:
                stiffness = starts.stiffness_for_regression(self.shards)
            else:
                stiffness = starts.stiffness_for_classes(losses.typical_cost, self._mean_square)
            losses = losses.with_stiffness(np.full(len(losses), stiffness))
        size = self.shards.n_columns * losses.width
        n_ridged = 0 if self.settings.problem.l1 else size - self.settings.free_bias
        return Objective(self.shards, losses, Penalty(size, n_ridged))

    def _method(self, objective: Objective) -> tuple[Method, bool]:
        """The method, and whether each thread takes one target instead of all threads a batch."""
        if self.settings.problem.l1:
            return self._lasso.minimize, self._lasso.columns is not None
        if self._has_solved and choice.search_follows_pieces(objective):
            self._pieces, self._path = self._pieces or Pieces(objective), None
            return self._pieces.minimize, False
        mean_square = partial(self._mean_square_in_ascent, objective.losses)
        trial = partial(self._trial, objective.losses)
        if passes := choice.ascent_passes(objective, mean_square, trial):
            return partial(self._ascend, passes), True
        vars(self).pop("_squares", None)  # which only ascent reads
        newton_method = partial(self._newton, len(objective.losses))
        return newton_method, choice.newton_goes_one_by_one(self.shards)

    def _newton(
        self, n_targets: int, objective: Objective, goal: Goal, start: Array | None
    ) -> Solution:
        weights = starts.rough_weights(objective) if start is None else start
        if len(objective.losses) < n_targets:  # a preconditioner for each batch is too much to keep
            return newton.minimize(objective.at(weights), goal)
        self._path = self._path or Path(objective)
        return self._path.minimize(objective, goal, weights)

    def _ascend(
        self, passes: float, objective: Objective, goal: Goal, start: Array | None
    ) -> Solution:
        losses = objective.losses
        start = starts.at_mean_label(objective) if start is None else start
        weights = None if start is None else unstacked(start, losses.width)
        solution, duals = dual_ascent.maximize(self._rows(), losses, goal, passes, weights)
        if solution.converged.all():
            return solution
        centres = Local.of(np.asfortranarray(duals)) if losses.smoothed else None
        finished = newton.minimize(objective.at(solution.weights, centres), goal)
        return finished._replace(iterations=solution.iterations + finished.iterations)

    def _trial(self, losses: Losses, passes: float) -> float:
        return dual_ascent.relative_gap_after(self._rows(), losses.take(np.arange(1)), passes)

    def _value_at_zero(self, objective: Objective) -> Array:
        """It is proportional to C, so a search finds it only once."""
        losses = objective.losses
        if not isinstance(losses, Separable):
            return objective.value_at_zero()
        names, known = losses.names, self._unit_values
        if not known.keys() >= set(names):
            known.update(zip(names, objective.value_at_zero() / losses.costs, strict=True))
        return np.asarray(np.array([known[name] for name in names]) * losses.costs)

    def _rows(self) -> TrainingRows:
        in_memory, squares, settings = self.shards.in_memory(), self._squares.whole, self.settings
        assert in_memory and squares is not None
        stored = self._mean_square_and_bias()[0]
        return TrainingRows(*in_memory, squares, stored, settings.free_bias, settings.seed)

    def _mean_square_in_ascent(self, losses: Losses) -> float:
        stored, bias = self._mean_square_and_bias()
        share = bias_share(bias, self.settings.free_bias, stored, losses.typical_cost)
        return stored + share * bias**2

    def _mean_square_and_bias(self) -> tuple[float, float]:
        bias = max(self.settings.bias, 0)
        return max(self._mean_square - bias**2, 0), bias

    @cached_property
    def _lasso(self) -> Lasso:
        return Lasso(self.shards, self.settings.free_bias)

    @cached_property
    def _squares(self) -> Spread[Array]:
        return self.shards.X.derive(_row_squares)

    @cached_property
    def _mean_square(self) -> float:
        total, weight = self._squares.sum(_weighted_total, self.shards.examples)
        if not np.isfinite(total):
            raise PylinearError(OVERFLOW)
        return total / (weight or 1)


def _row_squares(X: Matrix) -> Array:
    return X.row_squares()


def _weighted_total(squares: Array, examples: Examples) -> tuple[float, float]:
    weights = examples.row_weights
    return float(squares @ weights), float(weights.sum())

"""Which method solves a problem, and in what batches of targets."""

import os
from collections.abc import Callable
from functools import cached_property

import numpy as np

from pylinear import progress
from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.matrix import Sparse
from pylinear.objectives.losses import Losses, Separable
from pylinear.objectives.objective import OVERFLOW, Objective, Penalty, unstacked
from pylinear.objectives.shards import Shards
from pylinear.places import Local
from pylinear.problems import Loss, Task
from pylinear.settings import Settings
from pylinear.solvers import dual_descent, newton
from pylinear.solvers.hessians import gram_time, product_time
from pylinear.solvers.preconditioner import MAX_FACTOR_SIZE, factor_bytes, factor_time
from pylinear.solvers.stopping import Goal, Solution

ROW_STATE_BYTES = 56  # of Newton's method, for each row and each column of scores
WEIGHT_STATE_BYTES = 160  # and for each weight, with the threads' partial sums
SMALL_STATE_BYTES = 1 << 25  # batches stay below this or an eighth of the data, if they can
CACHED_WEIGHTS = 20_000  # the weights of wider targets crowd each other out of the cache
MAX_PASSES = 3000  # of coordinate ascent, where Newton's method has no factor to help it

Method = Callable[[Objective, Goal, Array | None], Solution]


class Solver:
    """Solves one kind of problem on some rows, keeping what solves at other costs can reuse."""

    def __init__(self, shards: Shards, settings: Settings) -> None:
        self.shards, self.settings = shards, settings
        self.penalised = np.ones(shards.n_columns)
        self.penalised[shards.n_columns - settings.free_bias :] = 0

    def solve(self, losses: Losses, start: Array | None = None) -> Solution:
        """`start` and the solution's weights have one stacked column per target."""
        settings = self.settings
        if settings.problem.task is Task.ONE_CLASS:
            from pylinear.solvers import one_class

            assert isinstance(losses, Separable)
            return one_class.minimize(self.shards, losses, settings.nu, settings.tolerance)
        ridge = np.tile(self.penalised * (not settings.problem.l1), losses.width)
        objective = Objective(self.shards, losses, Penalty(ridge[:, None]))
        solution = Solution.blank(objective.n_weights, len(losses))
        method, alone = self._method(objective)

        def solve_batch(targets: Array) -> None:
            part = objective.take(targets)
            goal = Goal(settings.tolerance, part.value_at_zero())
            solution.put(targets, method(part, goal, None if start is None else start[:, targets]))

        if alone:
            progress.each(solve_batch, list(np.arange(len(losses))[:, None]))
        else:
            for targets in self._batches(objective):
                with progress.part(len(targets) / len(losses)):
                    solve_batch(targets)
        return solution

    def _method(self, objective: Objective) -> tuple[Method, bool]:
        """The method, and whether targets go one to a thread instead of in batches."""
        shards = self.shards
        if self.settings.problem.l1:
            # A Hessian is worth having if it costs no more than the sweeps over columns it saves.
            narrow = shards.n_columns <= min(shards.n_rows, MAX_FACTOR_SIZE)
            if narrow and gram_time(shards) <= 40 * product_time(shards):
                return self._by_hessian, False
            _ = self._columns  # made once, before the threads start
            return self._by_columns, True
        if self._ascent_passes(objective):
            return self._ascend, True
        return self._newton, shards.n_columns > CACHED_WEIGHTS and shards.X.whole is not None

    def _batches(self, objective: Objective) -> list[Array]:
        shards, size = self.shards, objective.n_weights
        room = shards.spare_bytes / (WEIGHT_STATE_BYTES * size + 1)
        if shards.X.whole is not None:  # otherwise passes are dear, so as many as fit go together
            modest = min(shards.spare_bytes, max(SMALL_STATE_BYTES, 1.5 * shards.n_entries))
            room = min(room, modest / (ROW_STATE_BYTES * shards.n_rows))
            if size <= MAX_FACTOR_SIZE:
                room = min(room, shards.spare_bytes / (factor_bytes(size) + 1) - 2)
        n_targets = len(objective.losses)
        return np.array_split(np.arange(n_targets), -(-n_targets // max(int(room), 1)))

    def _newton(self, objective: Objective, goal: Goal, start: Array | None) -> Solution:
        return newton.minimize(objective.at(_or_zeros(start, objective)), goal)

    def _ascent_passes(self, objective: Objective) -> float:
        """The passes that dual coordinate ascent may take before Newton's method would be quicker.

        It is 0 where ascent does not apply, or is not expected to finish within them.
        """
        shards, losses, settings = self.shards, objective.losses, self.settings
        if settings.problem.loss is Loss.LOGISTIC or settings.free_bias or not shards.in_memory():
            return 0
        if os.environ.get("METHOD"): return float(os.environ["METHOD"])
        if objective.n_weights > MAX_FACTOR_SIZE:
            return MAX_PASSES
        # Measured: the Newton steps, and the whole Hessians' worth of updates, that a solve takes.
        steps, hessians = (50, 3) if losses.smoothed else (8, 1)
        pass_time = shards.n_rows * (30 + product_time(shards))
        newton_time = steps * factor_time(objective.n_weights) / losses.width
        newton_time += hessians * min(shards.n_rows, 8 * shards.n_columns) * gram_time(shards)
        passes = steps + newton_time / pass_time
        # The dual's condition number, for the squared hinge; passes grow in proportion to it.
        condition = 1 + 2 * losses.typical_cost * self._mean_square
        if shards.n_rows > 2 * shards.n_columns and 3 * condition > passes:
            return 0
        return min(passes, MAX_PASSES)

    def _ascend(self, objective: Objective, goal: Goal, start: Array | None) -> Solution:
        rows, losses, guess = self._rows, objective.losses, None
        if start is not None:
            scores = rows.X.dot(unstacked(start, losses.width))
            guess = losses.evaluate(rows.examples, scores, 0 * scores if losses.smoothed else None).duals
        passes = self._ascent_passes(objective)
        solution, duals = dual_descent.maximize(rows, losses, goal, passes, guess)
        if solution.converged.all():
            return solution
        centres = Local.of(np.asfortranarray(duals)) if losses.smoothed else None
        finished = newton.minimize(objective.at(solution.weights, centres), goal)
        return finished._replace(iterations=solution.iterations + finished.iterations)

    def _by_hessian(self, objective: Objective, goal: Goal, start: Array | None) -> Solution:
        from pylinear.solvers import lasso, proximal_newton

        point, model = objective.at(_or_zeros(start, objective)), lasso.ByHessian(objective, self.penalised)
        return proximal_newton.minimize(point, self.penalised, goal, model)

    def _by_columns(self, objective: Objective, goal: Goal, start: Array | None) -> Solution:
        from pylinear.solvers import lasso, proximal_newton

        point, model = objective.at(_or_zeros(start, objective)), lasso.ByColumns(*self._columns, self.penalised)
        return proximal_newton.minimize(point, self.penalised, goal, model)

    @cached_property
    def _columns(self) -> tuple[Sparse, Array]:
        X = self.shards.X.whole
        assert X is not None, "an L1 problem is refused unless its rows fit in memory"
        return X.transposed()

    @cached_property
    def _rows(self) -> dual_descent.Rows:
        in_memory = self.shards.in_memory()
        assert in_memory
        squares = in_memory[0].row_squares()
        if not np.isfinite(squares).all():
            raise PylinearError(OVERFLOW)
        return dual_descent.Rows(*in_memory, squares, self.settings.seed)

    @cached_property
    def _mean_square(self) -> float:
        return float(self._rows.squares @ self._rows.examples.row_weights) / self.shards.n_rows


def _or_zeros(start: Array | None, objective: Objective) -> Array:
    return np.zeros((objective.n_weights, len(objective.losses))) if start is None else start

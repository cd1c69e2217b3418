"""Which method solves a problem, and in what batches of targets."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from pylinear import memory, progress
from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.matrix import Matrix, Sparse
from pylinear.objectives.losses import Losses, Separable
from pylinear.objectives.objective import OVERFLOW, Objective, Penalty, unstacked
from pylinear.objectives.shards import Examples, Shards
from pylinear.places import Local
from pylinear.problems import Loss, Task
from pylinear.settings import Settings
from pylinear.solvers import dual_descent, newton
from pylinear.solvers.hessians import CHEAP_PRODUCTS, gram_time, product_time
from pylinear.solvers.cholesky import MAX_FACTOR_SIZE, factor_time
from pylinear.solvers.preconditioner import WORK_SPACE, Preconditioner, factor_bytes
from pylinear.solvers.stopping import Goal, Solution

ROW_STATE_BYTES = 56  # of Newton's method, for each row and each column of scores
WEIGHT_STATE_BYTES = 160  # and for each weight, with the threads' partial sums
SMALL_STATE_BYTES = 1 << 25  # batches stay below this or an eighth of the data, if they can
CACHED_WEIGHTS = 20_000  # the weights of wider targets crowd each other out of the cache
THINNING, SAMPLE_ROWS_PER_WEIGHT, MIN_SAMPLE_ROWS = 8, 40, 4000
SAMPLE_STEPS, SAMPLE_TOLERANCE = 8, 0.01
LOGISTIC_PASSES = 150  # about what conjugate gradients take without a factor
FIRST_PASSES = 6  # that ascent takes to find the support
WORTH_A_PROBE = 40  # passes, of which a probe wastes three
EASY_CONDITION = 20
TINY_ENTRIES = 20_000  # so few take no time by any method, so they get the more exact one
MAX_PASSES = 3000  # of coordinate ascent, where Newton's method has no factor to help it

Method = Callable[[Objective, Goal, Array | None], Solution]


class Solver:
    """Solves one kind of problem on some rows, keeping what solves at other costs can reuse."""

    def __init__(self, shards: Shards, settings: Settings) -> None:
        self.shards, self.settings = shards, settings
        if shards.X.whole is not None and shards.n_entries < 5e6:
            memory.keep_freed_blocks()
        self.penalised = np.ones(shards.n_columns)
        self.penalised[shards.n_columns - settings.free_bias :] = 0
        self._unit_values: dict[bytes, Array] = {}
        self._kept: Preconditioner | None = (
            None  # for the next solve, if one batch holds all targets
        )

    def solve(self, losses: Losses, start: Array | None = None) -> Solution:
        """`start` and the solution's weights have one stacked column per target."""
        settings = self.settings
        if settings.problem.task is Task.ONE_CLASS:
            from pylinear.solvers import one_class

            assert isinstance(losses, Separable)
            return one_class.minimize(self.shards, losses, settings.nu, settings.tolerance)
        if losses.smoothed:
            losses = losses.with_stiffness(np.full(len(losses), self._first_stiffness(losses)))
        size = self.shards.n_columns * losses.width
        n_ridged = 0 if settings.problem.l1 else size - settings.free_bias
        objective = Objective(self.shards, losses, Penalty(size, n_ridged))
        solution = Solution.blank(objective.n_weights, len(losses))
        self._n_targets = len(losses)
        method, alone = self._method(objective)

        def solve_batch(targets: Array) -> None:
            part = objective.take(targets)
            goal = Goal(settings.tolerance, self._value_at_zero(part))
            solution.put(targets, method(part, goal, None if start is None else start[:, targets]))

        if alone:
            progress.each(solve_batch, list(np.arange(len(losses))[:, None]))
        else:
            for targets in self._batches(objective):
                with progress.part(len(targets) / len(losses)):
                    solve_batch(targets)
        return solution

    def _first_stiffness(self, losses: Losses) -> float:
        """Soft enough that every row is curved at w = 0, and that Newton's method takes few steps."""
        if self.settings.problem.task is Task.REGRESSION:  # residuals are in the labels' units
            weight, size = self.shards.examples.sum(_label_size)
            return weight / (size or weight)
        return min(0.25, EASY_CONDITION / (losses.typical_cost * self._mean_square or 1))

    def _value_at_zero(self, objective: Objective) -> Array:
        """It is proportional to C, so a search finds it only once."""
        losses = objective.losses
        if not isinstance(losses, Separable):
            return objective.value_at_zero()
        key = (losses.targets / [1, np.inf, np.inf, 1]).tobytes()
        if key not in self._unit_values:
            self._unit_values[key] = objective.value_at_zero() / losses.units
        return self._unit_values[key] * losses.units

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
        if passes := self._ascent_passes(objective):
            return partial(self._ascend, passes), True
        return self._newton, shards.n_columns > CACHED_WEIGHTS and shards.X.whole is not None

    def _batches(self, objective: Objective) -> list[Array]:
        shards, size = self.shards, objective.n_weights
        room = shards.spare_bytes / (WEIGHT_STATE_BYTES * size + 1)
        if shards.X.whole is not None:  # otherwise passes are dear, so as many as fit go together
            modest = min(shards.spare_bytes, max(SMALL_STATE_BYTES, 1.5 * shards.n_entries))
            room = min(room, modest / (ROW_STATE_BYTES * shards.n_rows))
            if size <= MAX_FACTOR_SIZE:
                room = min(room, shards.spare_bytes / (factor_bytes(size) + 1) - WORK_SPACE)
        n_targets = len(objective.losses)
        return np.array_split(np.arange(n_targets), -(-n_targets // max(int(room), 1)))

    def _newton(self, objective: Objective, goal: Goal, start: Array | None) -> Solution:
        point = objective.at(_rough_start(objective) if start is None else start)
        kept = self._kept
        if len(objective.losses) < self._n_targets:
            return newton.minimize(point, goal)
        if kept is None or len(kept.slots) != self._n_targets:
            kept = self._kept = Preconditioner(objective)
        return newton.minimize(point, goal, kept)

    def _ascent_passes(self, objective: Objective) -> float:
        """The passes that dual coordinate ascent may take before Newton's method would be quicker.

        It is 0 where ascent does not apply, or is not expected to finish within them. The figures
        are fitted to runs of both methods on images, text, tables and mapped features.
        """
        shards, losses = self.shards, objective.losses
        cheap_hessian = gram_time(shards) <= CHEAP_PRODUCTS * product_time(shards)
        factored = objective.n_weights <= MAX_FACTOR_SIZE
        if self.settings.free_bias or not shards.in_memory():
            return 0
        if m := __import__("os").environ.get("METHOD"):
            return float(m)
        if factored and cheap_hessian and (not losses.smoothed or shards.n_entries < TINY_ENTRIES):
            return 0
        # The dual's condition number, which the sweeps over the support grow with.
        condition = 1 + (2 if losses.piecewise else 0.1) * losses.typical_cost * self._mean_square
        if factored:
            steps = (20 if losses.smoothed else 6) + 1.5 * np.log2(condition)
            time = steps * factor_time(objective.n_weights) / losses.width
            time += min(shards.n_rows, 8 * shards.n_columns) * gram_time(shards)
            passes = steps + time / (shards.n_rows * (30 + product_time(shards)))
            passes = min(passes * min(losses.width, 4), MAX_PASSES)
        else:
            passes = MAX_PASSES if losses.piecewise else LOGISTIC_PASSES
        if FIRST_PASSES + 2 * condition <= passes:
            return passes
        if not losses.piecewise or passes < WORTH_A_PROBE:
            return 0
        if not factored or shards.n_rows < 3 * shards.n_columns:
            return passes
        support = dual_descent.support_share(self._rows, losses.take(np.arange(1)))
        support *= 3 if losses.smoothed else 1  # a hinge's gap closes that much more slowly
        return passes if FIRST_PASSES + 2 * condition * support <= passes else 0

    def _ascend(
        self, passes: float, objective: Objective, goal: Goal, start: Array | None
    ) -> Solution:
        rows, losses, guess = self._rows, objective.losses, None
        if start is not None:
            scores = rows.X.dot(unstacked(start, losses.width))
            guess = losses.evaluate(
                rows.examples, scores, 0 * scores if losses.smoothed else None
            ).duals
        solution, duals = dual_descent.maximize(rows, losses, goal, passes, guess)
        if solution.converged.all():
            return solution
        centres = Local.of(np.asfortranarray(duals)) if losses.smoothed else None
        finished = newton.minimize(objective.at(solution.weights, centres), goal)
        return finished._replace(iterations=solution.iterations + finished.iterations)

    def _by_hessian(self, objective: Objective, goal: Goal, start: Array | None) -> Solution:
        from pylinear.solvers import lasso, proximal_newton

        point, model = (
            objective.at(_or_zeros(start, objective)),
            lasso.ByHessian(objective, self.penalised),
        )
        return proximal_newton.minimize(point, self.penalised, goal, model)

    def _by_columns(self, objective: Objective, goal: Goal, start: Array | None) -> Solution:
        from pylinear.solvers import lasso, proximal_newton

        point, model = (
            objective.at(_or_zeros(start, objective)),
            lasso.ByColumns(*self._columns, self.penalised),
        )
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
        """Of the rows' lengths, each counted by its weight."""
        if self.shards.in_memory():
            total, n_rows = _total_square(self._rows.squares, self._rows.examples)
        else:
            total, n_rows = self.shards.X.sum(_total_row_square, self.shards.examples)
        return total / n_rows


def _total_row_square(X: Matrix, examples: Examples) -> tuple[float, float]:
    return _total_square(X.row_squares(), examples)


def _total_square(squares: Array, examples: Examples) -> tuple[float, float]:
    weights = examples.row_weights
    return float(squares @ weights), float(weights.sum())


def _label_size(examples: Examples) -> tuple[float, float]:
    weights = examples.row_weights
    return float(weights.sum()), float(np.abs(examples.y) @ weights)


def _or_zeros(start: Array | None, objective: Objective) -> Array:
    return np.zeros((objective.n_weights, len(objective.losses))) if start is None else start


def _rough_start(objective: Objective) -> Array:
    """The first steps from 0 only find roughly which rows matter, and a sample does that too."""
    shards, size = objective.shards, objective.n_weights
    n_rows = shards.n_rows // THINNING
    if n_rows < max(SAMPLE_ROWS_PER_WEIGHT * size, MIN_SAMPLE_ROWS):
        return _or_zeros(None, objective)
    sample = objective._replace(shards=shards.thinned(THINNING))
    goal = Goal(SAMPLE_TOLERANCE, sample.value_at_zero())
    with progress.part(0.1):
        return newton.minimize(
            sample.at(_rough_start(sample)), goal, max_iterations=SAMPLE_STEPS
        ).weights

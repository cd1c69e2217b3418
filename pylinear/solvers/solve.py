"""Runs a `Plan` on each batch of targets, and keeps the best point and bound that it finds."""

from collections.abc import Sequence
from functools import cached_property, partial
from threading import Lock

import numpy as np

from pylinear import memory, progress
from pylinear.arrays import Array
from pylinear.backends import Local
from pylinear.errors import PylinearError
from pylinear.matrix import Matrix, Stored
from pylinear.matrix.blocks import Blocks
from pylinear.objectives.losses import Losses, OneClassHinge, Separable
from pylinear.objectives.objective import OVERFLOW, Objective
from pylinear.objectives.penalties import Penalty
from pylinear.objectives.shards import Examples, Shards
from pylinear.settings import Settings
from pylinear.solvers import plan as planning
from pylinear.solvers.newton import lagrangian, starts
from pylinear.solvers.newton.path import Path
from pylinear.solvers.plan import Method, Plan, Probes, Stage
from pylinear.solvers.stopping import Incumbent, Run, Solution
lazy from pylinear.matrix.shifted import Shifted
lazy from pylinear.matrix.transpose import WithColumns
lazy from pylinear.solvers import interior_point, one_class
lazy from pylinear.solvers.dual import ascent
lazy from pylinear.solvers.dual.proximal import bias_damping
lazy from pylinear.solvers.dual.shifts import Widened
lazy from pylinear.solvers.dual.state import TrainingRows
lazy from pylinear.solvers.l1 import proximal_newton, screening
lazy from pylinear.solvers.l1.by_columns import ByColumns
lazy from pylinear.solvers.l1.by_hessian import ByHessian
lazy from pylinear.solvers.l1.by_products import ByProducts
lazy from pylinear.solvers.newton import small
lazy from pylinear.solvers.newton.active_set import ActiveSet

SMALL_ENTRIES = 5e6  # beside so few, it is no harm that freed memory stays with the process
# With one class and a free intercept, the objective falls without end; this part of it is enough.
NEGLIGIBLE_FRACTION = 1e-30


class Solver:
    """Solves one kind of problem on some rows, and keeps what a solve at another C can reuse."""

    plan: Plan  # of the last solve

    def __init__(self, shards: Shards, settings: Settings) -> None:
        self.shards, self.settings = shards.compacted(), settings
        self._unit_values: dict[tuple[float, ...], float] = {}
        self._path: Path | None = None
        self._active_set: ActiveSet | None = None
        self._screened: tuple[WithColumns, Array] | None = None
        self._has_solved = False
        self._transposing = Lock()  # or each target that is handed over would make its own copy
        if shards.X.whole is not None and shards.n_entries < SMALL_ENTRIES:
            memory.keep_freed_blocks()

    def solve(self, losses: Losses, nu: float, start: Array | None = None) -> Solution:
        """`start` and the solution's weights have one stacked column for each target."""
        settings = self.settings
        l1 = float(settings.problem.l1)
        penalty = Penalty(self.shards.n_columns, losses.width, l1, 1 - l1, settings.free_bias)
        objective = Objective(self.shards, losses, penalty)
        if isinstance(losses, OneClassHinge):
            objective = one_class.posed(objective, nu)
        probes = Probes(
            partial(self._mean_square_in_ascent, losses), partial(self._trial, objective)
        )
        self.plan = plan = planning.choose(
            objective, probes, self._has_solved and start is not None
        )
        self._has_solved = True
        self._prepare(objective)
        if plan.batch_size >= len(losses):
            solution = self._solve_batch(objective, start)
        else:
            solution = self._solve_in_batches(objective, start)
        if losses.width > 1:  # a shift of all free intercepts changes nothing
            intercepts = solution.weights[penalty.intercepts]
            intercepts -= intercepts.sum() / losses.width
        return solution

    def _solve_in_batches(self, objective: Objective, start: Array | None) -> Solution:
        n_targets = len(objective.losses)
        solution = Solution.blank(objective.n_weights, n_targets)

        def solve(targets: Array) -> None:
            own_start = None if start is None else start[:, targets]
            part = self._solve_batch(objective.take(targets), own_start)
            solution.put(slice(targets[0], targets[-1] + 1), part)

        batches = np.array_split(np.arange(n_targets), -(-n_targets // self.plan.batch_size))
        (progress.each if self.plan.threads_take_targets else progress.in_turn)(solve, batches)
        return solution

    def _solve_batch(self, objective: Objective, start: Array | None) -> Solution:
        tolerance = self.settings.tolerance
        best = Incumbent(objective.n_weights, self._value_at_zero(objective), tolerance)
        if isinstance(objective.losses, OneClassHinge):
            self._run_one_class(objective, best)
            return Solution.of(best)
        best.bound[:] = 0  # that of duals which are all 0
        best.negligible = self.settings.free_bias * NEGLIGIBLE_FRACTION * best.value.max()
        self._run(self.plan.stages, objective, best, start)
        return Solution.of(best)

    def _prepare(self, objective: Objective) -> None:
        """Make what the batches share, before threads would each make it, and drop the rest."""
        first, self._screened = self.plan.stages[0].method, None
        if first is Method.L1_BY_COLUMNS:
            kept = screening.columns_that_matter(objective)
            X = self._columns if kept is None else WithColumns(self._whole, kept=kept)
            self._screened = None if kept is None else (X, kept)
        if first is Method.DUAL_ASCENT:
            self._rows()
        else:
            vars(self).pop("_squares", None)
        if first is Method.ACTIVE_SET:
            self._active_set, self._path = self._active_set or ActiveSet(objective), None
        elif first is Method.NEWTON and self.plan.batch_size >= len(objective.losses):
            self._path = self._path or Path(objective, self.plan.preconditioning)

    def _run_one_class(self, objective: Objective, best: Incumbent) -> None:
        """Frank-Wolfe's method is usually enough, and needs none of what the others do."""
        stages = self.plan.stages
        if stages[0].method is Method.FRANK_WOLFE:
            start, duals = one_class.frank_wolfe(objective, Run(best, np.arange(1)))
            stages = stages[1:]
        else:
            start, duals = one_class.even_weights(objective), None
        if len(best.unproved()):
            best.negligible = one_class.negligible_gap(objective, best.tolerance)
            self._run(stages, objective, best, start, duals)
            one_class.with_best_rho(objective, best)
        one_class.warn_if_void(best)

    def _run(
        self,
        stages: Sequence[Stage],
        objective: Objective,
        best: Incumbent,
        start: Array | None,
        duals: Array | None = None,
        targets: Array | None = None,
    ) -> None:
        """Each method goes on from the last one's iterate if that has duals, else from the best.

        `start` and `duals` are for `targets`, which by default are all.
        """
        targets = np.arange(len(best.value)) if targets is None else targets
        is_open = ~best.is_within_tolerance(best.bound)[targets]
        if not (stages and is_open.any()):
            return
        if not is_open.all():
            targets, start = targets[is_open], None if start is None else start[:, is_open]
        run = Run(best, targets, stages[0].time_allowed)
        iterate = self._run_method(stages[0].method, objective.take(targets), run, start, duals)
        if iterate is None:
            self._run(stages[1:], objective, best, best.weights(targets), None, targets)
            return
        start, duals = iterate
        for column in np.flatnonzero(~best.is_within_tolerance(best.bound)[targets]):
            own = [column] if len(targets) > 1 else slice(None)  # Newton's plan is for one target
            self._run(stages[1:], objective, best, start[:, own], duals[:, own], targets[own])

    def _run_method(
        self,
        method: Method,
        objective: Objective,
        run: Run,
        start: Array | None,
        duals: Array | None,
    ) -> tuple[Array, Array] | None:
        """Dual ascent returns its last weights and duals."""
        match method:
            case Method.DUAL_ASCENT:
                start = starts.at_mean_label(objective) if start is None else start
                joined = objective._replace(shards=self._joined)
                return ascent.maximize(joined, self._rows(), run, start)
            case Method.SMALL_NEWTON:
                objective = lagrangian.softened(objective, lambda: self._mean_square, start)
                small.minimize(
                    objective, run, starts.at_mean_label(objective) if start is None else start
                )
            case Method.NEWTON:
                objective = lagrangian.softened(objective, lambda: self._mean_square, start)
                path = self._path or Path(objective, self.plan.preconditioning)
                path.minimize(objective, run, start, duals)
            case Method.ACTIVE_SET:
                assert self._active_set
                self._active_set.minimize(
                    objective, run, objective.zeros() if start is None else start
                )
            case Method.L1_BY_HESSIAN:
                proximal_newton.minimize(objective, ByHessian(objective), run, start)
            case Method.L1_BY_PRODUCTS:
                model = ByProducts(is_on_trial=len(self.plan.stages) > 1)
                proximal_newton.minimize(objective, model, run, start)
            case Method.L1_BY_COLUMNS if self._screened:
                screening.minimize(objective, *self._screened, run, start)
            case Method.L1_BY_COLUMNS:
                with self._transposing:
                    X = self._columns
                objective = objective._replace(shards=self._joined._replace(X=Local.of(X)))
                proximal_newton.minimize(objective, ByColumns(X), run, start)
            case Method.INTERIOR_POINT:
                interior_point.minimize(objective, run)
        return None

    def _trial(self, objective: Objective, passes: float) -> float:
        first = objective.take(np.arange(1))._replace(shards=self._joined)
        return ascent.relative_gap_after(first, self._rows(), self._value_at_zero(first), passes)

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
        X, examples, settings = self._whole, self._joined.examples.whole, self.settings
        widened = self._widened if isinstance(X, Shifted) else None
        X, stored = widened.X if widened else X, self._mean_square_and_bias()[0]
        assert isinstance(X, Stored | Blocks) and examples is not None
        fields = self._squares, stored, settings.free_bias, settings.seed, widened
        return TrainingRows(X, examples, *fields)

    def _mean_square_in_ascent(self, losses: Losses) -> float:
        stored, bias = self._mean_square_and_bias()
        damping = bias_damping(bias, self.settings.free_bias, stored, losses.typical_cost)
        return stored + damping * bias**2

    def _mean_square_and_bias(self) -> tuple[float, float]:
        bias = max(self.settings.bias, 0)
        return max(self._mean_square - bias**2, 0), bias

    @cached_property
    def _joined(self) -> Shards:
        return self.shards.joined()

    @property
    def _whole(self) -> Matrix:
        X = self._joined.X.whole
        assert X is not None
        return X

    @cached_property
    def _widened(self) -> Widened:
        assert isinstance(self._whole, Shifted)
        return Widened(self._whole)

    @cached_property
    def _columns(self) -> WithColumns:
        streamed = self.shards.X
        assert isinstance(streamed, Local)
        return WithColumns(self._whole, streamed.store.shelf().write if streamed.store else None)

    @cached_property
    def _squares(self) -> Array:
        return self._whole.row_squares()

    @cached_property
    def _mean_square(self) -> float:
        if examples := self.shards.examples.whole:  # dual ascent may need each row's square too
            total, weight = _weighted_total(self._squares, examples)
        else:
            total, weight = self.shards.X.derive(_row_squares).sum(
                _weighted_total, self.shards.examples
            )
        if not np.isfinite(total):
            raise PylinearError(OVERFLOW)
        return total / (weight or 1)


def _row_squares(X: Matrix) -> Array:
    return X.row_squares()


def _weighted_total(squares: Array, examples: Examples) -> tuple[float, float]:
    return float(squares @ examples.row_weights), examples.total_weight()

"""Rows and settings as a solver's problem, and its solution as a model."""

from collections.abc import Sequence

import numpy as np

from pylinear import progress
from pylinear.arrays import Array
from pylinear.backends import Local
from pylinear.errors import PylinearError
from pylinear.matrix import Matrix, Sparse
from pylinear.model import Model
from pylinear.objectives.objective import stacked, unstacked
from pylinear.objectives.shards import Shards
from pylinear.problems import Task
from pylinear.reductions import one_vs_rest
from pylinear.rule import Rule
from pylinear.settings import Settings
from pylinear.solvers.solve import Solver
from pylinear.solvers.stopping import Solution
from pylinear.workflow.assembly import blank_model, warn_of_no_convergence
from pylinear.workflow.budget import SOLVER_SHARE, require_room_for_weights
from pylinear.workflow.classes import Classes, find_classes
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.preparation import Features, prepare
lazy from pylinear.reductions import singletons


class Trainer:
    """Rows made ready for one solver, to be solved at any C, p and ν."""

    def __init__(
        self,
        data: Dataset,
        settings: Settings,
        features: Features | None = None,
        classes: Classes | None = None,
    ) -> None:
        self.data, self.settings = data, settings
        problem = settings.problem
        self.classes = classes or find_classes(data, settings)
        self.rule = Rule(problem, self.classes.labels)
        self.n_targets = problem.n_targets(len(self.classes.labels))
        self.features = features = features or prepare(data, settings)
        require_room_for_weights(features.n_columns, self.n_targets, data.budget)
        bias = 1.0 if problem.task is Task.ONE_CLASS else settings.bias  # ρ is a free bias
        self.shards = Shards(
            features.X.derive(_with_bias, bias),
            data.examples,
            data.n_rows,
            features.n_columns + (bias >= 0),
            features.n_entries,
            SOLVER_SHARE * data.budget,
        )
        X, self._merging = self.shards.X.whole, None
        # Other solvers hold the weights of a few classes at a time, and gain too little.
        if isinstance(X, Sparse) and not problem.l1 and problem.couples(len(self.classes.labels)):
            self._merging = singletons.merge(X, self.n_targets)
        self.solver = self._new_solver(settings)

    def _new_solver(self, settings: Settings) -> Solver:
        if not self._merging:
            return Solver(self.shards, settings)
        X = self._merging.X
        shards = self.shards._replace(X=Local.of(X), n_columns=X.shape[1], n_entries=X.n_entries)
        return Solver(shards, settings)

    def solve(
        self, variants: Sequence[Settings], start: Array | None = None, warns: bool = True
    ) -> Solution:
        """Regression takes many variants at once, as one target each; other tasks take one."""
        losses = one_vs_rest.losses(variants, *self.classes)
        merging, width = self._merging, losses.width
        if merging and start is not None:
            start = stacked(merging.merged(unstacked(start, width)), width)
        with np.errstate(all="ignore"):  # the solvers look for overflow themselves
            solution = self.solver.solve(losses, variants[0].nu, start)
        if warns and not solution.converged.all():
            warn_of_no_convergence(self.settings)
        if not merging:
            return solution
        weights = merging.expanded(unstacked(solution.weights, width))
        return solution._replace(weights=stacked(weights, width))

    def models(self, variants: Sequence[Settings]) -> list[Model]:
        """One after another, each solve starting from the last."""
        models, start, band = [], None, variants[0].p
        for variant in variants:
            if variant.p != band:  # what a solver keeps for the next C is for one p
                self.solver, band = self._new_solver(variant), variant.p
            with progress.part(1 / len(variants)):
                solution = self.solve([variant], start)
            start = solution.weights.copy()
            models.append(self.model(solution, variant))
        return models

    def unstacked(self, solution: Solution) -> Array:
        """The weights with a row for each column of the shards."""
        joint = self.settings.problem.couples(len(self.classes.labels))
        return unstacked(solution.weights, self.n_targets) if joint else solution.weights

    def model(self, solution: Solution, settings: Settings) -> Model:
        features, blank = self.features, blank_model(self.data, settings, self.classes.labels)
        W, zeros = self.unstacked(solution), np.zeros(self.n_targets)
        weights, offsets, folded_scale = W[: features.n_columns], zeros, None
        if features.scaling and not features.mapping:
            offsets = features.scaling.shift @ weights
            folded_scale = features.scaling.scale
            weights *= folded_scale[:, None]
        outcome = {
            "objective": float(solution.value.sum()),
            "duality_gap": float(solution.gap.sum()),
            "iterations": int(solution.iterations.max()),
            "converged": bool(solution.converged.all()),
            "gap_is_estimated": bool(solution.is_estimated.any()),
            "plan": self.solver.plan.described(),
        }
        return blank._replace(
            weights=np.ascontiguousarray(weights),
            bias_weights=W[-1].copy() if settings.bias >= 0 else zeros,
            offsets=offsets,
            rho=0 - float(W[-1, 0]) if settings.problem.task is Task.ONE_CLASS else 0.0,
            training=blank.training | outcome,
            mapping=features.mapping,
            scaling=features.scaling if features.mapping else None,
            folded_scale=folded_scale,
        )

    def weights_from(self, start: Model) -> Array:
        """Weights for this problem that score as `start` does, where features and classes agree."""
        features, settings = self.features, self.settings
        ours, theirs = (m and (m.name, m.n_outputs) for m in (features.mapping, start.mapping))
        if start.problem.task is not settings.problem.task or ours != theirs:
            raise PylinearError("the model to start from is for another task or another mapping")
        source = np.vstack([start.weights, start.intercepts])
        if len(labels := self.classes.labels):
            by_class = dict(zip(start.labels, start.rule.class_scores(source).T, strict=True))
            nothing = np.zeros(len(source))
            source = np.column_stack([by_class.get(c, nothing) for c in labels[: self.n_targets]])
        weights, intercepts = source[:-1], source[-1]
        if not features.mapping:
            _, rows, known = np.intersect1d(self.data.feature_ids, start.feature_ids, True, True)
            weights = np.zeros((features.n_columns, self.n_targets))
            weights[rows] = source[known]
            if features.scaling:
                weights /= np.where(features.scaling.scale, features.scaling.scale, np.inf)[:, None]
                intercepts = intercepts - features.scaling.shift @ weights
        if settings.bias >= 0:
            weights = np.vstack([weights, intercepts / (settings.bias or np.inf)])
        joint = settings.problem.couples(len(labels))
        return stacked(weights, self.n_targets) if joint else weights


def _with_bias(X: Matrix, bias: float) -> Matrix:
    return X.with_bias(bias)

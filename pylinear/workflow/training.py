"""From rows and settings to a model."""

import warnings
from collections.abc import Sequence

import numpy as np

from pylinear import memory, progress
from pylinear.arrays import Array
from pylinear.errors import PylinearError, PylinearWarning
from pylinear.matrix import Matrix
from pylinear.model import Model
from pylinear.objectives.losses import Losses, Separable
from pylinear.objectives.objective import stacked, unstacked
from pylinear.objectives.shards import Shards
from pylinear.problems import Loss, Task
from pylinear.settings import Settings
from pylinear.solvers.solver import Solver
from pylinear.solvers.stopping import Solution
from pylinear.workflow.classes import find_classes
from pylinear.workflow.dataset import SOLVER_SHARE, Dataset
from pylinear.workflow.preparation import Features, make_room, prepare

RECORDED_SETTINGS = (
    "C", "p", "nu", "eps", "free_bias", "class_weights", "balanced", "scale", "fixed_norm", "seed",
)  # fmt: skip


def train(data: Dataset, settings: Settings, start: Model | None = None) -> Model:
    """Train on all rows of positive weight; `start` only shortens the way to the optimum."""
    data = make_room(data, settings)
    calibration = None
    if settings.calibrate:
        from pylinear.workflow.calibration import calibrate

        with progress.part(0.8):
            calibration = calibrate(data, settings)
    trainer = Trainer(data, settings)
    with progress.part(1):
        solution = trainer.solve([settings], None if start is None else trainer.weights_from(start))
    return trainer.model(settings, solution)._replace(calibration=calibration)


class Trainer:
    """Rows made ready for one solver, to be solved at any C, p and ν."""

    def __init__(self, data: Dataset, settings: Settings, features: Features | None = None) -> None:
        self.data, self.settings = data, settings
        problem = settings.problem
        self.classes = find_classes(data, settings)
        self.n_targets = problem.n_targets(len(self.classes.labels))
        self.features = features = features or prepare(data, settings)
        _require_room(features.n_columns, self.n_targets, data.budget)
        bias = 1.0 if problem.task is Task.ONE_CLASS else settings.bias  # ρ is a free bias
        self.shards = Shards(
            features.X.derive(_with_bias, bias),
            data.examples,
            data.n_rows,
            features.n_columns + (bias >= 0),
            features.n_entries,
            SOLVER_SHARE * data.budget,
        )
        self.solver = Solver(self.shards, settings)

    def solve(self, variants: Sequence[Settings], start: Array | None = None) -> Solution:
        """Regression takes many variants at once, as one target each; other tasks take one."""
        with np.errstate(all="ignore"):  # the solvers look for overflow themselves
            solution = self.solver.solve(self._losses(variants), variants[0].nu, start)
        if not solution.converged.all():
            warnings.warn(
                PylinearWarning(
                    "reaching max number of iterations: the objective is not proved to be within "
                    f"{self.settings.tolerance:g} of the optimum; --scale or a smaller -c may help"
                ),
                stacklevel=1,
            )
        return solution

    def unstacked(self, solution: Solution) -> Array:
        """The weights with a row for each column of the shards."""
        joint = self.settings.problem.loss is Loss.CRAMMER_SINGER and self.n_targets > 1
        return unstacked(solution.weights, self.n_targets) if joint else solution.weights

    def model(self, settings: Settings, solution: Solution) -> Model:
        features, data = self.features, self.data
        W, zeros = self.unstacked(solution), np.zeros(self.n_targets)
        weights, offsets = W[: features.n_columns], zeros
        if features.scaling and not features.mapping:
            offsets = features.scaling.shift @ weights
            weights *= features.scaling.scale[:, None]
        record = {name: getattr(settings, name) for name in RECORDED_SETTINGS} | {
            "n_samples": data.n_rows,
            "objective": float(solution.value.sum()),
            "duality_gap": float(solution.gap.sum()),
            "iterations": int(solution.iterations.max()),
            "converged": bool(solution.converged.all()),
        }
        return Model(
            settings.solver,
            np.ascontiguousarray(weights),
            data.feature_ids,
            data.index_range,
            settings.bias,
            W[-1].copy() if settings.bias >= 0 else zeros,
            offsets,
            0 - float(W[-1, 0]) if settings.problem.task is Task.ONE_CLASS else 0.0,
            self.classes.labels,
            record,
            features.mapping,
            features.scaling if features.mapping else None,
        )

    def weights_from(self, start: Model) -> Array:
        """Weights for this problem that score as `start` does, where features and classes agree."""
        features, settings = self.features, self.settings
        ours, theirs = (
            (m.name, m.n_outputs) if m else None for m in (features.mapping, start.mapping)
        )
        if start.problem.task is not settings.problem.task or ours != theirs:
            raise PylinearError("the model to start from is for another task or another mapping")
        source = np.vstack([start.weights, start.intercepts])
        if len(labels := self.classes.labels):
            by_class = dict(zip(start.labels, start.class_scores(source).T, strict=True))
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
        joint = settings.problem.loss is Loss.CRAMMER_SINGER
        return stacked(weights, self.n_targets) if joint else weights

    def _losses(self, variants: Sequence[Settings]) -> Losses:
        settings, (labels, weights) = variants[0], self.classes
        problem, C = settings.problem, settings.C
        if problem.task is Task.ONE_CLASS:
            targets = [(0.0, 1.0, 1.0, 0.0)]
        elif problem.task is Task.REGRESSION:
            targets = [(0, variant.C, variant.C, variant.p) for variant in variants]
        elif problem.loss is Loss.CRAMMER_SINGER:
            from pylinear.objectives.crammer_singer import CrammerSinger

            return CrammerSinger(labels, C * weights)
        elif len(labels) == 2:
            targets = [(labels[0], C * weights[0], C * weights[1], 0)]
        else:  # as in LIBLINEAR, the rest have plain C whatever their own weights
            targets = [(c, C * weight, C, 0) for c, weight in zip(labels, weights, strict=True)]
        return Separable(problem, np.array(targets, np.float64))


def _require_room(n_features: int, n_targets: int, budget: float) -> None:
    needed = 8 * n_features * n_targets
    if needed > budget:
        raise PylinearError(
            f"the weights of {n_targets} classes and {n_features} features need "
            f"{memory.describe(needed)} of memory, and {memory.describe(budget)} is free"
        )


def _with_bias(X: Matrix, bias: float) -> Matrix:
    return X.with_bias(bias)

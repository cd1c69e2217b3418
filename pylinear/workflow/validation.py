"""Cross validation. Whatever is fitted, is fitted inside each fold."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from pylinear import parallel, progress
from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.matrix import Matrix
from pylinear.model import Model
from pylinear.objectives.shards import Examples
from pylinear.problems import Loss, Task
from pylinear.settings import Settings
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.folds import Folds, plain_folds, stratified_folds
from pylinear.workflow.metrics import METRICS, Metric, Tally, tally
from pylinear.workflow.preparation import Features, is_fitted_to_rows, make_room, prepare
from pylinear.workflow.training import Trainer

Item = TypeVar("Item")
Result = TypeVar("Result")


class Validation(NamedTuple):
    n_folds: int = 5
    stratify: bool = False
    metric_name: str | None = None

    def metric(self, settings: Settings) -> Metric:
        return METRICS[self.named_metric(settings)]

    def named_metric(self, settings: Settings) -> str:
        regression = settings.problem.task is Task.REGRESSION
        return self.metric_name or ("mse" if regression else "accuracy")

    def validated(self, settings: Settings) -> "Validation":
        problem, name = settings.problem, self.named_metric(settings)
        regression = problem.task is Task.REGRESSION
        if self.n_folds < 2:
            raise PylinearError("n-fold cross validation: n must >= 2")
        if self.stratify and regression:
            raise PylinearError(f"--stratify needs classes, and -s {settings.solver} is regression")
        if METRICS[name].regression != regression:
            others = ", ".join(key for key, m in METRICS.items() if m.regression == regression)
            raise PylinearError(f"--metric {name} does not fit {problem.task.value}; use {others}")
        if name == "logloss" and problem.loss is not Loss.LOGISTIC and not settings.calibrate:
            raise PylinearError("--metric logloss needs probabilities; use -s 0 or --calibrate")
        return self

    def folds(self, data: Dataset, settings: Settings, n_at_once: int) -> Folds:
        """Folds, with room for the features of `n_at_once` of them."""
        data = make_room(data, settings, n_at_once if is_fitted_to_rows(settings) else 1)
        if self.stratify:
            return stratified_folds(data, self.n_folds, settings.seed)
        return plain_folds(data, self.n_folds)


def cross_validate(data: Dataset, settings: Settings, validation: Validation) -> list[Tally]:
    """Each fold's tally of its held-out rows."""
    details = validation.metric(settings).details | {"moments"}
    n_at_once = min(parallel.thread_count(), validation.n_folds)
    return held_out_tallies(validation.folds(data, settings, n_at_once), settings, details)


def held_out_tallies(folds: Folds, settings: Settings, details: frozenset[str]) -> list[Tally]:
    features = shared_features(folds, settings)

    def assess(number: int) -> Tally:
        return Fold(folds, number, settings, features).assess([settings], [0], details)[0]

    return over_folds(folds, assess, range(folds.n_folds))


def shared_features(folds: Folds, settings: Settings) -> Features | None:
    return None if is_fitted_to_rows(settings) else prepare(folds.data, settings)


def over_folds(
    folds: Folds, function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Side by side, unless shards take turns in memory: those already fill threads and budget."""
    return (progress.in_turn if folds.data.X.whole is None else progress.each)(function, items)


class Fold:
    """One fold's problem. Each of its lanes starts from the weights at which it last ended."""

    def __init__(
        self, folds: Folds, number: int, settings: Settings, features: Features | None
    ) -> None:
        training, self.held_out = folds.split(number)
        self.trainer = Trainer(training, settings, features)
        self.weights: dict[int, Array] = {}
        self.moved: dict[int, bool] = {}

    def assess(
        self, variants: Sequence[Settings], lanes: Sequence[int], details: frozenset[str]
    ) -> list[Tally]:
        trainer, settings = self.trainer, variants[0]
        start = np.hstack([self.weights[lane] for lane in lanes]) if self.weights else None
        solution = trainer.solve(variants, start)
        for lane, weights in zip(lanes, np.hsplit(solution.weights, len(lanes)), strict=True):
            stayed = np.array_equal(weights, self.weights.get(lane, 0 * weights)) and weights.any()
            self.weights[lane], self.moved[lane] = weights, not stayed
        # Only the rule for deciding travels to the shards, whose features are already mapped.
        nothing = np.zeros(0)
        judge = Model(
            settings.solver,
            nothing,
            nothing,
            (1, 0),
            -1,
            nothing,
            nothing,
            0,
            trainer.classes.labels,
            {},
        )
        if settings.calibrate and "log_loss" in details:
            from pylinear.workflow.calibration import calibrate

            judge = judge._replace(calibration=calibrate(trainer.data, settings))
        W = trainer.unstacked(solution)
        return list(trainer.shards.X.sum(_tally, self.held_out, judge, W, len(lanes), details))


def _tally(
    X: Matrix, held_out: Examples, judge: Model, W: Array, n_lanes: int, details: frozenset[str]
) -> tuple[Tally, ...]:
    rows = np.flatnonzero(held_out.row_weights)
    y, scores = held_out.y[rows], X.take(rows).dot(W)
    return tuple(tally(judge, y, part, details) for part in np.hsplit(scores, n_lanes))

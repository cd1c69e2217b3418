"""Cross validation. Whatever is fitted, is fitted inside each fold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.errors import BareError, PylinearError
from pylinear.matrix import Matrix
from pylinear.objectives.shards import Examples
from pylinear.problems import Loss, Task
from pylinear.rule import Rule
from pylinear.settings import DEFAULT_FOLDS, Settings
from pylinear.workflow.budget import make_room
from pylinear.workflow.calibration import calibrate
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.folds import Folds, held_out_scores, plain_folds, stratified_folds
from pylinear.workflow.metrics import METRICS, Detail, Metric, Tally, tally
from pylinear.workflow.preparation import Features, shared_features
from pylinear.workflow.trainer import Trainer


class Validation(NamedTuple):
    n_folds: int = DEFAULT_FOLDS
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
            raise BareError("n-fold cross validation: n must >= 2")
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
        data = make_room(data, settings, n_at_once)
        if self.stratify:
            return stratified_folds(data, self.n_folds, settings.seed)
        return plain_folds(data, self.n_folds)


def cross_validate(data: Dataset, settings: Settings, validation: Validation) -> list[Tally]:
    """Each fold's tally of its held-out rows."""
    details = validation.metric(settings).details | Detail.MOMENTS
    folds = validation.folds(data, settings, min(parallel.thread_count(), validation.n_folds))
    features = shared_features(folds.data, settings)

    def assess(number: int) -> Tally:
        return Fold(folds, number, settings, features).assess([settings], [0], details)[0]

    return folds.each(assess, range(folds.n_folds))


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
        self, variants: Sequence[Settings], lanes: Sequence[int], details: Detail
    ) -> list[Tally]:
        trainer, settings = self.trainer, variants[0]
        start = np.hstack([self.weights[lane] for lane in lanes]) if self.weights else None
        solution = trainer.solve(variants, start)
        for lane, weights in zip(lanes, np.hsplit(solution.weights, len(lanes)), strict=True):
            stayed = np.array_equal(weights, self.weights.get(lane, 0 * weights)) and weights.any()
            self.weights[lane], self.moved[lane] = weights, not stayed
        rule, W = trainer.rule, trainer.unstacked(solution)
        if settings.calibrate and Detail.LOG_LOSS in details:
            rule = rule._replace(calibration=calibrate(trainer.data, settings))
        return list(trainer.shards.X.sum(_tally, self.held_out, rule, W, len(lanes), details))


def _tally(
    X: Matrix, held_out: Examples, rule: Rule, W: Array, n_lanes: int, details: Detail
) -> tuple[Tally, ...]:
    y, scores = held_out_scores(X, held_out, W)
    return tuple(tally(rule, y, part, details) for part in np.hsplit(scores, n_lanes))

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
from pylinear.workflow.metrics import METRICS, Detail, Metric, Tally, tally, tally_errors
from pylinear.workflow.preparation import Features, shared_features
from pylinear.workflow.trainer import Trainer
lazy from pylinear.workflow.defaults import with_defaults
lazy from pylinear.workflow.fitting import fit, tally_held_out


class Validation(NamedTuple):
    n_folds: int = DEFAULT_FOLDS
    stratify: bool = False
    metric_name: str | None = None

    def metric(self, settings: Settings) -> Metric:
        return METRICS[self.named_metric(settings)]

    def named_metric(self, settings: Settings) -> str:
        regression = settings.problem.task is Task.REGRESSION
        return self.metric_name or ("mse" if regression else "accuracy")

    def validated(self, settings: Settings) -> Validation:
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
        return self.unshared_folds(make_room(data, settings, n_at_once), settings)

    def unshared_folds(self, data: Dataset, settings: Settings) -> Folds:
        """Folds that will each make their own room."""
        if self.stratify:
            return stratified_folds(data, self.n_folds, settings.seed)
        return plain_folds(data, self.n_folds)


def cross_validate(data: Dataset, settings: Settings, validation: Validation) -> list[Tally]:
    """Each fold's tally of its held-out rows."""
    details = validation.metric(settings).details | Detail.MOMENTS
    # Of the defaults, only those that follow the labels differ from fold to fold.
    given, settings = settings, with_defaults(data, settings) if settings.mapping else settings
    folds = validation.folds(data, settings, min(parallel.thread_count(), validation.n_folds))
    features = shared_features(folds.data, settings)

    def assess(number: int) -> Tally:
        own = with_defaults(folds.split(number)[0], given) if given != settings else settings
        return fold_of(folds, number, own, features).assess([own], [0], details)[0]

    return folds.each(assess, range(folds.n_folds))


def fold_of(
    folds: Folds, number: int, settings: Settings, features: Features | None
) -> Fold | DividedFold:
    if settings.is_one_problem:
        return Fold(folds, number, settings, features)
    return DividedFold(folds, number)


class DividedFold:
    """One fold of pairs, cells or an exact kernel, which are fitted anew at each step."""

    def __init__(self, folds: Folds, number: int) -> None:
        self.training, self.held_out = folds.split(number)
        self.moved: dict[int, bool] = {}

    def assess(
        self, variants: Sequence[Settings], lanes: Sequence[int], details: Detail
    ) -> list[Tally]:
        self.moved = dict.fromkeys(lanes, True)
        models = fit(self.training, variants)
        if variants[0].calibrate and Detail.SCORED not in details:  # AUC reads the scores alone
            sigmoids = [calibrate(self.training, variant) for variant in variants]
            models = [m._replace(calibration=c) for m, c in zip(models, sigmoids, strict=True)]
        return tally_held_out(self.training, self.held_out, models, details)


class Fold:
    """One fold's problem. Each of its lanes starts from the weights at which it last ended."""

    def __init__(
        self, folds: Folds, number: int, settings: Settings, features: Features | None
    ) -> None:
        training, self.held_out = folds.split(number)
        self.trainer = Trainer(training, settings, features)
        self.lanes: list[int] = []
        self.weights: Array | None = None
        self.moved: dict[int, bool] = {}

    def assess(
        self, variants: Sequence[Settings], lanes: Sequence[int], details: Detail
    ) -> list[Tally]:
        trainer, settings = self.trainer, variants[0]
        start = self.weights
        if start is not None and self.lanes != list(lanes):  # several lanes have a column each
            start = start[:, [self.lanes.index(lane) for lane in lanes]]
        solution = trainer.solve(variants, start)
        still = _is_still(solution.weights, start, settings).reshape(len(lanes), -1)
        self.weights, self.lanes = solution.weights, list(lanes)
        self.moved = {lane: not all(row) for lane, row in zip(lanes, still.tolist(), strict=True)}
        rule, W = trainer.rule, trainer.unstacked(solution)
        if settings.calibrate and Detail.SCORED not in details:  # AUC reads the scores alone
            rule = rule._replace(calibration=calibrate(trainer.data, settings))
        return list(trainer.shards.X.sum(_tally, self.held_out, rule, W, details))


def _is_still(weights: Array, last: Array | None, settings: Settings) -> Array:
    """Whether each target's weights are the last ones, as nearly as a solve finds them.

    Each weight is judged by its own size, as that of a small feature may only be starting to grow.
    Under an L1 penalty it would wait at 0 unseen, so there nothing may move.
    """
    if last is None:
        return np.zeros(weights.shape[1], bool)
    share = 0 if settings.problem.l1 else settings.tolerance**0.5
    is_near = abs(weights - last) <= share * abs(weights)
    has_begun = weights[: len(weights) - settings.free_bias].any(axis=0)
    return np.asarray(is_near.all(axis=0) & has_begun)


def _tally(
    X: Matrix, held_out: Examples, rule: Rule, W: Array, details: Detail
) -> tuple[Tally, ...]:
    y, scores = held_out_scores(X, held_out, W)
    if rule.problem.task is Task.REGRESSION:  # where each lane is a column
        return tally_errors(y, scores, details)
    return (tally(rule, y, scores, details),)

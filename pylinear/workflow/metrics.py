"""How good some predictions are. Tallies of parts add up, so no part need be kept."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from operator import add
from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.model import Model
from pylinear.problems import Task

LEAST_PROBABILITY = float(np.finfo(float).eps)  # as in scikit-learn's log loss
NO_PAIRS: Counter[tuple[float, float]] = Counter()


class Moments(NamedTuple):
    """Of labels and predictions; centred, so that a large mean does not cancel the spread."""

    n: int
    means: Array  # (2,)
    products: Array  # (2, 2)

    def __add__(self, other: Moments) -> Moments:  # type: ignore[override]
        n, shift = self.n + other.n, other.means - self.means
        share = other.n / max(n, 1)
        between = np.outer(shift, shift) * self.n * share
        return Moments(n, self.means + share * shift, self.products + other.products + between)


class Scored(NamedTuple):
    y: Array
    labels: Array
    scores: Array  # a column for each of `labels`


class Tally(NamedTuple):
    """Fields that neither the task nor the `details` asked for stay empty."""

    n: int = 0
    n_correct: int = 0
    squared_error: float = 0.0
    absolute_error: float = 0.0
    log_loss: float = 0.0
    moments: Moments = Moments(0, np.zeros(2), np.zeros((2, 2)))
    pairs: Counter[tuple[float, float]] = NO_PAIRS  # of true and predicted labels
    scored: tuple[Scored, ...] = ()

    def __add__(self, other: Tally) -> Tally:  # type: ignore[override]
        return Tally._make(map(add, self, other))

    @property
    def labels(self) -> list[float]:
        return sorted({label for pair in self.pairs for label in pair})


def tally(model: Model, y: Array, scores: Array, details: frozenset[str] = frozenset()) -> Tally:
    """`details` may name "moments", "pairs", "scored" and "log_loss"."""
    predicted = model.decide(scores)
    if not len(y):
        return Tally()
    if model.problem.task is Task.REGRESSION:
        with np.errstate(over="ignore", invalid="ignore"):
            errors = np.abs(predicted - y)
            counted = Tally(len(y), 0, float(errors @ errors), float(errors.sum()))
            return (
                counted._replace(moments=_moments(y, predicted))
                if "moments" in details
                else counted
            )
    counted = Tally(len(y), int(np.count_nonzero(predicted == y)))
    if "pairs" in details:
        pairs, counts = np.unique(y + 1j * predicted, return_counts=True)
        keys = zip(pairs.real.tolist(), pairs.imag.tolist(), strict=True)
        counted = counted._replace(pairs=Counter(dict(zip(keys, counts.tolist(), strict=True))))
    if "scored" in details:
        labels, columns = model.labels, model.class_scores(scores)
        if model.problem.task is Task.ONE_CLASS:
            labels, columns = np.array([1, -1]), scores * [1, -1]
        counted = counted._replace(scored=(Scored(y, labels, columns),))
    if "log_loss" in details:
        chances = (model.probabilities(scores) * (y[:, None] == model.labels)).sum(axis=1)
        counted = counted._replace(log_loss=-np.log(np.maximum(chances, LEAST_PROBABILITY)).sum())
    return counted


def _moments(y: Array, predicted: Array) -> Moments:
    both = np.array([y, predicted])
    # Going by way of the first row makes the spread of a constant exactly 0.
    means = both[:, 0] + (both - both[:, :1]).mean(axis=1)
    both -= means[:, None]
    return Moments(len(y), means, both @ both.T)


def accuracy(counted: Tally) -> float:
    return _ratio(counted.n_correct, counted.n) * 100


def mean_squared_error(counted: Tally) -> float:
    return _ratio(counted.squared_error, counted.n)


def squared_correlation(counted: Tally) -> float:
    (labels, both), (_, predictions) = counted.moments.products.tolist()
    return _ratio(both, labels) * _ratio(both, predictions)


class ClassReport(NamedTuple):
    label: float
    precision: float
    recall: float
    f1: float
    support: int


def class_reports(counted: Tally) -> list[ClassReport]:
    """For each label that is true or predicted somewhere; a ratio of nothing is 0."""
    true: Counter[float] = Counter()
    predicted: Counter[float] = Counter()
    for (label, prediction), count in counted.pairs.items():
        true[label] += count
        predicted[prediction] += count

    def report(label: float) -> ClassReport:
        hits, support, claims = counted.pairs[label, label], true[label], predicted[label]
        f1 = 2 * hits / (support + claims)
        return ClassReport(label, hits / max(claims, 1), hits / max(support, 1), f1, support)

    return [report(label) for label in counted.labels]


def balanced_accuracy(counted: Tally) -> float:
    recalls = [report.recall for report in class_reports(counted) if report.support]
    return _ratio(sum(recalls), len(recalls)) * 100


def f1(counted: Tally) -> float:
    """Of the greater label if there are two, and otherwise the mean over classes."""
    scores = [report.f1 for report in class_reports(counted)]
    return scores[1] if len(scores) == 2 else _ratio(sum(scores), len(scores))


def class_scores(counted: Tally, label: float) -> tuple[Array, Array]:
    """Whether each row has this label, and its score for it: −∞ from a model that lacks it."""
    members = np.concatenate([part.y == label for part in counted.scored])
    scores = [
        part.scores[:, part.labels == label].max(1, initial=-np.inf) for part in counted.scored
    ]
    return members, np.concatenate(scores)


def class_auc(counted: Tally, label: float) -> float:
    """The chance that a row of this class outscores another row, with ties counting half."""
    members, scores = class_scores(counted, label)
    ours, others = np.sort(scores[members]), np.sort(scores[~members])
    wins = sum(int(np.searchsorted(others, ours, side).sum()) for side in ("left", "right"))
    return _ratio(wins / 2, len(ours) * len(others))


def auc(counted: Tally) -> float:
    """The mean over the true classes, each against the rest."""
    labels = {label for part in counted.scored for label in np.unique(part.y).tolist()}
    return _ratio(sum(class_auc(counted, label) for label in sorted(labels)), len(labels))


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan


class Metric(NamedTuple):
    title: str
    measure: Callable[[Tally], float]
    details: frozenset[str] = frozenset()
    unit: str = ""
    is_loss: bool = False
    regression: bool = False


METRICS = {
    "accuracy": Metric("Accuracy", accuracy, unit="%"),
    "balanced-accuracy": Metric("Balanced accuracy", balanced_accuracy, frozenset({"pairs"}), "%"),
    "f1": Metric("F1", f1, frozenset({"pairs"})),
    "auc": Metric("AUC", auc, frozenset({"scored"})),
    "logloss": Metric(
        "Log loss", lambda t: _ratio(t.log_loss, t.n), frozenset({"log_loss"}), is_loss=True
    ),
    "mse": Metric("Mean squared error", mean_squared_error, is_loss=True, regression=True),
    "mae": Metric(
        "Mean absolute error",
        lambda t: _ratio(t.absolute_error, t.n),
        is_loss=True,
        regression=True,
    ),
}

"""How good some predictions are. Tallies of parts add up, so no part need be kept."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from enum import Flag, auto
from operator import add
from typing import Any, NamedTuple

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.problems import Task
from pylinear.rule import Rule

LEAST_PROBABILITY = float(np.finfo(float).eps)  # as in scikit-learn's log loss
NO_COUNTS: Counter[Any] = Counter()


class Detail(Flag):
    """The fields of a tally that take extra work."""

    NONE = 0
    MOMENTS = auto()
    PAIRS = auto()
    SCORED = auto()
    LOG_LOSS = auto()


class Moments(NamedTuple):
    """Of labels and predictions; centred, so that a large mean does not cancel the spread."""

    n: int
    means: Array  # (2,)
    products: Array  # (2, 2)

    def __add__(self, other: Moments) -> Moments:  # type: ignore[override]
        if not other.n:
            return self
        n, shift = self.n + other.n, other.means - self.means
        share = other.n / n
        between = np.outer(shift, shift) * self.n * share
        return Moments(n, self.means + share * shift, self.products + other.products + between)


class Scored(NamedTuple):
    y: Array
    labels: Array
    scores: Array  # a column for each of `labels`

    @classmethod
    def of(cls, rule: Rule, y: Array, scores: Array) -> Scored:
        if rule.problem.task is Task.ONE_CLASS:
            return cls(y, rule.outcomes, scores * [1, -1])
        return cls(y, rule.outcomes, rule.class_scores(rule.margins(scores)))


class Tally(NamedTuple):
    """Fields that neither the task nor the `details` asked for stay empty."""

    n: int = 0
    n_correct: int = 0
    squared_error: float = 0.0
    absolute_error: float = 0.0
    log_loss: float = 0.0
    moments: Moments = Moments(0, np.zeros(2), np.zeros((2, 2)))
    pairs: Counter[tuple[float, float]] = NO_COUNTS  # of true and predicted labels
    outcomes: Counter[float] = NO_COUNTS  # with `pairs`: the labels that could be predicted
    scored: tuple[Scored, ...] = ()
    n_in_top: int = 0  # rows whose label is among the best few

    def __add__(self, other: Tally) -> Tally:  # type: ignore[override]
        return Tally._make(map(add, self, other, strict=False))

    @property
    def labels(self) -> list[float]:
        return sorted({label for pair in self.pairs for label in pair})


def tally(rule: Rule, y: Array, scores: Array, details: Detail, top: int | None = None) -> Tally:
    """Rows whose label is unknown (NaN) are left out."""
    if (unknown := np.isnan(y)).any():
        y, scores = y[~unknown], scores[~unknown]
    if not len(y):
        return Tally()
    if rule.problem.task is Task.REGRESSION:
        return tally_errors(y, scores, details)[0]
    predicted = rule.decide(scores)
    counted = Tally(len(y), int(np.count_nonzero(predicted == y)))
    if top:
        best = rule.labels[rule.ranking(scores)[:, :top]]
        counted = counted._replace(n_in_top=int(np.count_nonzero(best == y[:, None])))
    if Detail.PAIRS in details:
        pairs, counts = np.unique(y + 1j * predicted, return_counts=True)
        keys = zip(pairs.real.tolist(), pairs.imag.tolist(), strict=True)
        counted = counted._replace(
            pairs=Counter(dict(zip(keys, counts.tolist(), strict=True))),
            outcomes=Counter(rule.outcomes.tolist()),
        )
    if Detail.SCORED in details:
        counted = counted._replace(scored=(Scored.of(rule, y, scores),))
    if Detail.LOG_LOSS in details:
        chances = (rule.probabilities(scores) * (y[:, None] == rule.labels)).sum(axis=1)
        counted = counted._replace(log_loss=-np.log(np.maximum(chances, LEAST_PROBABILITY)).sum())
    return counted


@np.errstate(over="ignore", invalid="ignore")
def tally_errors(y: Array, predictions: Array, details: Detail) -> tuple[Tally, ...]:
    """One for each column of predictions."""
    errors = predictions.T - y
    sums = np.vecdot(errors, errors).tolist(), np.abs(errors, out=errors).sum(axis=1).tolist()
    tallies = [Tally(len(y), 0, *pair) for pair in zip(*sums, strict=True)]
    if Detail.MOMENTS in details and len(y):
        columns = zip(tallies, predictions.T, strict=True)
        tallies = [counted._replace(moments=_moments(y, column)) for counted, column in columns]
    return tuple(tallies)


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


def mean_absolute_error(counted: Tally) -> float:
    return _ratio(counted.absolute_error, counted.n)


def squared_correlation(counted: Tally) -> float:
    (labels, both), (_, predictions) = counted.moments.products.tolist()
    return _ratio(both, labels) * _ratio(both, predictions)


def r2(counted: Tally) -> float:
    """The coefficient of determination. Unlike a correlation, it charges for an offset."""
    return 1 - _ratio(counted.squared_error, float(counted.moments.products[0, 0]))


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
    return mean([report.recall for report in class_reports(counted) if report.support]) * 100


def f1(counted: Tally) -> float:
    """Of the greater label if the task has two, and otherwise the mean over the classes seen."""
    scores = {report.label: report.f1 for report in class_reports(counted)}
    labels = {*scores, *counted.outcomes}
    return scores.get(max(labels), math.nan) if len(labels) == 2 else mean(scores.values())


def clearly_beats_a_constant(counted: Tally) -> bool:
    """By two standard errors of the best constant's error. It needs `pairs` or `moments`."""
    if counted.moments.n:
        spread = counted.moments.products[0, 0]
        return bool(counted.squared_error < spread * (1 - 2 * math.sqrt(2 / counted.n)))
    commonest = max((report.support for report in class_reports(counted)), default=0)
    noise = math.sqrt(commonest * (1 - commonest / max(counted.n, 1)))
    return counted.n_correct > commonest + 2 * noise or counted.n_correct == counted.n


def against_the_rest(parts: Sequence[Scored], label: float) -> tuple[Array, Array]:
    """Whether each row has this label, and its score for it: −∞ from a model that lacks it."""
    scores = [part.scores[:, part.labels == label].max(1, initial=-np.inf) for part in parts]
    return np.concatenate([part.y == label for part in parts]), np.concatenate(scores)


def class_aucs(counted: Tally) -> dict[float, float]:
    """For each true class, the chance that a row of it outscores another; a tie counts half."""

    def area(label: float) -> float:
        members, scores = against_the_rest(counted.scored, label)
        ours, others = np.sort(scores[members]), np.sort(scores[~members])
        wins = sum(int(np.searchsorted(others, ours, side).sum()) for side in ("left", "right"))
        return _ratio(wins / 2, len(ours) * len(others))

    labels = _true_labels(counted)
    return dict(zip(labels, parallel.each(area, labels), strict=True))


def average_precision(counted: Tally) -> float:
    """The precision at each member's own score, averaged over the members of a class.

    That is the greater label if the task has two; otherwise the true classes' figures are averaged.
    """

    def of_class(label: float) -> float:
        members, scores = against_the_rest(counted.scored, label)
        ours, all_scores = np.sort(scores[members]), np.sort(scores)
        hits, claims = (len(pool) - pool.searchsorted(ours) for pool in (ours, all_scores))
        return _ratio(float((hits / claims).sum()), len(ours))

    labels = _true_labels(counted)
    known = {*labels, *(label for part in counted.scored for label in part.labels.tolist())}
    return mean(parallel.each(of_class, [max(known)] if len(known) == 2 else labels))


def _true_labels(counted: Tally) -> list[float]:
    return sorted({label for part in counted.scored for label in np.unique(part.y).tolist()})


def mean(values: Collection[float]) -> float:
    return _ratio(sum(values), len(values))


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan


class Metric(NamedTuple):
    title: str
    measure: Callable[[Tally], float]
    details: Detail = Detail.NONE
    unit: str = ""
    is_loss: bool = False
    regression: bool = False

    def of_folds(self, tallies: Sequence[Tally]) -> float:
        """Of all held-out rows together, unless the metric ranks scores.

        The scores of different models cannot be ranked against each other, so such a metric is the
        mean over the folds in which it is defined (Forman and Scholz, 2010).
        """
        if Detail.SCORED not in self.details:
            return self.measure(sum(tallies[1:], tallies[0]))
        return mean([score for score in map(self.measure, tallies) if not math.isnan(score)])


METRICS = {
    "accuracy": Metric("Accuracy", accuracy, unit="%"),
    "balanced-accuracy": Metric("Balanced accuracy", balanced_accuracy, Detail.PAIRS, "%"),
    "f1": Metric("F1", f1, Detail.PAIRS),
    "auc": Metric("AUC", lambda t: mean(class_aucs(t).values()), Detail.SCORED),
    "average-precision": Metric("Average precision", average_precision, Detail.SCORED),
    "logloss": Metric("Log loss", lambda t: _ratio(t.log_loss, t.n), Detail.LOG_LOSS, is_loss=True),
    "mse": Metric("Mean squared error", mean_squared_error, is_loss=True, regression=True),
    "mae": Metric("Mean absolute error", mean_absolute_error, is_loss=True, regression=True),
    "r2": Metric("R2", r2, Detail.MOMENTS, regression=True),
}

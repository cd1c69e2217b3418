"""From scores to predictions and probabilities."""

from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.problems import Loss, Problem, Task
from pylinear.reductions import CERTAIN
lazy from pylinear.reductions.one_vs_one import coupled, votes


class Rule(NamedTuple):
    """The part of a model that follows its weights. Scores are (n_samples, targets)."""

    problem: Problem
    labels: Array  # int64, in LIBLINEAR's order; empty for regression and one-class
    calibration: Array | None = None  # (2, targets): slope and intercept of each target's sigmoid
    one_vs_one: bool = False  # the targets are pairs of classes, of which there are three or more
    threshold: float | None = (
        None  # of two labels, the greater wins above this probability or score
    )

    @property
    def outcomes(self) -> Array:
        """The labels that it can predict."""
        return np.array([1, -1]) if self.problem.task is Task.ONE_CLASS else self.labels

    @property
    def has_probabilities(self) -> bool:
        return self.calibration is not None or self.problem.loss is Loss.LOGISTIC

    def class_scores(self, scores: Array) -> Array:
        """One column per label: with two classes, the second score is minus the first."""
        if self.one_vs_one:
            return votes(scores, len(self.labels))
        if len(self.labels) == 2:
            return np.column_stack([scores[:, 0], 0 - scores[:, 0]])
        return scores

    def margins(self, scores: Array) -> Array:
        """Scores that compare between rows; of a softmax, a class's log-odds against the rest."""
        if not (self.problem.softmax and len(self.labels) > 2):
            return scores
        best = np.arange(len(scores)), scores.argmax(axis=1)
        logits = scores - scores[best][:, None]
        odds = np.exp(logits)
        rest = np.maximum(odds.sum(axis=1, keepdims=True) - odds, 1)
        margins: Array = logits - np.log(rest)
        logits[best] = -np.inf  # taken from the sum, the best class's odds would leave only noise
        runner_up = logits.max(axis=1, keepdims=True)
        odds = np.exp(logits - runner_up)
        margins[best] = -runner_up[:, 0] - np.log(odds.sum(axis=1))
        return np.where(np.abs(scores) == CERTAIN, scores, margins)

    def calibrated(self, scores: Array) -> Array:
        """Each target's log-odds if the model is calibrated, and otherwise the scores."""
        if self.calibration is None:
            return scores
        slopes, intercepts = self.calibration
        sure = np.abs(scores) == CERTAIN
        return np.where(sure, scores, self.margins(scores) * slopes + intercepts)

    def decide(self, scores: Array) -> Array:
        """Predictions: a score of exactly 0 gives the second label, and a tie the earliest.

        A calibrated model predicts its most probable label.
        """
        if self.threshold is not None:
            values = (self.probabilities if self.has_probabilities else self.class_scores)(scores)
            is_greater = values[:, self.labels.argmax()] > self.threshold
            ascending = np.sort(self.labels)
            return np.asarray(ascending[is_greater.astype(int)])
        if self.one_vs_one:
            return np.asarray(self.labels[self._merits(scores).argmax(axis=1)])
        scores = self.calibrated(scores)
        if self.problem.task is Task.REGRESSION:
            return scores[:, 0]
        if self.problem.task is Task.ONE_CLASS:
            return np.where(scores[:, 0] > 0, 1, -1)
        if len(self.labels) == 2:
            places = np.where(scores[:, 0] > 0, 0, 1)
            chosen: Array = self.labels.take(places)
            return chosen
        return np.asarray(self.labels[scores.argmax(axis=1)])

    def ranking(self, scores: Array) -> Array:
        """Each row's places in `labels`, from its prediction down."""
        if len(self.labels) == 2:
            is_second = self.decide(scores) == self.labels[1]
            return np.column_stack([is_second, ~is_second]).astype(int)
        return np.argsort(-self._merits(scores), axis=1, kind="stable")

    def _merits(self, scores: Array) -> Array:
        if not self.one_vs_one:
            return self.calibrated(scores)
        return (self.class_scores if self.calibration is None else self.probabilities)(scores)

    def probabilities(self, scores: Array) -> Array:
        """A softmax, or each class's sigmoid normalised to sum to 1. No score is too large."""
        if self.one_vs_one:
            return coupled(self.calibrated(scores), len(self.labels))
        logits = self.class_scores(self.calibrated(scores))
        if self.problem.softmax and len(self.labels) > 2 and self.calibration is None:
            logarithms = logits
        else:
            lesser_odds = np.exp(-abs(logits))
            logarithms = np.minimum(logits, 0) - np.log1p(lesser_odds)
        shares = np.exp(logarithms - logarithms.max(axis=1, keepdims=True))
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

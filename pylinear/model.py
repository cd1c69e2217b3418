"""A trained model: weights, labels and transforms, and the predictions that follow from them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.matrix import Stored
from pylinear.problems import SOLVERS, Loss, Problem, Task

if TYPE_CHECKING:
    from pylinear.features.mapping import Mapping
    from pylinear.features.scaling import Scaling


class Model(NamedTuple):
    """Scores are `φ(x) @ weights + max(bias, 0) * bias_weights + offsets - rho`.

    `x` holds the features named by `feature_ids`. Without a mapping φ is the identity, and any
    scaling is already folded into `weights` and `offsets`.
    """

    solver: int
    weights: Array  # (rows, targets), float64, C order
    feature_ids: Array  # int64, ascending
    index_range: tuple[int, int]  # least and greatest index in training; (1, 0) if there was none
    bias: float  # -B as given; negative for none
    bias_weights: Array  # (targets,)
    offsets: Array  # (targets,)
    rho: float
    labels: Array  # int64, in LIBLINEAR's order; empty for regression and one-class
    training: dict[str, Any]  # how it was trained and how that ended; JSON values, "C" among them
    mapping: Mapping | None = None
    scaling: Scaling | None = None  # applied before the mapping
    calibration: Array | None = None  # (2, targets): slope and intercept of each target's sigmoid

    @property
    def problem(self) -> Problem:
        return SOLVERS[self.solver]

    @property
    def intercepts(self) -> Array:
        return max(self.bias, 0) * self.bias_weights + self.offsets - self.rho

    @property
    def has_probabilities(self) -> bool:
        return self.calibration is not None or self.problem.loss is Loss.LOGISTIC

    def facts(self) -> dict[str, Any]:
        """What is known of the model besides its weights, as JSON values."""
        mapping = self.mapping
        return self.training | {
            "solver": self.solver,
            "bias": self.bias,
            "labels": self.labels.tolist(),
            "n_features": len(self.feature_ids),
            "mapping": mapping and mapping.name,
            "sigma": mapping and mapping.sigma,
        }

    def scores(self, X: Stored) -> Array:
        """Decision values, (n_samples, targets), for rows whose columns are `feature_ids`."""
        if self.mapping is None:
            return X.dot(self.weights) + self.intercepts
        scaled = self.scaling.apply(X) if self.scaling else X
        return self.mapping.dot(scaled, self.weights) + self.intercepts

    def class_scores(self, scores: Array) -> Array:
        """One column per label: with two classes, the second score is minus the first."""
        if len(self.labels) == 2:
            return np.column_stack([scores[:, 0], 0 - scores[:, 0]])
        return scores

    def decide(self, scores: Array) -> Array:
        """Predictions: a score of exactly 0 gives the second label, and a tie the earliest."""
        if self.problem.task is Task.REGRESSION:
            return scores[:, 0]
        if self.problem.task is Task.ONE_CLASS:
            return np.where(scores[:, 0] > 0, 1, -1)
        if len(self.labels) == 2:
            return np.asarray(np.where(scores[:, 0] > 0, self.labels[0], self.labels[1]))
        return np.asarray(self.labels[scores.argmax(axis=1)])

    def probabilities(self, scores: Array) -> Array:
        """Each class's sigmoid, normalised to sum to 1; in logarithms, so no score is too large."""
        if self.calibration is not None:
            scores = scores * self.calibration[0] + self.calibration[1]
        logits = self.class_scores(scores)
        logarithms = np.minimum(logits, 0) - np.log1p(np.exp(-np.abs(logits)))
        shares = np.exp(logarithms - logarithms.max(axis=1, keepdims=True))
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

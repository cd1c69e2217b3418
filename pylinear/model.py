"""A trained model: weights, labels and transforms, and the scores that follow from them."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.matrix import Stored
from pylinear.problems import SOLVERS, Problem
from pylinear.rule import Rule

if TYPE_CHECKING:
    from pylinear.features.mapping import Mapping
    from pylinear.features.scaling import Scaling

NO_INDICES = (1, 0)  # the index range of rows that have no entries


class Model(NamedTuple):
    """Scores are `φ(x) @ weights + max(bias, 0) * bias_weights + offsets - rho`.

    `x` holds the features named by `feature_ids`. Without a mapping φ is the identity, and any
    scaling is already folded into `weights` and `offsets`.
    """

    solver: int
    weights: Array  # (rows, targets), float64, C order
    feature_ids: Array  # int64, ascending
    index_range: tuple[int, int]  # least and greatest index in training, or NO_INDICES
    bias: float  # -B as given; negative for none
    bias_weights: Array  # (targets,)
    offsets: Array  # (targets,)
    rho: float
    labels: Array  # as in `Rule`
    training: dict[str, Any]  # how it was trained and how that ended; JSON values, "C" among them
    mapping: Mapping | None = None
    scaling: Scaling | None = None  # applied before the mapping
    calibration: Array | None = None  # as in `Rule`

    @property
    def problem(self) -> Problem:
        return SOLVERS[self.solver]

    @property
    def intercepts(self) -> Array:
        return np.asarray(max(self.bias, 0) * self.bias_weights + self.offsets - self.rho)

    @property
    def rule(self) -> Rule:
        return Rule(self.problem, self.labels, self.calibration)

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

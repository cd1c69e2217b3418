"""A trained model: weights, labels and transforms, and the scores that follow from them."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.matrix import Stored
from pylinear.problems import SOLVERS, Problem, Task
from pylinear.rule import Rule
lazy from pylinear.reductions.cells import groups

if TYPE_CHECKING:
    from pylinear.features.encoding import Encoding
    from pylinear.features.mapping import Mapping
    from pylinear.features.scaling import Scaling
    from pylinear.reductions.cells import Cells

NO_INDICES = (1, 0)  # the index range of rows that have no entries


class Model(NamedTuple):
    """Scores are `φ(x) @ weights + max(bias, 0) * bias_weights + offsets - rho`.

    `x` holds the features named by `feature_ids`. Without a mapping φ is the identity, and any
    scaling is already folded into `weights` and `offsets`. With `cells`, a row is scored by its own
    cell's weights and intercepts.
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
    folded_scale: Array | None = None  # without a mapping: the scale that `weights` include
    encoding: Encoding | None = None  # from a table to `x`
    one_vs_one: bool = False  # as in `Rule`
    cells: Cells | None = None

    @property
    def problem(self) -> Problem:
        record = self.training
        return SOLVERS[self.solver].varied(record.get("softmax", False), record.get("l1_ratio"))

    @property
    def intercepts(self) -> Array:
        return np.asarray(max(self.bias, 0) * self.bias_weights + self.offsets - self.rho)

    @property
    def rule(self) -> Rule:
        return Rule(self.problem, self.labels, self.calibration, self.one_vs_one)

    @property
    def n_targets(self) -> int:
        return len(self.offsets)

    @property
    def input_scale(self) -> Array:
        """What each feature was multiplied by in training; 0 for one that was dropped."""
        scale = self.scaling.scale if self.scaling else self.folded_scale
        return np.ones(len(self.feature_ids)) if scale is None else scale

    @property
    def scaled_weights(self) -> Array:
        """Without a mapping: the weights of the scaled features, whose sizes can be compared."""
        if self.folded_scale is None:
            return self.weights
        scale: Array = np.where(self.folded_scale, self.folded_scale, np.inf)
        return np.asarray(self.weights / scale[:, None])

    @property
    def heeds_unseen(self) -> bool:
        """Whether features beyond `feature_ids` count, as distance from the training rows."""
        return self.mapping is not None and self.problem.task is Task.ONE_CLASS

    def label_name(self, label: float) -> float | str:
        """A label as the training data spelled it."""
        if self.encoding and self.encoding.classes:
            return self.encoding.classes[int(label)]
        return int(label) if float(label).is_integer() else label

    def feature_names(self) -> list[str]:
        if self.encoding:
            return self.encoding.feature_names()
        return [f"feature {index}" for index in self.feature_ids]

    def facts(self) -> dict[str, Any]:
        """What is known of the model besides its weights, as JSON values."""
        mapping, record = self.mapping, self.training
        if self.encoding:
            weights = record.get("class_weights") or ()
            record = record | {"table": self.encoding.facts()}
            record["class_weights"] = [(self.label_name(label), v) for label, v in weights]
        return record | {
            "solver": self.solver,
            "bias": self.bias,
            "labels": list(map(self.label_name, self.labels.tolist())),
            "n_features": len(self.feature_ids),
            "mapping": mapping and mapping.name,
            "sigma": mapping and mapping.sigma,
            "one_vs_one": self.one_vs_one,
        }

    def of_cell(self, cell: int) -> Model:
        assert self.cells
        start, stop = self.cells.starts[cell : cell + 2].tolist()
        mapping = self.mapping and self.mapping.restricted(start, stop)
        weights, offsets = self.weights[start:stop], self.cells.intercepts[cell]
        return self._replace(weights=weights, offsets=offsets, mapping=mapping, cells=None)

    def scores(self, X: Stored, unseen: Array | None = None) -> Array:
        """Decision values, (n_samples, targets), for rows whose columns are `feature_ids`.

        If the model `heeds_unseen`, `unseen` is each row's squared length in all other features.
        """
        if self.cells:
            scores = np.empty((X.shape[0], self.n_targets))

            def fill(group: tuple[int, Array]) -> None:
                scores[group[1]] = self.of_cell(group[0]).scores(X.take(group[1]))

            parallel.each(fill, groups(self.cells.partition.nearest(X)))
            return scores
        if not len(self.weights):  # as in a cell with one class
            return np.zeros((X.shape[0], 1)) + self.intercepts
        if self.mapping is None:
            return X.dot(self.weights) + self.intercepts
        scaled = self.scaling.apply(X) if self.scaling else X
        scores = self.mapping.dot(scaled, self.weights)
        if unseen is not None:  # every training row is 0 there, so the kernel has this factor
            scores *= np.exp(-unseen / self.mapping.sigma / self.mapping.sigma / 2)[:, None]
        return scores + self.intercepts

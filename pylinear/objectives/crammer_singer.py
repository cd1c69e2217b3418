"""The Crammer-Singer loss: one target, whose columns of scores are the classes."""

from typing import Self

import numpy as np

from pylinear._loops.crammer_singer import Joint
from pylinear.arrays import Array, DType
from pylinear.matrix import Matrix
from pylinear.objectives.losses import Derivatives, Losses, Sums
from pylinear.objectives.shards import Examples


class CrammerSinger(Losses):
    """c·max over classes m of [m ≠ y] + scoreₘ − score_y, smoothed as the hinge is.

    A row's Hessian is diag(h) − hhᵀ/Σh, where its curvature h is constant on the classes whose
    duals are off their bounds, and 0 on the rest.
    """

    smoothed = True

    def __init__(self, labels: Array, class_costs: Array) -> None:
        self.labels, self.class_costs = labels, class_costs
        self.width, self.typical_cost = len(labels), float(class_costs.mean())
        self.stiffness = np.ones(1)

    def take(self, targets: Array) -> Self:
        return self

    def classes_and_costs(self, examples: Examples) -> tuple[Array, Array]:
        order = np.argsort(self.labels)
        classes = order[np.searchsorted(self.labels[order][:-1], examples.y)]
        return classes.astype(np.int32), self.class_costs[classes] * examples.row_weights

    def compiled(self, classes: Array, costs: Array) -> Joint:
        return Joint(classes, costs, np.empty((3, self.width)), np.empty(self.width, np.int32))

    def evaluate(self, examples: Examples, scores: Array, centres: Array | None) -> Derivatives:
        duals, curvature = np.zeros(scores.shape, order="F"), np.zeros(scores.shape, order="F")
        rows = self.classes_and_costs(examples)

        def loop(sums: Array, start: int, stop: int) -> None:
            joint = self.compiled(*rows)
            joint.evaluate(scores, centres, self.stiffness[0], duals, curvature, sums, start, stop)

        return Derivatives(duals, curvature, self.sum_over_rows(loop, scores, len(Sums._fields)))

    def along(
        self, examples: Examples, scores: Array, centres: Array | None, changes: Array, steps: Array
    ) -> Array:
        rows = self.classes_and_costs(examples)

        def loop(sums: Array, start: int, stop: int) -> None:
            joint = self.compiled(*rows)
            joint.along(scores, centres, self.stiffness[0], changes, steps[0], sums, start, stop)

        return self.sum_over_rows(loop, scores, 2)

    def hessian_dot(self, X: Matrix, curvature: Array, V: Array, dtype: DType) -> Array:
        weighted = curvature * X.dot(V)
        return X.transposed_dot(weighted - _shares(curvature) * weighted.sum(axis=1, keepdims=True))

    def hessian(self, X: Matrix, curvature: Array) -> Array:
        """Each pair of classes adds ±Xᵀ diag(hₐ·h_b/Σh) X to four blocks."""
        k, d = self.width, X.shape[1]
        blocks = np.zeros((k, d, k, d))
        shares = _shares(curvature)
        for a in range(1, k):
            pairs = X.grams(shares[:, :a] * curvature[:, a, None], np.float64)
            earlier = np.arange(a)
            blocks[a, :, :a] = -pairs.transpose(1, 0, 2)
            blocks[:a, :, a] = -pairs
            blocks[earlier, :, earlier] += pairs
            blocks[a, :, a] += pairs.sum(axis=0)
        return blocks.reshape(k * d, k * d)


def _shares(curvature: Array) -> Array:
    totals = curvature.sum(axis=1, keepdims=True)
    return np.asarray(curvature / np.where(totals > 0, totals, 1))

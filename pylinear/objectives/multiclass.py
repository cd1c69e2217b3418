"""Losses that couple the classes: one target, whose columns of scores are the classes.

A row of class y and cost c has the duals c·(e_y − p), where p is a probability for each class. Its
Hessian in the scores is diag(h) − hhᵀ/Σh, and h is what is kept as its curvature.
"""

from typing import Self

import numpy as np

from pylinear._loops.crammer_singer import Joint
from pylinear._loops.softmax import SoftmaxTerms
from pylinear.arrays import Array, DType
from pylinear.backends import Partitioned
from pylinear.matrix import Matrix
from pylinear.objectives.losses import (
    TINY,
    Evaluation,
    Losses,
    Pieces,
    Sums,
    entropy,
    entropy_of_rest,
    entropy_psi,
    no_psi,
)
from pylinear.objectives.shards import Examples


class Coupled(Losses):
    def __init__(self, labels: Array, class_costs: Array) -> None:
        self.labels, self.class_costs = labels, class_costs
        self.width, self.typical_cost = len(labels), float(class_costs.mean())
        self.al_penalty, self.greatest_cost = np.ones(1), class_costs.max()

    def take(self, targets: Array) -> Self:
        return self

    def classes_and_costs(self, examples: Examples) -> tuple[Array, Array]:
        order = np.argsort(self.labels)
        classes = order[np.searchsorted(self.labels[order][:-1], examples.y)]
        return classes.astype(np.int32), self.class_costs[classes] * examples.row_weights

    def row_costs(self, examples: Examples) -> Array:
        return self.classes_and_costs(examples)[1][:, None]

    def hessian_dot(self, X: Matrix, curvature: Array, V: Array, dtype: DType) -> Array:
        changes = X.dot(V)
        totals = np.maximum(curvature.sum(axis=1), TINY)
        changes -= (np.einsum("ij,ij->i", curvature, changes) / totals)[:, None]
        changes *= curvature
        return X.transposed_dot(changes)

    def own_curvature(self, curvature: Array) -> Array:
        return np.asarray(curvature * (1 - _normalised(curvature)))

    def hessian(self, X: Matrix, curvature: Array) -> Array:
        """Each pair of classes adds ±Xᵀ diag(hₐ·h_b/Σh) X to four blocks."""
        k, d = self.width, X.shape[1]
        blocks, fractions = np.zeros((k, d, k, d)), _normalised(curvature)
        for a in range(1, k):
            pairs = X.grams(fractions[:, :a] * curvature[:, a, None], np.float64)
            earlier = np.arange(a)
            blocks[a, :, :a] = -pairs.transpose(1, 0, 2)
            blocks[:a, :, a] = -pairs
            blocks[earlier, :, earlier] += pairs
            blocks[a, :, a] += pairs.sum(axis=0)
        return blocks.transpose(1, 0, 3, 2).reshape(k * d, k * d)

    def balanced(
        self, examples: Partitioned[Examples], duals: Partitioned[Array], total: float
    ) -> Partitioned[Array]:
        """The rows of each class are shrunk by one factor.

        The classes' sums of duals are the rates of a Markov chain, and the factors that cancel them
        are its stationary distribution, found here by state reduction (Grassmann et al., 1985).
        """
        rates = -duals.sum(_sums_by_class, examples, self)
        present = np.flatnonzero(rates.any(axis=0) | rates.any(axis=1))
        rates = rates[np.ix_(present, present)]
        for last in range(len(present) - 1, 0, -1):
            rates[:last, last] /= max(rates[last, :last].sum(), TINY)
            rates[:last, :last] += np.outer(rates[:last, last], rates[last, :last])
        shares, scales = np.ones(len(present)), np.zeros(self.width)
        for state in range(1, len(present)):
            shares[state] = shares[:state] @ rates[:state, state]
        scales[present] = shares / shares.max(initial=TINY)
        return duals.derive(_scaled_by_class, examples, self, scales)

    def _differences(self, examples: Examples) -> tuple[Array, Array, Array]:
        """Costs, [m ≠ y], and the slopes of the pieces scoreₘ − score_y."""
        (classes, costs), identity = self.classes_and_costs(examples), np.eye(self.width)
        return costs[:, None], 1 - identity[classes], identity[classes, None] - identity


class CrammerSinger(Coupled):
    """c·max over classes m of [m ≠ y] + scoreₘ − score_y.

    In the augmented Lagrangian, h is constant on the classes whose duals are off their bounds.
    """

    has_kinks = True

    def compiled(self, classes: Array, costs: Array) -> Joint:
        return Joint(classes, costs, np.empty((3, self.width)), np.empty(self.width, np.int32))

    def evaluate(self, examples: Examples, scores: Array, multipliers: Array | None) -> Evaluation:
        duals, curvature = np.zeros(scores.shape, order="F"), np.zeros(scores.shape, order="F")
        rows, point = self.classes_and_costs(examples), (scores, multipliers, self.al_penalty[0])

        def loop(sums: Array, start: int, stop: int) -> None:
            self.compiled(*rows).evaluate(*point, duals, curvature, sums, start, stop)

        return Evaluation(duals, curvature, self.sum_over_rows(loop, scores, len(Sums._fields)))

    def along(
        self,
        examples: Examples,
        scores: Array,
        multipliers: Array | None,
        changes: Array,
        steps: Array,
    ) -> Array:
        rows, point = self.classes_and_costs(examples), (scores, multipliers, self.al_penalty[0])

        def loop(sums: Array, start: int, stop: int) -> None:
            self.compiled(*rows).along(*point, changes, steps[0], sums, start, stop)

        return self.sum_over_rows(loop, scores, 2)

    def gain(self, examples: Examples, duals: Array) -> Array:
        classes, _ = self.classes_and_costs(examples)
        return np.array([duals[np.arange(len(duals)), classes].sum()])

    def pieces(self, examples: Examples) -> Pieces:
        return Pieces(*self._differences(examples), no_psi)


class Softmax(Coupled):
    """c·log Σₘ exp(scoreₘ − score_y): multinomial logistic regression, where h = c·p."""

    is_piecewise = False

    @property
    def units(self) -> Array:
        return np.array([max(self.typical_cost, TINY)])

    def evaluate(self, examples: Examples, scores: Array, multipliers: Array | None) -> Evaluation:
        duals, curvature = np.empty(scores.shape, order="F"), np.empty(scores.shape, order="F")
        rows = self.classes_and_costs(examples)

        def loop(sums: Array, start: int, stop: int) -> None:
            SoftmaxTerms(*rows).evaluate(scores.T, duals.T, curvature.T, sums, start, stop)

        return Evaluation(duals, curvature, self.sum_over_rows(loop, scores, len(Sums._fields)))

    def along(
        self,
        examples: Examples,
        scores: Array,
        multipliers: Array | None,
        changes: Array,
        steps: Array,
    ) -> Array:
        rows = self.classes_and_costs(examples)

        def loop(sums: Array, start: int, stop: int) -> None:
            SoftmaxTerms(*rows).along(scores.T, changes.T, steps, sums, start, stop)

        return self.sum_over_rows(loop, scores, 2)

    def gain(self, examples: Examples, duals: Array) -> Array:
        classes, costs = self.classes_and_costs(examples)
        chances, own = duals / -np.maximum(costs, TINY)[:, None], (np.arange(len(duals)), classes)
        of_others, chances[own] = -chances[own], 0
        return np.array([costs @ (entropy(chances).sum(axis=1) + entropy_of_rest(of_others))])

    def balanced(
        self, examples: Partitioned[Examples], duals: Partitioned[Array], total: float
    ) -> Partitioned[Array]:
        """A class without weight has no dual above 0, so all of its duals must become 0."""
        is_absent = examples.sum(_costs_by_class, self) == 0
        if is_absent.any():
            duals = duals.derive(_without_classes, examples, self, is_absent)
        return super().balanced(examples, duals, total)

    def pieces(self, examples: Examples) -> Pieces:
        costs, margins, slopes = self._differences(examples)
        return Pieces(costs, 0 * margins, slopes, entropy_psi)


def _normalised(curvature: Array) -> Array:
    totals = curvature.sum(axis=1, keepdims=True).clip(min=TINY)
    return np.asarray(curvature / totals)


def _sums_by_class(duals: Array, examples: Examples, losses: Coupled) -> Array:
    classes, _ = losses.classes_and_costs(examples)
    return np.column_stack([np.bincount(classes, column, losses.width) for column in duals.T])


def _costs_by_class(examples: Examples, losses: Coupled) -> Array:
    return np.bincount(*losses.classes_and_costs(examples), losses.width)


def _without_classes(duals: Array, examples: Examples, losses: Coupled, absent: Array) -> Array:
    """The probabilities of the absent classes go to each row's own."""
    kept, classes = duals * ~absent, losses.classes_and_costs(examples)[0]
    kept[np.arange(len(kept)), classes] += duals[:, absent].sum(axis=1)
    return np.asarray(kept)


def _scaled_by_class(duals: Array, examples: Examples, losses: Coupled, scales: Array) -> Array:
    return np.asarray(duals * scales[losses.classes_and_costs(examples)[0], None])

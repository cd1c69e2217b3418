"""A target for each class against all others; two classes, or none, need only one target."""

from collections.abc import Sequence

import numpy as np

from pylinear.arrays import Array
from pylinear.objectives.losses import Losses, separable
from pylinear.problems import Task
from pylinear.reductions import CERTAIN
from pylinear.settings import Settings
lazy from pylinear.objectives.multiclass import CrammerSinger, Softmax


def losses(variants: Sequence[Settings], labels: Array, class_weights: Array) -> Losses:
    """Regression takes many variants at once, as one target each; other tasks take one."""
    problem, C = variants[0].problem, variants[0].C
    if problem.task is Task.ONE_CLASS:
        targets = [(0.0, 1.0, 1.0, 0.0)]
    elif problem.task is Task.REGRESSION:
        targets = [(0, variant.C, variant.C, variant.p) for variant in variants]
    elif problem.couples(len(labels)):
        return (Softmax if problem.softmax else CrammerSinger)(labels, C * class_weights)
    else:
        rest = C * weight_of_rest(class_weights)
        count = problem.n_targets(len(labels))
        targets = [(labels[c], C * class_weights[c], rest, 0) for c in range(count)]
    return separable(problem, np.array(targets, np.float64))


def weight_of_rest(class_weights: Array) -> float:
    """As in LIBLINEAR, the rest of many classes have plain C whatever their own weights."""
    return float(class_weights[1]) if len(class_weights) == 2 else 1.0


def among_all(present: Array, n_targets: int) -> tuple[Array, Array]:
    """For a model of only the `present` classes: its targets' places among those of all classes,
    and intercepts by which an absent class loses, and a lone one wins."""
    targets, intercepts = present[present < n_targets], np.full(n_targets, -CERTAIN)
    is_lone = len(present) == 1
    intercepts[targets] = CERTAIN * is_lone
    return targets[:0] if is_lone else targets, intercepts

"""Derivatives against finite differences, and losses at extreme scores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import make_data

from pylinear.backends import Local
from pylinear.matrix import Dense
from pylinear.objectives.losses import separable
from pylinear.objectives.multiclass import CrammerSinger, Softmax
from pylinear.objectives.objective import Line, Objective
from pylinear.objectives.penalties import Penalty
from pylinear.objectives.shards import Examples, Shards
from pylinear.problems import SOLVERS
from pylinear.solvers.newton.hessians import Hessians

STEP = 1e-6


def smooth_value(point):
    return point.objective.penalty.value(point.weights) + point.sums.smooth_loss


@pytest.mark.parametrize("solver", [0, 2, 3, 4, 7, 11, 13])
def test_derivatives_match_finite_differences(solver):
    random = np.random.default_rng(solver)
    X, y = make_data(solver, n=300, n_classes=3)
    if solver in (4, 7):
        losses = (CrammerSinger if solver == 4 else Softmax)(
            np.array([2, 3, 1]), np.array([1.0, 2.0, 0.5])
        )
    else:
        band = 0.3 * (solver > 10)
        losses = separable(SOLVERS[solver], np.array([[1, 2, 0.5, band], [3, 1, 1, 0]]))
    examples = Examples(y.copy(), random.integers(0, 3, len(y)).astype(float))
    shards = Shards(Local.of(Dense(X)), Local.of(examples), *X.shape, X.size, 1e9)
    size, targets = X.shape[1] * losses.width, np.arange(len(losses))
    W, V = 0.3 * random.standard_normal((2, size, len(losses)))
    penalty = Penalty(X.shape[1], losses.width, 0, 1, True, 0.7)
    point = Objective(shards, losses, penalty).at(W)
    if losses.has_kinks:
        point = point.with_new_multipliers(targets >= 0, losses.al_penalty / 3)

    line, steps = Line(point, V), np.full(len(losses), STEP)
    ahead, behind = line.at(steps), line.at(-steps)
    slope = (smooth_value(ahead) - smooth_value(behind)) / (2 * STEP)
    product = (ahead.gradient - behind.gradient) / (2 * STEP)
    assert_allclose((point.gradient * V).sum(axis=0), slope, rtol=1e-5)
    assert_allclose(point.hessian_dot(V, targets, np.float64), product, rtol=1e-5, atol=1e-5)
    assert_allclose(line.derivatives(0 * steps), [slope, (product * V).sum(axis=0)], rtol=1e-5)
    built = Hessians(point.objective)
    built.update(point, targets, targets)
    hessians = built.units[:, None, None] * built.matrices
    is_intercept = np.arange(size) >= size - size // X.shape[1]
    explicit = np.einsum("kij,jk->ik", hessians, V) + V * ~is_intercept[:, None]
    assert_allclose(explicit, product, rtol=1e-5, atol=1e-5)


def test_logistic_loss_at_extreme_scores():
    losses = separable(SOLVERS[0], np.array([[1.0, 1, 1, 0]]))
    scores = np.array([[-1e300], [-800], [0], [40], [1e300]])
    duals, curvature, _ = losses.evaluate(Examples(np.ones(5)), scores, None)
    assert_allclose(duals[:, 0], [1, 1, 0.5, np.exp(-40), 0])
    assert_allclose(curvature[:, 0], [0, 0, 0.25, np.exp(-40), 0])
    assert_allclose(losses.evaluate(Examples(np.ones(1)), scores[3:4], None).sums[0], np.exp(-40))

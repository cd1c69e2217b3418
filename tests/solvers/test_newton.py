"""Newton's method and the active-set method along a path of C."""

import numpy as np
import pytest
from forcing import forced
from hypothesis import given
from hypothesis import strategies as st
from reference import make_data
from scipy import sparse
from scipy.special import softmax

import pylinear
from pylinear.python.api import dataset_of
from pylinear.settings import Settings
from pylinear.solvers.plan import Method
from pylinear.workflow.trainer import Trainer


@given(st.sampled_from([2, 11]), st.sampled_from([0.1, 2]), st.booleans(), st.integers(0, 999))
def test_each_solve_of_a_search_is_as_good_as_a_cold_one(solver, p, is_sparse, seed):
    X, y = make_data(solver, n=300, n_classes=3, density=0.3 if is_sparse else 1, seed=seed)
    X *= [1e4, 1, 1, 1e-2, 1]
    X, counts = sparse.csr_array(X) if is_sparse else X, np.arange(len(y)) % 3
    settings = Settings(solver, p=p, bias=1.0, class_weights=((1, 3.0),) * (solver == 2))
    data, weights = dataset_of(X, y, counts, settings), None
    trainer = Trainer(data, settings)
    for C in (1e-9, 1e-3, 2e-3, 1, 1e6):
        warm = trainer.solve([settings._replace(C=C)], weights)
        cold = Trainer(data, settings._replace(eps=1e-12)).solve([settings._replace(C=C)])
        weights = warm.weights
        assert (warm.value <= 1.001 * cold.value).all()
        assert (warm.value - warm.gap <= (1 + 1e-4) * cold.value).all()
        assert (cold.value <= (1 + 1e-4) * warm.value).all()
    assert trainer.solver.plan.stages[0].method is Method.ACTIVE_SET


@pytest.mark.parametrize("free_bias", [False, True])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_small_newton_meets_the_softmax_conditions_of_optimality(l1_ratio, free_bias):
    X, y = make_data(0, n=80, d=5, n_classes=4)
    with forced(Method.SMALL_NEWTON):
        model = pylinear.train(
            X, y, solver=0, softmax=True, l1_ratio=l1_ratio, bias=1, free_bias=free_bias, eps=1e-8
        )
    assert model.info["converged"]
    W = np.vstack([model.weights, model.intercepts])
    rows = np.c_[X, np.ones(len(X))]
    pull = rows.T @ ((y[:, None] == model.labels) - softmax(rows @ W, axis=1))
    if free_bias:
        np.testing.assert_allclose(pull[-1], 0, atol=1e-3)
        W, pull = W[:-1], pull[:-1]
    pull -= (1 - l1_ratio) * W
    np.testing.assert_allclose(pull[W != 0], l1_ratio * np.sign(W[W != 0]), atol=1e-3)
    assert np.abs(pull).max() <= l1_ratio + 1e-3

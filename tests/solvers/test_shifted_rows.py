"""Standardised sparse rows, which stay sparse, against the same rows made dense by hand."""

import numpy as np
import pytest
from forcing import forced
from reference import make_data
from scipy import sparse

import pylinear
from pylinear.solvers.plan import Method


@pytest.mark.parametrize("bias", [{}, {"bias": 2}, {"bias": 1, "free_bias": True}], ids=str)
@pytest.mark.parametrize(
    "problem",
    [{"solver": solver} for solver in (0, 1, 3, 4, 11, 13)] + [{"solver": 0, "softmax": True}],
    ids=str,
)
def test_dual_ascent_reaches_the_dense_optimum(problem, bias):
    if problem["solver"] == 4 and "free_bias" in bias:
        bias = {"bias": 1}
    X, y = make_data(problem["solver"], n=80, d=200, n_classes=3, density=0.1)
    X = np.abs(X[:, X.any(axis=0)])
    settings = problem | bias | {"C": 0.05}
    dense = pylinear.train((X - X.mean(axis=0)) / X.std(axis=0), y, eps=1e-7, **settings)
    with forced(Method.DUAL_ASCENT):
        rough = pylinear.train(sparse.csr_array(X), y, scale="standard", **settings)
        model = pylinear.train(
            sparse.csr_array(X), y, scale="standard", start=rough, eps=1e-7, **settings
        )
    assert rough.info["converged"] and model.info["converged"]
    assert rough.info["objective"] == pytest.approx(dense.info["objective"], rel=1e-3)
    np.testing.assert_allclose(model.weights * X.std(axis=0)[:, None], dense.weights, atol=1e-3)

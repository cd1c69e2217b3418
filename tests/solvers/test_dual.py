"""Dual coordinate ascent and its accelerations, against Newton's method."""

import numpy as np
import pytest
from forcing import forced
from hypothesis import given
from hypothesis import strategies as st
from reference import make_data, objective
from scipy import sparse

import pylinear
from pylinear.solvers.dual import ascent, momentum
from pylinear.solvers.plan import Method


@given(
    st.sampled_from([0, 1, 3, 4, 12, 13]),
    st.sampled_from([1e-4, 1, 30]),
    st.sampled_from([1, 100, "free"]),
    st.booleans(),
    st.integers(0, 999),
)
def test_ascent_alone_finds_a_long_or_free_bias(solver, C, bias, is_warm, seed):
    X, y = make_data(solver, n=50, d=30, n_classes=3, seed=seed)
    X, y = X / 6, y + 20
    settings = {"solver": solver, "C": C, "bias": 1 if bias == "free" else bias}
    settings["free_bias"] = bias == "free" and solver != 4
    with forced(Method.NEWTON):
        best = pylinear.train(X, y, eps=1e-9, **settings)
        start = pylinear.train(X[::2], y[::2], **settings) if is_warm else None
    with forced(Method.DUAL_ASCENT):
        found = pylinear.train(X, y, eps=1e-4, start=start, **settings)
        assert found.info["converged"]
    least, info = best.info["objective"], found.info
    assert info["objective"] - info["duality_gap"] <= least * (1 + 1e-9)
    assert info["objective"] == pytest.approx(least, rel=2e-5)
    stored = np.c_[X, np.full(len(X), settings["bias"])]
    W = np.vstack([found.weights, found.intercepts / settings["bias"]])
    own = objective(solver, stored, y, found.labels, W, C=C)
    assert own - settings["free_bias"] * W[-1] @ W[-1] / 2 == pytest.approx(info["objective"])


@pytest.mark.parametrize(("rise", "least", "most"), [(1, 0.89, 0.9), (-1, 0, 1e-3)])
def test_momentum_fades_if_every_other_extrapolation_loses_ground(rise, least, most):
    W, duals, values = np.zeros((1, 1)), np.ones((1, 1)), iter(np.cumsum([1, rise] * 200))
    pusher = momentum.Momentum(W, duals, lambda: np.inf, False, 1, lambda: next(values), None)
    pushes = []
    for _ in range(300):
        before = duals[0, 0] = duals[0, 0] + 1
        pusher.note_sweep(1)
        pushes.append((duals[0, 0] - before) / (1 + duals[0, 0] - before))
    assert least <= max(pushes[-2:]) <= most


def one_hot_rows(solver, seed):
    random = np.random.default_rng(seed)
    X = np.hstack([np.eye(n)[random.integers(n, size=600)] for n in (2, 3, 3, 4, 5, 8, 300)])
    scores = X @ random.standard_normal((X.shape[1], 3)) + 2 * random.standard_normal((600, 3))
    return sparse.csr_array(X), scores[:, 0] if solver > 10 else scores.argmax(axis=1)


@given(st.sampled_from([0, 1, 3, 4, 12, 13]), st.sampled_from([-1, 1, 10]), st.integers(0, 999))
def test_ascent_with_common_columns_damped_bounds_the_optimum(solver, bias, seed):
    X, y = one_hot_rows(solver, seed)
    settings = {"solver": solver, "bias": bias, "free_bias": bias == 1 and solver in (0, 3, 12)}
    with forced(Method.DUAL_ASCENT):
        found = pylinear.train(X, y, **settings).info
    with forced(Method.NEWTON):
        best = pylinear.train(X, y, eps=1e-4, **settings).info
    assert found["objective"] - found["duality_gap"] <= best["objective"]
    assert best["objective"] - best["duality_gap"] <= found["objective"]
    assert found["duality_gap"] <= 1e-3 * found["objective"]


@pytest.mark.parametrize("solver", [0, 1, 12])
@forced(Method.DUAL_ASCENT)
def test_damping_common_columns_saves_sweeps(solver, monkeypatch):
    damped = pylinear.train(*one_hot_rows(solver, 0), solver=solver, C=5)
    monkeypatch.setattr(ascent, "PROXIMAL_PASSES", np.inf)
    plain = pylinear.train(*one_hot_rows(solver, 0), solver=solver, C=5)
    assert damped.info["iterations"] < 0.7 * plain.info["iterations"]


@pytest.mark.parametrize("solver", [1, 3, 4, 12, 13])
@forced(Method.DUAL_ASCENT)
def test_momentum_saves_sweeps_on_correlated_rows(solver, monkeypatch):
    X, y = make_data(solver, n=40, d=30, n_classes=3)
    pushed = pylinear.train(X + 2, y, solver=solver, eps=1e-3)
    monkeypatch.setattr(momentum, "PATIENCE", 10**9)
    plain = pylinear.train(X + 2, y, solver=solver, eps=1e-3)
    assert pushed.info["iterations"] < 0.6 * plain.info["iterations"]


@given(st.sampled_from([1, 3, 4, 12, 13]), st.sampled_from([0.3, 10]), st.integers(0, 999))
def test_ascent_with_momentum_bounds_the_optimum_that_newton_finds(solver, C, seed):
    X, y = make_data(solver, n=40, d=20, n_classes=3, seed=seed)
    with forced(Method.DUAL_ASCENT):
        found = pylinear.train(X + 2, y, solver=solver, C=C, eps=1e-3).info
    with forced(Method.NEWTON):
        best = pylinear.train(X + 2, y, solver=solver, C=C, eps=1e-8).info["objective"]
    assert found["objective"] - found["duality_gap"] <= best * (1 + 1e-10)
    assert found["objective"] <= best * (1 + 1.1e-5)


@forced(Method.DUAL_ASCENT)
def test_logistic_ascent_does_not_cycle_on_rows_that_contradict_each_other():
    X = np.tile(np.diag(np.geomspace(0.3, 3, 300)), (2, 1))
    y = np.random.default_rng(0).integers(0, 2, len(X))
    assert pylinear.train(X, y, solver=0, C=30).info["iterations"] < 50

"""Proximal Newton's method, against the conditions of optimality."""

import gc
import weakref

import numpy as np
import pytest
from forcing import forced
from hypothesis import given
from hypothesis import strategies as st
from reference import make_data, objective_of, optimum
from scipy import sparse
from scipy.special import expit

import pylinear
from pylinear import parallel
from pylinear.solvers import plan
from pylinear.solvers.l1 import by_products, repair, threads
from pylinear.solvers.l1.by_columns import ByColumns
from pylinear.solvers.l1.metric import Metric
from pylinear.solvers.l1.quadratic import Quadratic
from pylinear.solvers.plan import Method


@pytest.mark.parametrize("solver", [5, 6])
@pytest.mark.parametrize("d", [30, 300])
def test_l1_gives_exact_zeros(solver, d):
    X, y = make_data(solver, n=100, d=d)
    weights = pylinear.train(X, y, solver=solver, C=0.1).weights
    assert 0 < np.count_nonzero(weights) < 0.9 * d
    assert np.abs(weights[weights != 0]).min() > 1e-8


def word_counts(seed):
    random = np.random.default_rng(seed)
    is_used = random.random((60, 900)) < 3 / np.arange(3, 903) ** 0.8
    return is_used * np.ceil(random.pareto(1, is_used.shape)), random.integers(2, size=60)


@forced(Method.L1_BY_COLUMNS)
@given(st.sampled_from([5, 6]), st.sampled_from([1, 30, 1000]), st.integers(0, 999))
def test_wide_l1_meets_the_conditions_of_optimality_at_any_c(solver, C, seed):
    X, y = word_counts(seed)
    w = pylinear.train(sparse.csr_array(X), y, solver=solver, C=C, eps=1e-9).weights[:, 0]
    X = X * np.where(y == y[0], 1, -1)[:, None]
    pull = C * X.T @ (2 * np.maximum(1 - X @ w, 0) if solver == 5 else expit(-X @ w))
    assert np.abs(pull).max() < 1.01
    assert pull @ w == pytest.approx(np.abs(w).sum(), rel=1e-2)


@pytest.mark.parametrize("seed", range(5))
def test_l1_recovers_from_a_start_where_the_loss_is_flat(seed):
    X, y = word_counts(seed)
    wrong = pylinear.train(X, y[::-1], solver=5, C=1000)
    started, plain = (pylinear.train(X, y, solver=6, start=start) for start in (wrong, None))
    assert started.info["objective"] == pytest.approx(plain.info["objective"], rel=2e-3)


def test_large_values_that_nearly_cancel():
    X, y = np.array([[10001, 9999], [10001, 9999], [9999, 10001]]), [1, 1, -1]
    assert pylinear.train(X, y, solver=6, C=10).info["objective"] < 4.33
    free = pylinear.train([[100001], [100001], [99999]], y, solver=5, bias=1, free_bias=True)
    assert free.info["objective"] < 0.908


def one_hot_fields(seed):
    """Every field sums to the same constant column, so the Hessian is singular."""
    random, sizes = np.random.default_rng(seed), np.array([2, 3, 7, 40, 300, 2000] * 2)
    picks = sizes.cumsum() - sizes + (sizes * random.random((3000, len(sizes))) ** 3).astype(int)
    starts = np.arange(0, picks.size + 1, len(sizes))
    X = sparse.csr_array((np.ones(picks.size), picks.ravel(), starts), (3000, sizes.sum()))
    return X, 1 * (X @ random.normal(size=X.shape[1]) + 2 * random.normal(size=3000) > 2)


@forced(Method.L1_BY_COLUMNS)
@pytest.mark.parametrize(
    "options",
    [
        {"solver": 5, "C": 0.1},
        {"solver": 6},
        {"solver": 6, "bias": 1, "free_bias": True},
        {"solver": 0, "l1_ratio": 0.99999},
        {"solver": 11, "l1_ratio": 0.99999},
    ],
    ids=str,
)
def test_repaired_duals_prove_the_gap_with_a_true_bound(options, monkeypatch):
    X, y = one_hot_fields(0)
    monkeypatch.setattr(repair, "repaired_bound", lambda *_: -np.inf)
    least = pylinear.train(X, y, eps=1e-5, **options).info["objective"]
    monkeypatch.undo()
    bounds, original = [], repair.repaired_bound
    monkeypatch.setattr(
        repair, "repaired_bound", lambda *given: bounds.append(original(*given)) or bounds[-1]
    )
    info = pylinear.train(X, y, **options).info
    assert info["converged"] and not info["gap_is_estimated"]
    assert least * (1 - 1e-3) <= max(bounds) <= least


@pytest.fixture
def rounds(monkeypatch):
    """Lets small data use any number of threads, and lists whether each round was kept."""
    kept, original = [], threads.ThreadSweeper._round

    def noted(*given):
        kept.append((results := original(*given)) is not None)
        return results

    monkeypatch.setattr(parallel, "_granted_cores", lambda: 8)
    monkeypatch.setattr(threads, "LEAST_ENTRIES", 0)
    monkeypatch.setattr(threads, "ENTRIES_PER_ROW", 1)
    monkeypatch.setattr(threads.ThreadSweeper, "_round", noted)
    return kept


@forced(Method.L1_BY_COLUMNS)
@pytest.mark.parametrize("n_threads", [2, 5])
@pytest.mark.parametrize(
    "options",
    [{"solver": 5}, {"solver": 6, "bias": 1, "free_bias": True}, {"solver": 11, "l1_ratio": 0.9}],
    ids=str,
)
def test_threads_reach_the_optimum_with_the_same_bytes_each_time(options, n_threads, rounds):
    X, y = one_hot_fields(1)
    least = pylinear.train(X, y, eps=1e-6, threads=1, **options).info["objective"]
    assert not rounds
    model, again = (pylinear.train(X, y, threads=n_threads, **options) for _ in range(2))
    assert any(rounds) and model.info["converged"]
    assert model.info["objective"] - model.info["duality_gap"] <= least
    assert model.info["objective"] <= 1.001 * least
    assert model.weights.tobytes() == again.weights.tobytes()


@forced(Method.L1_BY_COLUMNS)
def test_a_round_on_correlated_columns_is_undone(rounds):
    X, y = make_data(6, n=200, d=60)
    X += 3 * X[:, :1] + 3 * X[:, 1:2] * np.linspace(-1, 1, 60)
    model = pylinear.train(X, y, solver=6, threads=8)
    assert not all(rounds) and model.info["converged"]
    assert objective_of(model, 6, X, y) <= 1.001 * optimum(6, X, y)


@given(st.sampled_from([1, 3]), st.sampled_from([0.1, 1, 30]), st.integers(0, 999))
def test_a_proximal_step_is_optimal_in_its_metric(width, length, seed):
    random = np.random.default_rng(seed)
    parts = random.uniform(0.1, 2, (8 * width, 1)), random.random((8, width)), np.full(width, 50.0)
    w, gradient = random.standard_normal((2, 8 * width, 1)) * [[[0.3]], [[2]]]
    step = Metric(*parts).proximal_step(w, gradient, np.ones(w.shape), length)
    means = np.vstack([np.diag(row) for row in parts[1]])
    M = np.diag(parts[0][:, 0]) + 50 * means @ means.T
    assert Metric(*parts).square(step) == pytest.approx((step.T @ M @ step).item())
    pull, signs = gradient + M @ step / length, np.sign(w + step)
    error = np.where(signs, abs(pull + signs), np.maximum(abs(pull) - 1, 0))
    assert error.max() <= 0.1 * np.linalg.norm(step) / length + 1e-12


@pytest.mark.parametrize(
    "options",
    [
        {"solver": 5, "C": 0.1},
        {"solver": 6},
        {"solver": 6, "bias": 1, "free_bias": True},
        {"solver": 11, "l1_ratio": 0.99999},
    ],
    ids=str,
)
def test_products_prove_the_gap_with_a_true_bound(options, monkeypatch):
    X, y = one_hot_fields(1)
    X = X[:, np.flatnonzero(X.sum(axis=0) >= 10)]
    with forced(Method.L1_BY_HESSIAN):
        least = pylinear.train(X, y, eps=1e-7, **options).info["objective"]
    bounds, original = [], by_products._projected_bound
    monkeypatch.setattr(
        by_products, "_projected_bound", lambda *a: bounds.append(original(*a)) or bounds[-1]
    )
    with forced(Method.L1_BY_PRODUCTS):
        info = pylinear.train(X, y, **options).info
    assert info["converged"] and info["objective"] <= 1.001 * least
    assert least * (1 - 1e-3) <= max(bounds) <= least


@pytest.mark.parametrize("is_correlated", [False, True])
def test_products_hand_correlated_columns_over_to_sweeps(is_correlated, monkeypatch):
    X, y = make_data(6, n=6000, d=400, density=0.05)
    X = np.abs(X + is_correlated * sum(np.roll(X, shift, axis=1) for shift in range(1, 12)))
    swept, original = [], ByColumns.__call__
    monkeypatch.setattr(ByColumns, "__call__", lambda *given: swept.append(1) or original(*given))
    monkeypatch.setattr(plan, "L1_FACTORS", np.inf)  # which rules the Hessian out
    monkeypatch.setattr(plan, "L1_SWEEPS", 10**4)
    info = pylinear.train(sparse.csr_array(X), y, solver=6).info
    assert info["converged"] and bool(swept) == is_correlated


@forced(Method.L1_BY_COLUMNS)
def test_no_step_leaves_its_arrays_to_the_garbage_collector(monkeypatch):
    made, original = [], Quadratic.__init__

    def noted(self, *given, **fields):
        made.append(weakref.ref(self))
        original(self, *given, **fields)

    monkeypatch.setattr(Quadratic, "__init__", noted)
    gc.disable()
    try:
        pylinear.train(*one_hot_fields(0), solver=6)
        assert made and not any(reference() for reference in made)
    finally:
        gc.enable()

"""Dual ascent on several targets at once, and on several threads, against Newton's method."""

from itertools import count

import numpy as np
import pytest
from forcing import forced
from hypothesis import given
from hypothesis import strategies as st
from reference import make_data, objective_of
from scipy import sparse

import pylinear
from pylinear import parallel
from pylinear.solvers.dual import momentum, threads
from pylinear.solvers.plan import Method

needs_two_cores = pytest.mark.skipif(parallel.usable_cores() < 2, reason="needs a second thread")


def ascended(X, y, **settings):
    """The model, once its objective and its bound are seen to enclose the optimum."""
    with forced(Method.DUAL_ASCENT):
        model = pylinear.train(X, y, **settings)
    with forced(Method.NEWTON):
        best = pylinear.train(X, y, eps=1e-5, **settings).info
    found = model.info
    assert found["converged"]
    assert found["objective"] - found["duality_gap"] <= best["objective"] * (1 + 1e-12)
    assert best["objective"] - best["duality_gap"] <= found["objective"] * (1 + 1e-12)
    assert found["objective"] <= 1.001 * best["objective"]
    return model


@given(
    st.sampled_from([1, 3]),
    st.sampled_from([3, 5, 9, 21]),
    st.sampled_from([0.05, 1]),
    st.sampled_from([None, 1, "free"]),
    st.sampled_from([None, 0, 7]),
    st.integers(0, 999),
)
def test_classes_that_share_each_step_reach_their_own_optima(
    solver, n_classes, density, bias, weight, seed
):
    X, y = make_data(solver, n=120, d=60, n_classes=n_classes, density=density, seed=seed)
    model = ascended(
        X / np.sqrt(60 * density),
        y,
        solver=solver,
        bias=bias and 1,
        free_bias=bias == "free",
        class_weight=None if weight is None else {y[0]: weight},
        sample_weight=np.arange(120) % 4 / 2 + (weight is None),
        threads=1,
    )
    assert model.info["plan"]["batch_size"] > 1


@forced(Method.DUAL_ASCENT)
def test_an_easy_class_stops_while_a_hard_one_goes_on():
    X, y = make_data(1, n=300, d=40, n_classes=3)
    X = np.c_[X / 6 * (y != 1)[:, None], y == 1]
    model = pylinear.train(X, y, solver=1, C=10, threads=1)
    for column, label in enumerate(model.labels):
        order = np.argsort(y != label, kind="stable")
        alone = pylinear.train(X[order], y[order] == label, solver=1, C=10, eps=1e-6)
        np.testing.assert_allclose(model.weights[:, column], alone.weights[:, 0], atol=0.1)


def words(solver, seed):
    """Some columns are in most rows, and most are rare."""
    random = np.random.default_rng(seed)
    X = random.random((1500, 400)) < 2 / np.arange(2, 402)
    X = sparse.csr_array(X / np.sqrt(X.sum(axis=1, keepdims=True)))
    scores = X @ random.standard_normal((400, 3)) + 0.3 * random.standard_normal((1500, 3))
    return X, scores[:, 0] if solver > 10 else scores[:, : 2 + (solver == 4)].argmax(axis=1)


@pytest.fixture
def rounds(monkeypatch):
    """Lets small data use threads, and lists what each merge of their changes lost."""
    lost, merge = [], threads.ThreadSweeper._merge
    monkeypatch.setattr(threads, "LEAST_ENTRIES", 0)
    monkeypatch.setattr(
        threads.ThreadSweeper, "_merge", lambda *given: lost.append(merge(*given)) or lost[-1]
    )
    return lost


@needs_two_cores
@pytest.mark.parametrize("bias", [{}, {"bias": 1}, {"bias": 1, "free_bias": True}], ids=str)
@pytest.mark.parametrize("solver", [0, 1, 3, 12])
def test_threads_reach_the_optimum_with_the_same_bytes_each_time(solver, bias, rounds):
    X, y = words(solver, solver)
    model = ascended(X, y, solver=solver, threads=2, **bias)
    assert rounds
    own = objective_of(model, solver, X, y, free_bias="free_bias" in bias)
    assert own == pytest.approx(model.info["objective"])
    with forced(Method.DUAL_ASCENT):
        again = pylinear.train(X, y, solver=solver, threads=2, **bias)
    assert again.weights.tobytes() == model.weights.tobytes()


@needs_two_cores
@pytest.mark.parametrize("options", [{"solver": 4}, {"solver": 0, "softmax": True}], ids=str)
def test_threads_share_a_loss_that_couples_the_classes(options, rounds):
    ascended(*words(4, 0), threads=2, **options)
    assert rounds


@needs_two_cores
def test_threads_that_undo_each_other_give_way_to_one(rounds, monkeypatch):
    monkeypatch.setattr(threads, "SHARED_REACH", np.inf)
    monkeypatch.setattr(threads, "MAX_INTERFERENCE", 0)
    ascended(*words(1, 0), solver=1, threads=2)
    assert 0 < len(rounds) <= threads.ROUNDS


@needs_two_cores
@pytest.mark.parametrize("n_sweeps", [30, 31, 45])
def test_momentum_survives_the_threads_giving_way(n_sweeps, rounds, monkeypatch):
    """Their shared columns lose their damping then, and the weights must stay the duals' image."""
    monkeypatch.setattr(momentum, "PATIENCE", 0)
    monkeypatch.setattr(momentum, "SWEPT_PER_VALUE", 0)
    monkeypatch.setattr(threads.ThreadSweeper, "_pays", lambda _: next(left) > 0)
    left = count(n_sweeps, -1)
    ascended(*words(3, 0), solver=3, C=30, threads=2)
    assert next(left) < 0


@pytest.mark.parametrize("solver", [1, 3, 4])
def test_half_of_the_threads_go_on_where_all_interfere(solver, monkeypatch):
    counts, merge = set(), threads.ThreadSweeper._merge
    monkeypatch.setattr(parallel, "_granted_cores", lambda: 6)
    monkeypatch.setattr(threads, "LEAST_ENTRIES", 0)
    monkeypatch.setattr(threads, "MAX_INTERFERENCE", -1)
    monkeypatch.setattr(
        threads.ThreadSweeper, "_merge", lambda s: counts.add(len(s.copies)) or merge(s)
    )
    ascended(*words(solver, 0), solver=solver, threads=6)
    assert counts == {6, 3, 2}

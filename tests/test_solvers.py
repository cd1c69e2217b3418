"""Every solver against optima found by other means."""

import warnings
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from liblinear import liblinearutil
from numpy.testing import assert_allclose
from reference import ALL_SOLVERS, make_data, objective, objective_of, optimum
from scipy import sparse
from scipy.special import expit
from sklearn.svm import SVC, OneClassSVM

import pylinear
from pylinear.python.api import dataset_of
from pylinear.settings import Settings
from pylinear.solvers import choice, dual_ascent, momentum, newton
from pylinear.workflow.trainer import Trainer

SHAPES = {
    "narrow": {"n": 50, "d": 4},
    "three classes": {"n": 30, "d": 4, "n_classes": 3},
    "wide": {"n": 30, "d": 700},
    "sparse": {"n": 40, "d": 6000, "density": 0.01, "n_classes": 3},
}


def excess(model, solver, X, y, best, **settings):
    return (objective_of(model, solver, X, y, **settings) - best) / abs(best)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("solver", ALL_SOLVERS)
def test_reaches_an_independent_optimum(solver, shape):
    X, y = make_data(solver, **SHAPES[shape])
    best = optimum(solver, X[:, X.any(axis=0)], y, C=2.0)
    X = sparse.csr_array(X) if shape == "sparse" else X
    rough = pylinear.train(X, y, solver=solver, C=2.0)
    assert -1e-6 < excess(rough, solver, X, y, best, C=2.0) < 1e-3
    assert rough.info["objective"] == pytest.approx(objective_of(rough, solver, X, y, C=2.0))
    assert rough.info["objective"] - rough.info["duality_gap"] <= best + 1e-6 * abs(best)
    tight = pylinear.train(X, y, solver=solver, C=2.0, eps=1e-8)
    assert abs(excess(tight, solver, X, y, best, C=2.0)) < 1e-6


@pytest.mark.parametrize("passes", [0, 2, 3000], ids=["newton", "handed over", "ascent"])
@pytest.mark.parametrize("solver", [0, 1, 3, 4, 12, 13])
def test_each_method_reaches_the_optimum(solver, passes, monkeypatch):
    monkeypatch.setattr(choice, "ascent_passes", lambda *_: passes)
    X, y = make_data(solver, n=40, n_classes=3)
    X[:2] = 0
    model = pylinear.train(X, y, solver=solver, eps=1e-7)
    assert abs(excess(model, solver, X, y, optimum(solver, X, y))) < 1e-5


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
    with patch.object(choice, "ascent_passes", lambda *_: 0):
        best = pylinear.train(X, y, eps=1e-9, **settings)
        start = pylinear.train(X[::2], y[::2], **settings) if is_warm else None
    with patch.object(choice, "ascent_passes", lambda *_: 1e5), patch.object(newton, "minimize"):
        ascent = pylinear.train(X, y, eps=1e-4, start=start, **settings)
        assert not newton.minimize.called
    least, info = best.info["objective"], ascent.info
    assert info["objective"] - info["duality_gap"] <= least * (1 + 1e-9)
    assert info["objective"] == pytest.approx(least, rel=2e-5)
    stored = np.c_[X, np.full(len(X), settings["bias"])]
    W = np.vstack([ascent.weights, ascent.intercepts / settings["bias"]])
    own = objective(solver, stored, y, ascent.labels, W, C=C)
    assert own - settings["free_bias"] * W[-1] @ W[-1] / 2 == pytest.approx(info["objective"])


@pytest.mark.parametrize(("rise", "least", "most"), [(1, 0.89, 0.9), (-1, 0, 1e-3)])
def test_pushes_fade_if_every_other_one_loses_ground(rise, least, most):
    W, duals, values = np.zeros((1, 1)), np.ones((1, 1)), iter(np.cumsum([1, rise] * 200))
    pusher = momentum.Momentum(W, duals, np.array([np.inf]), 1, lambda: next(values), None)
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
def test_ascent_with_common_columns_tied_bounds_the_optimum(solver, bias, seed):
    X, y = one_hot_rows(solver, seed)
    settings = {"solver": solver, "bias": bias, "free_bias": bias == 1 and solver in (0, 3, 12)}
    with patch.object(choice, "ascent_passes", lambda *_: 1e6):
        ascent = pylinear.train(X, y, **settings).info
    with patch.object(choice, "ascent_passes", lambda *_: 0):
        best = pylinear.train(X, y, eps=1e-4, **settings).info
    assert ascent["objective"] - ascent["duality_gap"] <= best["objective"]
    assert best["objective"] - best["duality_gap"] <= ascent["objective"]
    assert ascent["duality_gap"] <= 1e-3 * ascent["objective"]


@pytest.mark.parametrize("solver", [0, 1, 12])
def test_tying_common_columns_saves_sweeps(solver, monkeypatch):
    monkeypatch.setattr(choice, "ascent_passes", lambda *_: 1e6)
    tied = pylinear.train(*one_hot_rows(solver, 0), solver=solver, C=5)
    monkeypatch.setattr(dual_ascent, "TIE_PASSES", np.inf)
    plain = pylinear.train(*one_hot_rows(solver, 0), solver=solver, C=5)
    assert tied.info["iterations"] < 0.7 * plain.info["iterations"]


@pytest.mark.parametrize("solver", [1, 3, 4, 12, 13])
def test_momentum_saves_sweeps_on_correlated_rows(solver, monkeypatch):
    monkeypatch.setattr(choice, "ascent_passes", lambda *_: 1e6)
    X, y = make_data(solver, n=40, d=30, n_classes=3)
    pushed = pylinear.train(X + 2, y, solver=solver, eps=1e-3)
    monkeypatch.setattr(momentum, "PATIENCE", 10**9)
    plain = pylinear.train(X + 2, y, solver=solver, eps=1e-3)
    assert pushed.info["iterations"] < 0.6 * plain.info["iterations"]


@given(st.sampled_from([1, 3, 4, 12, 13]), st.sampled_from([0.3, 10]), st.integers(0, 999))
def test_ascent_with_momentum_bounds_the_optimum_that_newton_finds(solver, C, seed):
    X, y = make_data(solver, n=40, d=20, n_classes=3, seed=seed)
    with patch.object(choice, "ascent_passes", lambda *_: 1e6):
        ascent = pylinear.train(X + 2, y, solver=solver, C=C, eps=1e-3).info
    with patch.object(choice, "ascent_passes", lambda *_: 0):
        best = pylinear.train(X + 2, y, solver=solver, C=C, eps=1e-8).info["objective"]
    assert ascent["objective"] - ascent["duality_gap"] <= best * (1 + 1e-10)
    assert ascent["objective"] <= best * (1 + 1.1e-5)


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
    assert trainer.solver._pieces


@pytest.mark.parametrize("size", [(3000, 400), (40_000, 6)], ids=["sampled Hessians", "thinned"])
@pytest.mark.parametrize("solver", [0, 2, 5, 6, 11])
def test_no_worse_than_liblinear_run_tightly(solver, size):
    X, y = make_data(solver, *size, n_classes=3)
    X += 1
    theirs = liblinearutil.train(y, sparse.csr_matrix(X), f"-q -s {solver} -B 1 -c 0.1 -e 1e-3")
    W, b = zip(*(theirs.get_decfun(k) for k in range(1 if solver == 11 else 3)), strict=True)
    best = objective(solver, X, y, theirs.get_labels(), np.array(W).T, np.array(b), C=0.1)
    ours = pylinear.train(X, y, solver=solver, bias=1, C=0.1)
    assert excess(ours, solver, X, y, best, C=0.1) < 1e-3
    assert solver == 11 or ours.labels.tolist() == theirs.get_labels()


@pytest.mark.parametrize("solver", [0, 2, 4, 6])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_weights_mean_what_they_do_in_liblinear(solver, n_classes):
    X, y = make_data(solver, n_classes=n_classes)
    theirs = liblinearutil.train(y, sparse.csr_matrix(X), f"-q -s {solver} -w2 3 -e 1e-7")
    ours = pylinear.train(X, y, solver=solver, class_weight={2: 3}, eps=1e-9)
    assert_allclose(ours.weights.ravel(), theirs.w[: ours.weights.size], atol=1e-4)


def test_the_textbook_soft_margin_is_libsvms():
    X, y = make_data(3, n=200)
    X = X * [1, 10, 30, 0.1, 1] + 5
    ours = pylinear.train(X, y, solver=3, bias=1, free_bias=True, C=0.5, eps=1e-8)
    theirs = SVC(kernel="linear", C=0.5, tol=1e-8).fit(X, y == ours.labels[0])
    assert_allclose(ours.scores(X)[:, 0], theirs.decision_function(X), atol=0.02)
    best = objective(3, X, y, ours.labels, theirs.coef_.T, theirs.intercept_, C=0.5, free_bias=True)
    assert excess(ours, 3, X, y, best, C=0.5, free_bias=True) < 1e-8


def test_one_class_is_libsvms():
    X, _ = make_data(21, n=101)
    ours = pylinear.train(X + 1, solver=21, nu=0.3, eps=1e-10)
    theirs = OneClassSVM(kernel="linear", nu=0.3, tol=1e-9).fit(X + 1)
    assert_allclose(ours.scores(X)[:, 0], theirs.decision_function(X), atol=0.01)


def test_least_squares_has_a_closed_form():
    X, y = make_data(11)
    X *= [1e-3, 1, 1e3, 1e6, 1]
    model = pylinear.train(X, y, solver=11, p=0, C=3, eps=1e-10)
    exact = np.linalg.lstsq(np.r_[X, np.eye(5) / np.sqrt(6)], np.r_[y, np.zeros(5)])[0]
    assert_allclose(model.weights[:, 0], exact, rtol=1e-6)


def test_large_ids_stay_different():
    X = np.array([[1700000001.0], [1700000002.0]] * 5)
    model = pylinear.train(X, [1, 2] * 5, scale="minmax")
    assert model.predict(X).tolist() == [1, 2] * 5
    assert pylinear.train(X, [1, 2] * 5, mapping="orf").predict(X).tolist() == [1, 2] * 5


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


def test_a_tiny_c_still_gives_the_right_direction():
    X, y = make_data(2)
    model = pylinear.train(X, y, C=1e-8)
    assert_allclose(model.weights[:, 0], 2e-8 * X.T @ np.where(y == y[0], 1, -1), rtol=1e-3)


@given(st.sampled_from(ALL_SOLVERS), st.integers(0, 999))
def test_row_weights_equal_repeated_rows(solver, seed):
    X, y = make_data(solver, n=25, d=3, seed=seed)
    counts = np.random.default_rng(seed).integers(0, 4, len(y))
    weighted = pylinear.train(X, y, solver=solver, sample_weight=counts, eps=1e-9)
    repeated = pylinear.train(X.repeat(counts, axis=0), y.repeat(counts), solver=solver, eps=1e-9)
    assert weighted.info["objective"] == pytest.approx(repeated.info["objective"], 1e-4, 1e-6)


DEGENERATE = {
    "one row": lambda X, y: (X[:1], y[:1]),
    "one class": lambda X, y: (X, 0 * y),
    "zero rows": lambda X, y: (0 * X, y),
    "no columns": lambda X, y: (X[:, :0], y),
    "duplicates": lambda X, y: (X[:1].repeat(len(y), axis=0), y),
    "equal columns": lambda X, y: (X[:, [0, 0, 0]] * 1e4, y),
    "tiny values": lambda X, y: (X * 1e-200, y),
    "large values": lambda X, y: (X * 1e8, y),
}


@pytest.mark.parametrize("case", DEGENERATE)
@pytest.mark.parametrize("solver", [0, 1, 3, 4, 5, 6, 11, 13, 21])
@pytest.mark.filterwarnings("ignore:training data has only one class")
def test_degenerate_data_converges_to_finite_weights(solver, case):
    X, y = DEGENERATE[case](*make_data(solver, n=20, d=3))
    for C in (1e-8, 1, 1e8):
        if C * np.square(X).max(initial=0) > 1e20 and solver == 4:
            continue  # past float64's reach; it ends at the iteration limit, with its warning
        model = pylinear.train(X, y, solver=solver, C=C)
        assert np.isfinite(model.scores(X)).all()
        assert model.info["converged"]


@pytest.mark.parametrize("solver", ALL_SOLVERS)
def test_overflow_is_named_and_scaling_cures_it(solver):
    X, y = make_data(solver)
    with pytest.raises(pylinear.PylinearError, match="overflows"):
        pylinear.train(X * 1e200, y, solver=solver)
    huge, plain = (pylinear.train(X * s, y, solver=solver, scale="standard") for s in (1e200, 1))
    assert huge.info["objective"] == pytest.approx(plain.info["objective"], rel=2e-3, abs=1e-4)


def test_a_limit_is_reported_and_recorded(monkeypatch):
    monkeypatch.setattr(newton.minimize, "__defaults__", (None, 1))
    with pytest.warns(pylinear.PylinearWarning, match="max number of iterations"):
        assert not pylinear.train(*make_data(3), solver=3).info["converged"]


@pytest.mark.parametrize("scale", [None, "standard"])
def test_a_start_at_the_optimum_needs_no_step_whatever_the_order_of_classes(scale):
    X, y = make_data(0, n_classes=3)
    settings = {"solver": 0, "bias": 2, "scale": scale}
    first = pylinear.train(X, y, eps=1e-9, **settings)
    order = np.argsort(y == y[0], kind="stable")
    with warnings.catch_warnings(action="error"):
        assert pylinear.train(X[order], y[order], start=first, **settings).info["iterations"] == 0


@pytest.mark.parametrize("d", [5, 5000])
def test_a_free_bias_travels_far_whatever_c_is(d):
    X, y = make_data(13, d=d)
    free = {"bias": 1, "free_bias": True}
    near, far = (pylinear.train(X, y + shift, solver=13, **free) for shift in (0, 1e6))
    assert far.info["objective"] == pytest.approx(near.info["objective"], rel=2e-3)
    timid = pylinear.train(X, y > 1, solver=3, C=1e-8, **free)
    assert timid.info["converged"]
    assert timid.info["objective"] <= 2e-8 * np.sum(y > 1) * 1.001


def test_a_one_class_model_of_centred_rows_is_not_silent():
    with pytest.warns(pylinear.PylinearWarning, match="surround the origin"):
        pylinear.train(make_data(21)[0], solver=21, scale="standard")


def test_logistic_ascent_does_not_cycle_on_rows_that_contradict_each_other(monkeypatch):
    monkeypatch.setattr(choice, "ascent_passes", lambda *_: 1000)
    X = np.tile(np.diag(np.geomspace(0.3, 3, 300)), (2, 1))
    y = np.random.default_rng(0).integers(0, 2, len(X))
    assert pylinear.train(X, y, solver=0, C=30).info["iterations"] < 50


def test_a_one_class_model_takes_no_start():
    X = make_data(21)[0]
    with pytest.raises(pylinear.PylinearError, match="no effect with -s 21"):
        pylinear.train(X, solver=21, start=pylinear.train(X, solver=21))

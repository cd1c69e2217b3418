"""Every solver against optima found by other means."""

import warnings

import numpy as np
import pytest
from forcing import forced
from hypothesis import given
from hypothesis import strategies as st
from liblinear import liblinearutil
from numpy.testing import assert_allclose
from reference import ALL_SOLVERS, make_data, objective, objective_of, optimum
from scipy import sparse
from sklearn.svm import SVC, OneClassSVM

import pylinear
from pylinear.solvers import stopping
from pylinear.solvers.plan import Method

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


@forced(Method.NEWTON)
def test_a_limit_is_reported_and_recorded(monkeypatch):
    monkeypatch.setattr(stopping, "PATIENCE", 0)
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


def test_a_one_class_model_takes_no_start():
    X = make_data(21)[0]
    with pytest.raises(pylinear.PylinearError, match="no effect with -s 21"):
        pylinear.train(X, solver=21, start=pylinear.train(X, solver=21))

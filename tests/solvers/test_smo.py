"""The exact kernel against LIBSVM, and against the same problem on explicit features."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from reference import make_data
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.svm import SVC, SVR

import pylinear
from pylinear.settings import Settings
from pylinear.solvers.smo import KernelCache, KernelSolver

SIGMA = 1.5
EXACT = {"mapping": "nystroem", "components": "all", "sigma": SIGMA, "eps": 1e-7}
FREE = {"bias": 1, "free_bias": True}


def kernel(X):
    return np.exp(-cdist(X, X, "sqeuclidean") / (2 * SIGMA**2))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_hinge_pairs_predict_and_score_as_libsvm(n_classes):
    X, y = make_data(3, n=400, n_classes=n_classes)
    weights = {int(y[0]): 3.0}
    ours = pylinear.train(
        X[:300], y[:300], solver=3, C=5, class_weight=weights, one_vs_one=True, **EXACT, **FREE
    )
    peer = SVC(C=5, gamma=0.5 / SIGMA**2, class_weight=weights, tol=1e-8, break_ties=True)
    peer.fit(X[:300], y[:300])
    scores = ours.scores(X[300:])[:, ours.labels.argsort()]
    expected = peer.decision_function(X[300:])
    np.testing.assert_allclose(scores[:, 1] if n_classes == 2 else scores, expected, atol=2e-3)
    assert len(ours.weights) == pytest.approx(len(peer.support_), abs=2)


def test_absolute_loss_regression_is_libsvms_at_any_scale_of_labels():
    X, y = make_data(13, n=200)
    expected = SVR(C=3, epsilon=0.2, gamma=0.5 / SIGMA**2, tol=1e-8).fit(X, y).predict(X + 0.1)
    for unit in (1, 1e-60, 1e60):
        model = pylinear.train(X, unit * y, solver=13, C=3 * unit, p=0.2 * unit, **EXACT, **FREE)
        np.testing.assert_allclose(model.predict(X + 0.1) / unit, expected, atol=2e-3)


@examples(max_examples=30)
@given(
    st.sampled_from([1, 3, 11, 13]),
    st.sampled_from([{}, {"bias": 0}, {"bias": 2.5}, FREE]),
    st.sampled_from([0.01, 1, 30]),
    st.integers(2, 3),
    st.integers(0, 1000),
)
def test_the_objective_and_its_gap_are_those_of_explicit_features(solver, bias, C, classes, seed):
    X, y = make_data(solver, n=40, n_classes=classes, seed=seed)
    values, vectors = np.linalg.eigh(kernel(X))
    options = {"solver": solver, "C": C, "sample_weight": np.arange(40) % 3, **bias}
    best = pylinear.train(vectors * np.sqrt(values.clip(0)), y, eps=1e-7, **options)
    info = pylinear.train(X, y, **options, **EXACT | {"eps": None}).info
    assert info["converged"]
    excess, rounding = info["objective"] - best.info["objective"], 2e-5 * info["objective"]
    assert -rounding <= excess <= info["duality_gap"] + rounding


@pytest.mark.parametrize("solver", [1, 3])
def test_a_cache_of_a_few_rows_reaches_the_same_optimum(solver):
    X, y = make_data(solver, n=300)
    K, aims = kernel(X), np.where(y == y[0], 1.0, -1.0)

    def solve(room):
        cache = KernelCache(lambda rows, out: np.copyto(out, K[rows], "same_kind"), 300, room)
        return KernelSolver(cache, aims, np.ones(300)).solve(Settings(solver, bias=1.0))

    roomy, tight = solve(1e9), solve(8 * 300 * 20)
    assert tight.converged
    assert tight.value == pytest.approx(roomy.value, rel=2e-3)


def test_rows_far_from_the_origin_or_among_many_empty_columns_score_the_same():
    X, y = make_data(1, n=120)
    expected = pylinear.train(X, y, **EXACT).scores(X)
    far = X + 1e7
    np.testing.assert_allclose(pylinear.train(far, y, **EXACT).scores(far), expected, atol=1e-3)
    traces = sparse.kron(sparse.eye(120), np.full((1, 40), 1e-9))
    wide = sparse.hstack([X, traces], format="csr")
    np.testing.assert_allclose(pylinear.train(wide, y, **EXACT).scores(wide), expected, atol=1e-3)

"""The Python API and the scikit-learn estimators."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import make_data, write_libsvm
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import pylinear


@pytest.mark.parametrize("density", [0.1, 1])
def test_reading_agrees_with_scikit_learn(density, shell):
    write_libsvm("a", *make_data(11, n=9, d=30, density=density))
    expected, labels = load_svmlight_file("a", zero_based=False)
    X, y = pylinear.read_libsvm("a")
    assert_array_equal(X.toarray(), expected.toarray())
    assert_array_equal(y, labels)
    assert_array_equal(pylinear.read_libsvm("a", dense=True, n_features=7)[0], X.toarray()[:, :7])


@pytest.mark.parametrize("first", ["0", "1"])
@pytest.mark.parametrize("mapping", [None, "orf"])
def test_models_pass_between_python_and_the_commands(first, mapping, shell):
    shell(f"printf '1 {first}:1 5:1\\n2 5:2\\n3 9000000000:1\\n' > a")
    X, y = pylinear.read_libsvm("a", zero_based=first == "0")
    pylinear.train(X, y, mapping=mapping, C=9, zero_based=first == "0").save("ours")
    shell(f"pylinear-train -c 9 {'--orf' if mapping else ''} a theirs")
    assert_allclose(pylinear.load("ours").scores(X), pylinear.load("theirs").scores(X))
    assert shell("pylinear-predict a ours").stdout == "Accuracy = 100% (3/3)\n"


def test_any_layout_gives_the_same_model_and_is_left_unchanged():
    X, y = make_data(1, density=0.5)
    X = np.rint(3 * X)
    rows = sparse.csr_array(X)
    doubled = sparse.csr_array(
        (rows.data.repeat(2) / 2, rows.indices.repeat(2), 2 * rows.indptr), X.shape
    )
    expected = pylinear.train(X, y).weights
    for other in (
        X.tolist(),
        X.astype(int),
        X.astype(">f4"),
        X.T.copy().T,
        sparse.coo_matrix(X),
        doubled,
    ):
        assert_allclose(pylinear.train(other, y).weights, expected)
    assert doubled.nnz == 2 * rows.nnz


@pytest.mark.parametrize("storage", [np.float32, np.float64, sparse.csr_array])
def test_rows_are_not_copied(storage):
    X, y = make_data(1, n=20_000, d=400)
    X = storage(X / 20)
    pylinear.train(X[:99], y[:99])
    tracemalloc.start()
    pylinear.train(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 20_000 * 400


def test_bad_arguments_raise_what_scikit_learn_users_expect():
    X, y = make_data(1)
    model = pylinear.train(X, y)
    for message, call in {
        "NaN": lambda: pylinear.train(X * np.nan, y),
        "infinity": lambda: model.predict(sparse.csr_array(X * np.inf)),
        "shape": lambda: pylinear.train(X, y[1:]),
        "n_samples": lambda: model.predict(X[0]),
        "expecting 5": lambda: model.predict(X[:, 1:]),
        "whole": lambda: pylinear.train(X, y / 3),
        "real numbers": lambda: pylinear.train(X, y.astype(str)),
        "negative": lambda: pylinear.train(X, y, sample_weight=-y),
        "unknown mapping": lambda: pylinear.train(X, y, mapping="fft"),
        "logistic": lambda: model.probabilities(X),
        "penalty": lambda: pylinear.LinearSVC("l1", "hinge").fit(X, y),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError):
        pylinear.train(X, y, cost=1)


@parametrize_with_checks(
    [
        pylinear.LinearSVC(),
        pylinear.LinearSVC(multi_class="crammer_singer"),
        pylinear.LogisticRegression(),
        pylinear.LinearSVR(),
        pylinear.RandomFeatures(),
        pylinear.RandomFeatures("sorf", n_components=20),
        pylinear.RandomFeatures("nystroem"),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "hinge"},
        {"penalty": "l1"},
        {"multi_class": "crammer_singer"},
        {"class_weight": "balanced"},
    ],
)
def test_linear_svc_finds_scikit_learns_coefficients(options, n_classes):
    X, y = make_data(1, n_classes=n_classes)
    names = np.array(["pear", "fig", "apple"])[y.astype(int) - 1]
    options = options | {"tol": 1e-9, "max_iter": 10**6, "intercept_scaling": 2.0}
    ours, theirs = (kind(**options).fit(X, names) for kind in (pylinear.LinearSVC, svm.LinearSVC))
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-2)
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))


def test_logistic_regression_with_a_free_intercept_is_scikit_learns():
    X, y = make_data(0)
    ours = pylinear.LogisticRegression(tol=1e-10).fit(X + 3, y, y)
    theirs = linear_model.LogisticRegression(tol=1e-10, max_iter=999).fit(X + 3, y, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


def test_a_pipeline_in_a_grid_search():
    X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    pipeline = make_pipeline(pylinear.RandomFeatures(n_components=64), pylinear.LinearSVC())
    search = GridSearchCV(pipeline, {"randomfeatures__gamma": [1e-6, 2]}).fit(X, X.prod(axis=1) > 0)
    assert search.best_params_ == {"randomfeatures__gamma": 2}
    assert search.best_score_ > 0.9

"""What programs do with scikit-learn's linear models, beyond `check_estimator`."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import make_data, write_libsvm
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.ensemble import BaggingClassifier
from sklearn.multiclass import OneVsRestClassifier

import pylinear
from pylinear import LinearSVC, LinearSVR, LogisticRegression

TIGHT = {"tol": 1e-9, "max_iter": 10**5}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": 0},
        {"alpha": 3, "l1_ratio": 0.4},
        {"class_weight": "balanced", "fit_intercept": False},
        {"class_weight": {1: 5}, "l1_ratio": 1},
    ],
)
def test_logistic_regression_is_scikit_learns(options, n_classes):
    X, y = make_data(0, n=200, n_classes=n_classes)
    theirs = linear_model.LogisticRegression(**options, **TIGHT).fit(X, y, weights := y / 2)
    ours = LogisticRegression(**theirs.get_params()).fit(X, y, weights)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


def test_no_penalty_does_not_depend_on_the_units():
    X, y = make_data(0, n=200, n_classes=3)
    plain, tiny = (LogisticRegression(None, **TIGHT).fit(X * unit, y) for unit in (1, 1e-7))
    assert_allclose(1e-7 * tiny.coef_, plain.coef_, atol=1e-5)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_liblinear_solver_is_one_class_against_the_rest():
    X, y = make_data(0, n_classes=3)
    options = {"solver": "liblinear", "C": 2, "intercept_scaling": 3} | TIGHT
    theirs = OneVsRestClassifier(linear_model.LogisticRegression(**options)).fit(X, y)
    ours = LogisticRegression(**options).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "estimator", [LinearSVC(), LinearSVC(multi_class="crammer_singer"), LogisticRegression()]
)
def test_assigned_coefficients_are_the_model_here_and_in_the_shell(estimator, n_classes, shell):
    X, y = make_data(0, n_classes=n_classes)
    write_libsvm("a", X, y := 7 - 5 * y)
    before = estimator.fit(X, y).predict(X)
    estimator.coef_[:, 0], estimator.intercept_ = 0, estimator.intercept_[::-1] + 1
    scores = (X @ estimator.coef_.T + estimator.intercept_).squeeze()
    estimator = pickle.loads(pickle.dumps(estimator.sparsify()))
    assert_allclose(estimator.decision_function(sparse.csr_array(X)), scores)
    estimator.model_.save("m")
    shell("pylinear-predict a m out")
    assert_array_equal(np.loadtxt("out"), estimator.densify().predict(X))
    assert (estimator.predict(X) != before).any()
    if hasattr(estimator, "predict_proba"):
        model = pylinear.load("m")
        assert_allclose(
            model.probabilities(X)[:, model.labels.argsort()], estimator.predict_proba(X)
        )


def test_coefficients_need_no_fit():
    X, y = make_data(11)
    theirs, ours = svm.LinearSVR(**TIGHT).fit(X, y), LinearSVR()
    ours.coef_, ours.intercept_ = theirs.coef_, theirs.intercept_
    assert_allclose([ours.predict(X), ours.model_.predict(X)], [theirs.predict(X)] * 2)


@pytest.mark.parametrize("columns", [None, list("edcba")])
def test_text_labels_are_saved_for_tables(columns, shell):
    X, y = make_data(0, n_classes=3)
    frame, names = pd.DataFrame(X, columns=columns), np.array(["pear", "fig", "red apple"])
    estimator = LogisticRegression().fit(frame, names[y.astype(int) - 1])
    frame.to_csv("a.csv", index=False, header=bool(columns))
    estimator.model_.save("m")
    shell("pylinear-predict a.csv m out")
    assert_array_equal(Path("out").read_text().splitlines(), estimator.predict(frame))
    assert_array_equal(estimator.model_.predict(X), estimator.predict(frame))
    if columns:
        with pytest.raises(ValueError, match="same order"):
            estimator.predict(frame[columns[::-1]])


@pytest.mark.parametrize("n_classes", [2, 3, 4])
@pytest.mark.parametrize(
    "estimator",
    [LinearSVC(), LogisticRegression(class_weight="balanced"), LogisticRegression(l1_ratio=0.5)],
)
def test_a_class_of_no_weight_keeps_its_column_and_is_never_predicted(estimator, n_classes):
    X, y = make_data(0, n_classes=n_classes)
    estimator.fit(X + 3, y, y != 1)
    assert len(estimator.classes_) == n_classes
    assert estimator.model_.info["converged"]
    assert 1 not in estimator.predict(X + 3)
    y[2:][y[2:] == 1], y[:2] = 2, 1
    assert BaggingClassifier(estimator, random_state=0).fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_warm_start_is_used_only_where_it_fits(n_classes):
    X, y = make_data(0, n=3000, d=30, n_classes=n_classes)
    estimator = LogisticRegression(warm_start=True).fit(X, y)
    assert estimator.n_iter_[0] > 2
    assert estimator.fit(X, y).n_iter_[0] == 1
    assert estimator.fit(X[:, 1:], y).n_iter_[0] > 2
    assert estimator.fit(X[:, 1:], y + 1).n_iter_[0] > 2


@pytest.mark.parametrize(
    "options",
    [
        {"C": 2, "alpha": 2},
        {"penalty": "l1", "l1_ratio": 0.5},
        {"penalty": "l2", "l1_ratio": 1},
        {"penalty": None, "C": 2},
        {"l1_ratio": 2},
        {"alpha": np.nan},
        {"solver": "adam"},
        {"class_weight": {1: -1}},
    ],
)
def test_contradictions_and_bad_values_are_refused(options):
    with pytest.raises(ValueError, match="|".join([*options, "finite"])):
        LogisticRegression(**options).fit(*make_data(0))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize(("offset", "density"), [(3e4, 1), (0, 0.3)])
def test_gamma_scale_is_accurate_far_from_zero(storage, offset, density):
    X = (make_data(0, density=density)[0] + offset).astype(np.float32)
    features = pylinear.RandomFeatures(gamma="scale", n_components=8).fit(storage(X))
    assert 2 * features.sigma_**2 == pytest.approx(X.shape[1] * X.astype(float).var())

"""Metrics against scikit-learn's; folds, searches and calibration."""

import ctypes
import json
import platform
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import make_data, write_libsvm
from sklearn import metrics as theirs

import pylinear
from pylinear.problems import SOLVERS
from pylinear.python.api import dataset_of
from pylinear.rule import Rule
from pylinear.settings import CHOOSABLE, METRIC_NAMES, Settings
from pylinear.workflow import metrics
from pylinear.workflow.folds import plain_folds, stratified_folds
from pylinear.workflow.validation import Validation, cross_validate


def held_out(folds):
    return [folds.split(fold)[1].whole.weights for fold in range(folds.n_folds)]


def tally_in_parts(model, X, y, seed):
    details = ~metrics.Detail.NONE
    scores = model._scores(X)
    parts = np.split(np.arange(len(y)), [0, seed % len(y)])
    return sum(
        (metrics.tally(model._model.rule, y[p], scores[p], details) for p in parts), metrics.Tally()
    )


def test_every_metric_has_an_option():
    assert tuple(metrics.METRICS) == METRIC_NAMES


@given(st.integers(2, 4), st.integers(0, 999))
def test_class_metrics_agree_with_scikit_learn(n_classes, seed):
    X, y = make_data(0, n=90, n_classes=n_classes, seed=seed)
    X = X.round()  # so that scores tie
    model = pylinear.train(X, y, solver=0)
    predicted, counted = model.predict(X), tally_in_parts(model, X, y, seed)
    aucs = [
        theirs.roc_auc_score(y == c, s)
        for c, s in zip(model.labels, model.scores(X).T, strict=True)
    ]
    expected = {
        "accuracy": 100 * theirs.accuracy_score(y, predicted),
        "balanced-accuracy": 100 * theirs.balanced_accuracy_score(y, predicted),
        "f1": theirs.f1_score(y, predicted, average=None).mean(),
        "auc": np.mean(aucs),
        "logloss": theirs.log_loss(y, model.probabilities(X)[:, model.labels.argsort()]),
    }
    if len(model.labels) == 2:
        expected["f1"] = theirs.f1_score(y, predicted, pos_label=y.max())
    assert {name: metrics.METRICS[name].measure(counted) for name in expected} == pytest.approx(
        expected
    )
    table = theirs.precision_recall_fscore_support(y, predicted, zero_division=0)
    np.testing.assert_allclose(np.array(metrics.class_reports(counted))[:, 1:].T, table)


@given(st.integers(0, 999))
def test_regression_metrics_agree_with_scikit_learn(seed):
    X, y = make_data(11, seed=seed)
    y += 1e8
    model = pylinear.train(X, y, solver=11, bias=1, free_bias=True)
    predicted, counted = model.predict(X), tally_in_parts(model, X, y, seed)
    assert metrics.mean_squared_error(counted) == pytest.approx(
        theirs.mean_squared_error(y, predicted)
    )
    assert metrics.METRICS["mae"].measure(counted) == pytest.approx(
        theirs.mean_absolute_error(y, predicted)
    )
    assert metrics.squared_correlation(counted) == pytest.approx(
        np.corrcoef(y, predicted)[0, 1] ** 2
    )


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the folds follow glibc's rand()")
def test_folds_are_drawn_as_liblinear_draws_them():
    libc, order = ctypes.CDLL(None), list(range(103))
    libc.srand(1)
    for i in range(103):
        other = i + libc.rand() % (103 - i)
        order[i], order[other] = order[other], order[i]
    folds = plain_folds(dataset_of(*make_data(1, n=103), None, Settings()), 4)
    for fold, rows in enumerate(held_out(folds)):
        assert np.flatnonzero(rows).tolist() == sorted(
            order[fold * 103 // 4 : (fold + 1) * 103 // 4]
        )


@given(st.integers(2, 7), st.integers(0, 999))
def test_stratified_folds_share_out_each_class(n_folds, seed):
    X, y = make_data(1, n_classes=4, seed=seed)
    rows = np.array(held_out(stratified_folds(dataset_of(X, y, None, Settings()), n_folds, seed)))
    assert (rows.sum(axis=0) == 1).all()
    assert all(np.ptp(rows[:, y == label].sum(axis=1)) <= 1 for label in set(y))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": "minmax", "bias": 1.0},
        {"mapping": "orf", "components": 9},
        {"mapping": "nystroem"},
    ],
)
def test_a_fold_scores_as_a_model_trained_without_its_rows(options):
    X, y = make_data(11, n=90)
    X[7] *= 30  # an outlier would show in anything fitted to all rows
    settings = Settings(solver=11, eps=1e-9, unset=CHOOSABLE - options.keys(), **options)
    data = dataset_of(X, y, None, settings)
    tallies = cross_validate(data, settings, Validation(3))
    for counted, rows in zip(tallies, held_out(plain_folds(data, 3)), strict=True):
        model = pylinear.train(X[~rows], y[~rows], solver=11, eps=1e-9, **options)
        assert counted.squared_error == pytest.approx(
            np.sum((model.predict(X[rows]) - y[rows]) ** 2), 1e-4
        )


@pytest.mark.parametrize("solver", [0, 1, 3, 4, 5, 11, 13])
def test_a_warm_search_scores_as_cold_runs_do_and_saves_the_best(solver, shell):
    write_libsvm("a", *make_data(solver, n=150, n_classes=3))
    train = f"pylinear-train --json -s {solver} -e 1e-9"
    found = json.loads(shell(f"{train} --grid c=0.01,0.3,4 a m").stdout)
    for trial in found["trials"]:
        cold = json.loads(shell(f"{train} -v 5 -c {trial['C']} a").stdout)
        assert trial["score"] == pytest.approx(cold["score"], rel=1e-4)
    best = (min if solver >= 11 else max)(found["trials"], key=lambda trial: trial["score"])
    assert pylinear.load("m").info["C"] == best["C"] == found["best"]["C"]


def test_the_lines_of_a_search_are_liblinears(shell):
    write_libsvm("classes", *make_data(2))
    write_libsvm("reals", *make_data(11))
    done = shell("pylinear-train -C classes")
    first, second, *_, last = done.stdout.splitlines()
    assert first == "Doing parameter search with 5-fold cross validation."
    assert re.fullmatch(r"log2c= -\d\d\.00\trate=[\d.]+", second)
    assert re.fullmatch(r"Best C = \S+  CV accuracy = [\d.]+%", last)
    assert done.stderr == "Solver not specified. Using -s 2\n"
    _, second, *_, last = shell("pylinear-train -C -s 11 -v 3 reals").stdout.splitlines()
    assert re.fullmatch(r"log2c= *-\d+\.00\tp= +[\d.]+\tMean squared error=[\d.]+", second)
    assert re.fullmatch(r"Best C = \S+ Best p = \S+  CV MSE = [\d.]+", last)
    assert shell("ls").stdout.split() == ["classes", "data", "reals"]


def test_a_search_finds_a_sigma_for_fine_detail(shell):
    X = np.random.default_rng(0).uniform(0, 1, (900, 1))
    write_libsvm("stripes", X, np.sign(np.sin(200 * X[:, 0])))
    lines = shell("pylinear-train -q --rff --components 150 -C stripes m").stdout.splitlines()
    assert lines[-2] == f"Best sigma = {pylinear.load('m').info['sigma']:g}"
    assert float(lines[-1].split()[-1].rstrip("%")) > 90


@pytest.mark.parametrize("n_classes", [2, 3])
def test_calibrated_probabilities_are_as_good_as_logistic_ones(n_classes):
    X, y = make_data(1, n=4000, n_classes=n_classes)

    def log_loss(**settings):
        model = pylinear.train(X[:2000], y[:2000], bias=1, **settings)
        return theirs.log_loss(y[2000:], model.probabilities(X[2000:])[:, model.labels.argsort()])

    assert log_loss(solver=3, C=1e-3, calibrate=True) < 1.1 * log_loss(solver=0)


def test_balanced_weights_are_inverse_to_class_size():
    X, y = make_data(1)
    weights = {int(c): len(y) / (2 * np.sum(y == c)) for c in set(y)}
    balanced, explicit = (pylinear.train(X, y, class_weight=w) for w in ("balanced", weights))
    np.testing.assert_allclose(balanced.weights, explicit.weights)


def test_calibration_does_not_invert_a_class_with_one_row():
    X, y = make_data(1)
    X[0], y[0] = 9, 7
    with pytest.warns(pylinear.PylinearWarning, match="too few rows"):
        model = pylinear.train(X, y, bias=1, calibrate=True)
    assert model.probabilities(X)[:, 0].argmax() == 0


@pytest.mark.parametrize("solver", [2, 11])
def test_rows_of_weight_0_do_not_move_the_values_searched(solver, shell):
    X, y = make_data(solver)
    write_libsvm("clean", X, y)
    write_libsvm("wild", np.r_[X, 1e4 * X], np.r_[y, y if solver == 2 else 1e3 * y])
    np.savetxt("weights", np.repeat([1, 0], len(y)))
    clean, wild = (
        json.loads(shell(f"pylinear-train --json -C -s {solver} {rows}").stdout)["trials"][0]
        for rows in ("clean", "-W weights wild")
    )
    assert (clean["C"], clean.get("p")) == (wild["C"], wild.get("p"))


def test_f1_keeps_to_its_class_in_a_fold_that_lacks_it():
    rule = Rule(SOLVERS[2], np.array([1, -1]))
    counted = metrics.tally(rule, -np.ones(3), -np.ones((3, 1)), metrics.Detail.PAIRS)
    assert np.isnan(metrics.f1(counted))


@pytest.mark.parametrize("solver", [0, 2, 5, 11])
def test_a_sweep_waits_for_a_feature_far_smaller_than_another(solver, shell):
    random = np.random.default_rng(0)
    X = random.standard_normal((300, 2))
    y = X @ [0.3, 1] if solver == 11 else np.sign(X @ [0.3, 1])
    write_libsvm("a", X * [1e7, 1], y)
    score = json.loads(shell(f"pylinear-train --json -C -s {solver} a").stdout)["best"]["score"]
    assert score < 1e-12 if solver == 11 else score > 97

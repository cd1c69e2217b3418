"""--softmax and --l1-ratio against L-BFGS-B on objectives that are written out here."""

import json
from pathlib import Path

import numpy as np
import pytest
from forcing import forced
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import make_data, write_libsvm
from scipy import optimize, sparse
from scipy.special import expit, logsumexp, softmax
from sklearn import metrics

import pylinear
from pylinear.python.api import dataset_of
from pylinear.rule import Rule
from pylinear.settings import Settings
from pylinear.solvers.plan import Method
from pylinear.workflow.metrics import METRICS, tally
from pylinear.workflow.training import train


def loss_and_slopes(solver, own, scores):
    if scores.shape[1] > 1:
        return logsumexp(scores, axis=1) - scores[own], softmax(scores, axis=1) - own
    if solver in (11, 12):
        outside = np.maximum(np.abs(scores - own) - 0.1, 0)
        return outside[:, 0] ** 2, 2 * outside * np.sign(scores - own)
    signs = np.where(own[:, :1], 1, -1)
    if solver in (1, 2):
        inside = np.maximum(1 - signs * scores, 0)
        return inside[:, 0] ** 2, -2 * signs * inside
    return np.logaddexp(0, -signs * scores)[:, 0], -signs * expit(-signs * scores)


def check_optimum(X, y, options, storage=np.asarray):
    chosen = Settings(eps=1e-8, bias=1.0, free_bias=True, **options).validated()
    model = train(dataset_of(storage(X), y, None, chosen), chosen)
    own = y[:, None] == model.labels if len(model.labels) else y[:, None]
    costs = chosen.C * np.array([dict(chosen.class_weights).get(label, 1) for label in y])
    ratio, (d, k) = 1 if chosen.solver == 6 else chosen.l1_ratio or 0, model.weights.shape

    def objective(parts):  # the positive and negative parts of W, and the intercepts
        both, b = parts[:-k].reshape(2, d, k), parts[-k:]
        W = both[0] - both[1]
        losses, slopes = loss_and_slopes(chosen.solver, own, X @ W + b)
        slopes = slopes * costs[:, None]
        smooth = (X.T @ slopes + (1 - ratio) * W).ravel()
        value = costs @ losses + ratio * both.sum() + (1 - ratio) / 2 * (W**2).sum()
        return value, np.r_[ratio + smooth, ratio - smooth, slopes.sum(axis=0)]

    best = optimize.minimize(
        objective,
        np.zeros(2 * d * k + k),
        jac=True,
        bounds=[(0, None)] * (2 * d * k) + [(None, None)] * k,
        options={"ftol": 1e-15, "gtol": 1e-10, "maxiter": 20_000, "maxfun": 50_000},
    )
    W = model.weights.ravel()
    ours = objective(np.r_[np.maximum(W, 0), np.maximum(-W, 0), model.intercepts])[0]
    assert model.training["converged"]
    assert model.training["objective"] == pytest.approx(ours, rel=1e-9)
    assert ours <= best.fun * (1 + 1e-6)
    assert ours - model.training["duality_gap"] <= best.fun * (1 + 1e-10)
    return W, np.subtract(*best.x[:-k].reshape(2, -1))


@settings(max_examples=25)
@given(
    st.sampled_from([(0, None), (7, None), (6, None), (0, 0.5)]),
    st.sampled_from([(60, 4), (25, 40)]),
    st.integers(2, 5),
    st.sampled_from([0.1, 1.0, 30.0]),
    st.sampled_from([np.asarray, sparse.csr_array]),
    st.sampled_from([(), ((1, 4.0),)]),
)
def test_softmax_reaches_the_optimum(problem, shape, n_classes, C, storage, class_weights):
    X, y = make_data(0, *shape, n_classes=n_classes, density=0.6)
    options = {"solver": problem[0], "l1_ratio": problem[1], "C": C, "class_weights": class_weights}
    check_optimum(X, y, options | {"softmax": True}, storage)


@pytest.mark.parametrize("method", [Method.DUAL_ASCENT, Method.NEWTON, Method.INTERIOR_POINT])
@pytest.mark.parametrize(("shape", "C"), [((40, 90), 0.01), ((40, 90), 300.0), ((900, 12), 0.3)])
def test_each_method_solves_a_softmax_alone(method, shape, C):
    X, y = make_data(0, *shape, n_classes=5, density=0.4)
    X[0], X[1:, 0] = 0, 3  # an empty row, and a column that couples the others
    with forced(method):
        options = {"solver": 0, "softmax": True, "C": C, "class_weights": ((3, 2.0),)}
        check_optimum(X, y, options, sparse.csr_array)


@pytest.mark.parametrize("solver", [0, 6])
def test_a_class_of_no_weight_does_not_hide_the_gap(solver):
    X, y = make_data(0, n_classes=4)
    check_optimum(X, y, {"solver": solver, "softmax": True, "class_weights": ((2, 0.0),)})


@pytest.mark.parametrize("solver", [0, 1, 2, 7, 11, 12])
@pytest.mark.parametrize("shape", [(80, 20), (30, 400)])
@pytest.mark.parametrize("ratio", [0.6, 1.0])
def test_the_elastic_net_reaches_the_optimum_with_exact_zeros(solver, shape, ratio):
    X, y = make_data(solver, *shape, density=0.5)
    ours, best = check_optimum(X, y, {"solver": solver, "l1_ratio": ratio, "C": 0.3})
    assert 0 < np.count_nonzero(ours) < len(ours)
    assert_allclose(ours, best, atol=2e-3)


@given(st.integers(0, 99), st.sampled_from([1, 30, 3000]))
def test_margins_are_the_log_odds_of_the_softmax(seed, size):
    scores = size * np.random.default_rng(seed).integers(-3, 4, (6, 4)) / 3
    rule = Rule(Settings(solver=0, softmax=True).problem, np.arange(4))
    rest = np.column_stack([logsumexp(np.delete(scores, c, axis=1), axis=1) for c in range(4)])
    assert_allclose(rule.margins(scores), scores - rest, atol=1e-9)
    assert_allclose(rule.probabilities(scores), softmax(scores, axis=1))


def test_softmax_is_the_same_in_memory_streamed_and_on_a_cluster(shell):
    shell("for i in $(seq 12); do cat data/pendigits; done > rows")
    objectives = [
        json.loads(
            shell(f"pylinear-train -s 0 --softmax -c 1e-5 -B 1 -R --json {place} rows m").stdout
        )["objective"]
        for place in ("", "--memory 16M", "--cluster local:2")
    ]
    assert_allclose(objectives, objectives[0], rtol=2e-3)


@pytest.mark.parametrize("more", ["", "--calibrate", "--cells 12", "--orf --components 16"])
def test_a_softmax_model_keeps_its_probabilities(more, shell):
    X, y = make_data(0, n=200, n_classes=3)
    write_libsvm("a", X, y)
    shell(f"pylinear-train -s 0 --softmax {more} a m; pylinear-predict -b 1 a m out")
    model, written = pylinear.load("m"), np.loadtxt("out", skiprows=1)
    assert_array_equal(model.labels[written[:, 1:].argmax(axis=1)], written[:, 0])
    assert (written[:, 0] == y).mean() > 0.6
    if more != "--calibrate":
        assert_allclose(written[:, 1:], softmax(model.scores(X), axis=1), atol=1e-5)


def test_the_commands_name_search_and_refuse_them(shell):
    write_libsvm("a", *make_data(0, n_classes=3))
    write_libsvm("two", *make_data(0))
    shell("pylinear-train -s 0 --softmax --l1-ratio 0.5 -C --metric logloss a m")
    assert "elastic net, softmax" in shell("pylinear show m").stdout
    shell("pylinear-train -s 0 --softmax -i m a again")
    shell("pylinear-train -s 0 --softmax --format liblinear two m")
    shell("pylinear-train -s 0 --format liblinear two plain")
    assert Path("m").read_text() == Path("plain").read_text()
    for options, message in {
        "--softmax": "use -s 0, 6 or 7",
        "-s 0 --softmax --one-vs-one": "cannot part",
        "-s 0 --softmax --format liblinear": "cannot hold a softmax",
        "-s 3 --l1-ratio 0.5": "use -s 0, 2 or 11",
        "-s 0 --l1-ratio nan": "from 0 to 1",
    }.items():
        assert message in shell(f"pylinear-train {options} a refused", 1).stderr


@given(st.integers(0, 99), st.integers(2, 4))
def test_average_precision_and_r2_are_scikit_learns(seed, n_classes):
    random, labels = np.random.default_rng(seed), np.arange(n_classes)
    y, scores = np.resize(labels, 30) * 1.0, random.integers(5, size=(30, n_classes)) / 2
    metric, rule = METRICS["average-precision"], Rule(Settings().problem, labels)
    expected = metrics.average_precision_score(y, -scores[:, 0] if n_classes == 2 else scores)
    own = scores[:, :1] if n_classes == 2 else scores
    assert metric.measure(tally(rule, y, own, metric.details)) == pytest.approx(expected)
    metric, rule = METRICS["r2"], Rule(Settings(solver=11).problem, labels[:0])
    folds = [tally(rule, y[part], scores[part, :1], metric.details) for part in np.s_[:9, 9:]]
    assert metric.of_folds(folds) == pytest.approx(metrics.r2_score(y, scores[:, 0]))

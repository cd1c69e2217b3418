import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import make_data, write_libsvm
from sklearn.multiclass import OneVsOneClassifier

import pylinear
from pylinear.reductions.one_vs_one import coupled, pairs

KINDS = {
    "linear": {"bias": 1},
    "orf": {"mapping": "orf", "components": 16, "sigma": 3},
    "nystroem": {"mapping": "nystroem", "components": 20, "sigma": 3},
    "exact": {"mapping": "nystroem", "components": "all", "sigma": 3},
}


def islands(n=240):
    """Three far groups: one with classes 5, 1 and 9, one with 1 and 9, and one with 7 alone."""
    random, island = np.random.default_rng(0), np.arange(n) % 3
    X = random.normal(size=(n, 3))
    inner = np.where(island == 0, np.digitize(X[:, 1], [-0.5, 0.5]), 1 + (X[:, 2] > 0))
    X[:, 0] += 30 * island
    return X, np.where(island == 2, 7, np.array([5, 1, 9])[inner]), island


def test_votes_and_ties_are_scikit_learns():
    X, y = make_data(1, n=200, n_classes=5)
    peer = OneVsOneClassifier(pylinear.LinearSVC(tol=1e-10)).fit(X, y)
    ours = pylinear.train(X, y, bias=1, eps=1e-8, one_vs_one=True)
    scores = ours.scores(X)[:, ours.labels.argsort()]
    np.testing.assert_allclose(scores, peer.decision_function(X), atol=1e-3)
    assert np.array_equal(ours.predict(X), peer.predict(X))


@given(st.lists(st.floats(0.01, 1), min_size=3, max_size=7))
def test_coupling_recovers_consistent_probabilities(shares):
    odds = [[np.log(shares[a] / shares[b]) for a, b in pairs(len(shares))]]
    found = coupled(np.array(odds), len(shares))
    np.testing.assert_allclose(found[0], np.divide(shares, sum(shares)), atol=1e-8)


def test_two_classes_give_the_ordinary_model():
    X, y = make_data(1)
    ordinary, paired = (pylinear.train(X, y, one_vs_one=flag) for flag in (False, True))
    assert np.array_equal(ordinary.weights, paired.weights)


@pytest.mark.parametrize("one_vs_one", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_cell_predicts_as_a_model_of_its_rows_alone(kind, one_vs_one, tmp_path):
    X, y, _ = islands()
    options = KINDS[kind] | {"one_vs_one": one_vs_one, "eps": 1e-6, "class_weight": {9: 2}}
    pylinear.train(X, y, cells=5, **options).save(tmp_path / "m")
    model, saved = pylinear.load(tmp_path / "m"), np.load(tmp_path / "m")
    cells = (X @ saved["cell_weights"] + saved["cell_offsets"]).argmax(axis=1)
    assert len({len(set(y[cells == cell])) for cell in cells}) == 3
    for rows in (cells == cell for cell in set(cells)):
        options["class_weight"] = {9: 2} if 9 in y[rows] else None
        expected = y[rows]
        if len(set(expected)) > 1:
            expected = pylinear.train(X[rows], y[rows], **options).predict(X[rows])
        assert np.array_equal(model.predict(X[rows]), expected)


@pytest.mark.parametrize("one_vs_one", [False, True])
def test_a_class_that_a_cell_lacks_has_no_probability_there(one_vs_one):
    X, y, island = islands()
    model = pylinear.train(X, y, cells=6, one_vs_one=one_vs_one, calibrate=True, **KINDS["exact"])
    chances = model.probabilities(X)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(chances[:, model.labels == 7][:, 0], island == 2, atol=1e-5)
    assert np.array_equal(model.labels[chances.argmax(axis=1)], model.predict(X))
    assert np.mean(model.predict(X) == y) > 0.9


def test_linear_cells_follow_a_bend_that_one_line_cannot():
    X = np.linspace(-1, 1, 400)[:, None] + 1e6
    y = np.abs(X[:, 0] - 1e6)
    options = {"solver": 11, "p": 0, "C": 1e3, "bias": 1, "free_bias": True, "scale": "standard"}
    assert np.abs(pylinear.train(X, y, cells=16, **options).predict(X) - y).mean() < 0.005


@pytest.mark.parametrize("where", ["--memory 16M", "--cluster local:2"])
def test_cells_are_the_same_wherever_the_rows_are(where, shell):
    write_libsvm("a", *make_data(1, n=30_000 if "memory" in where else 600, d=24, n_classes=3))
    train = "pylinear-train -q --cells 3 --one-vs-one -B 1 -e 1e-6 --json"
    here, there = (json.loads(shell(f"{train} {extra} a m").stdout) for extra in ("", where))
    assert there["objective"] == pytest.approx(here["objective"], rel=0.02)


def test_validation_and_searches_take_pairs_and_cells(shell):
    X, y, _ = islands()
    write_libsvm("a", X, y)
    for options in ("-v 3 -B 1", "-C -v 2 --nystroem --components all", "--grid c=1,9 -v 2 -B 1"):
        found = json.loads(
            shell(f"pylinear-train --json --cells 3 --one-vs-one {options} a").stdout
        )
        assert found.get("best", found)["score"] > 85


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--cells 0", "cells"),
        ("--cells 2 -s 21", "one-class"),
        ("--one-vs-one -s 11", "needs classes"),
        ("--one-vs-one -s 4", "together"),
        ("--one-vs-one --format liblinear", "pairs or cells"),
        ("--one-vs-one --memory 100M", "pairs of classes need"),
        ("--orf --components all", "--nystroem"),
        ("--nystroem --bits 8", "--orf"),
    ],
)
def test_bad_values_get_one_line(options, cause, shell):
    write_libsvm("a", np.ones((3000, 2)), np.arange(3000) // 5)
    (line,) = shell(f"pylinear-train {options} a m", status=1).stderr.splitlines()
    assert cause in line

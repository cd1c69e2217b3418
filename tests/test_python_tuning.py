"""`cross_validate`, `search`, thresholds and the best labels, in Python and from the shell."""

import csv
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import make_data, write_libsvm
from sklearn.metrics import top_k_accuracy_score

import pylinear


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        (
            "-s 0 --softmax --stratify --metric auc",
            {"solver": 0, "softmax": True, "stratify": True, "metric": "auc"},
        ),
        ("-s 11 --l1-ratio 0.5 --metric r2", {"solver": 11, "l1_ratio": 0.5, "metric": "r2"}),
        ("-s 21", {"solver": 21}),
        ("--auto", {"auto": True}),
    ],
)
def test_cross_validation_is_the_commands(options, keywords, shell):
    X, y = make_data(0, n_classes=3)
    write_libsvm("a", X, y)
    expected = json.loads(shell(f"pylinear-train -v 3 --json {options} a").stdout)
    result = pylinear.cross_validate(X, y, folds=3, **keywords)
    assert_allclose(
        [result.score, *result.fold_scores], [expected["score"], *expected["fold_scores"]]
    )


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("-C", {}),
        ("--grid c=0.01,1", {"grid": {"C": [0.01, 1]}}),
        ("-C --orf --grid sigma=1,4", {"mapping": "orf", "grid": {"sigma": [1, 4]}}),
        ("-c 2 --orf --grid sigma=1,4", {"C": 2, "mapping": "orf", "grid": {"sigma": [1, 4]}}),
    ],
)
def test_a_search_is_the_commands(options, keywords, shell):
    X, y = make_data(0)
    write_libsvm("a", X, y)
    expected = json.loads(shell(f"pylinear-train --json {options} a m").stdout)
    result = pylinear.search(X, y, **keywords)
    assert result.trials == expected["trials"]
    assert result.best.items() <= expected["best"].items()
    assert_allclose(result.model.scores(X), pylinear.load("m").scores(X), atol=1e-4)


def test_bad_searches_are_refused():
    X, y = make_data(0)
    for message, keywords in {
        "lists of values": {"grid": {"gamma": [1]}},
        "both": {"grid": {"C": [1]}, "C": 2},
        "one of": {"metric": "recall"},
        "n must": {"folds": 1},
    }.items():
        with pytest.raises(ValueError, match=message):
            pylinear.search(X, y, **keywords)


@pytest.mark.parametrize("solver", [0, 1])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_threshold_is_for_the_greater_label(solver, sign, shell):
    X, y = make_data(0)
    write_libsvm("a", X, y := sign * y)
    (model := pylinear.train(X, y, solver=solver)).save("m")
    values = (model.scores if solver else model.probabilities)(X)[:, model.labels.argmax()]
    expected = np.where(values > 0.3, y.max(), y.min())
    printed = shell("pylinear-predict --threshold 0.3 --report a m out").stdout
    assert f"({(expected == y).sum()}/60)\nPredicting {y.max():g} where" in printed
    assert_array_equal(np.loadtxt("out"), expected)
    assert_array_equal(model.predict(X, threshold=0.3), expected)
    assert (expected != model.predict(X)).any()


@pytest.mark.parametrize("keywords", [{}, {"solver": 0}, {"calibrate": True}, {"one_vs_one": True}])
def test_the_best_labels(keywords, shell):
    X, y = make_data(0, n=120, n_classes=4)
    write_libsvm("a", X, y)
    (model := pylinear.train(X, y, **keywords)).save("m")
    has_chances = keywords.keys() & {"solver", "calibrate"}
    values = (model.probabilities if has_chances else model.scores)(X)[:, model.labels.argsort()]
    printed = json.loads(shell("pylinear-predict --top 2 --json a m out").stdout)
    assert printed["top_accuracy"] == pytest.approx(100 * top_k_accuracy_score(y, values, k=2))
    written = np.loadtxt("out")
    assert_array_equal(written[:, ::2], np.argsort(-values)[:, :2] + 1)
    assert_allclose(written[:, 1::2], -np.sort(-values)[:, :2], rtol=1e-5)
    assert_allclose(np.stack(model.top(X, 2), axis=2).reshape(-1, 4), written, rtol=1e-5)
    assert "two classes" in shell("pylinear-predict --threshold 0 a m", 1).stderr


def test_the_best_text_labels(shell):
    rows = [f"{x + n / 9},{name}" for x, name in enumerate(["a b", "c", "d"]) for n in range(5)]
    Path("a.csv").write_text("\n".join(["x,kind", *rows]))
    shell("pylinear-train -s 0 --softmax --label kind a.csv m")
    assert "Top-5 accuracy = 100% (15/15)" in shell("pylinear-predict --top 5 a.csv m out").stdout
    shell("pylinear-predict --top 5 a.csv m out.csv")
    header, *table = csv.reader(Path("out.csv").read_text().splitlines())
    assert header[:3] == ["kind 1", "probability 1", "kind 2"]
    assert table == list(map(shlex.split, Path("out").read_text().splitlines()))
    assert table[0][::2] == ["a b", "c", "d"]

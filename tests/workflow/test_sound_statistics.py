"""Figures and predictions that must not mislead."""

import json
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import write_libsvm
from scipy import sparse
from scipy.spatial.distance import cdist

import pylinear
from pylinear.errors import PylinearError, PylinearWarning
from pylinear.features.distances import automatic_sigma
from pylinear.formats.models import load_model
from pylinear.matrix import Dense
from pylinear.pictures.plane import plane_for


def disc(n_rows=400):
    X = np.random.default_rng(0).uniform(-1, 1, (n_rows, 2))
    return X, np.where((X**2).sum(axis=1) < 0.5, 1, -1)


@pytest.mark.parametrize("outlier", [1e4, -4e9, 1e300])
@pytest.mark.parametrize("place", [0, 399])
def test_an_outlier_does_not_move_sigma(outlier, place):
    X, _ = disc()
    expected = np.sort(cdist(X, X), axis=1)[:, 50].mean()
    X[place, 0] = outlier
    assert automatic_sigma(Dense(X).compressed()) == pytest.approx(expected, rel=0.01)


def test_a_mapped_search_crosses_the_plateau_of_small_C(shell):
    X = np.sin(np.arange(400)[:, None] * [1.7, 2.3] + [0, 1])
    write_libsvm("a", X, np.where((X**2).sum(axis=1) < 0.5, 1, -1))
    results = json.loads(
        shell("pylinear-train -s 0 --orf --components 64 -g .1 -C --json a").stdout
    )
    assert len({trial["score"] for trial in results["trials"][:3]}) == 1
    assert results["best"]["score"] > 93


def test_auc_compares_scores_of_one_model_only(shell):
    y = np.where(np.arange(100) < 10, 1, -1)
    write_libsvm("a", 0.01 * (np.sin(np.arange(100) * 1.7) + 2.5 * (y > 0))[:, None], y)
    assert shell("pylinear-train -B 1 -v 5 --metric auc a").stdout.endswith("AUC = 1\n")
    assert shell("pylinear-train -q -B 1 --grid c=1 --metric auc a").stdout.endswith("auc = 1\n")
    assert "fewer folds" in shell("pylinear-train -v 100 --metric auc a", status=1).stderr


@pytest.mark.parametrize("scale", ["minmax", "standard"])
def test_rounding_noise_is_a_constant_but_a_small_real_spread_is_not(scale):
    x = disc()[0][:, 0]
    X = np.column_stack([1e9 + x, np.where(x > 0, 0.3, 0.1 + 0.2)])
    model = pylinear.train(X, x > 0, scale=scale, bias=1)
    assert model.weights[1, 0] == 0
    assert np.mean(model.predict(X + np.array([0, 0.01])) == (x > 0)) > 0.98


@pytest.mark.parametrize("cuts", [[1], [0, 1]])
def test_a_calibrated_model_predicts_its_most_probable_label(cuts):
    X = np.random.default_rng(0).standard_normal((400, 2))
    y = np.digitize(X[:, 0] + X[:, 1] / 2, cuts)
    model = pylinear.train(X[:, :1], y, calibrate=True)
    likeliest = model.labels[model.probabilities(X[:, :1]).argmax(axis=1)]
    assert_array_equal(model.predict(X[:, :1]), likeliest)
    assert (likeliest != model.labels[model.scores(X[:, :1]).argmax(axis=1)]).any()


@pytest.mark.parametrize("mapping", ["orf", "nystroem"])
def test_a_feature_that_training_lacked_is_distance_for_novelty(mapping, shell):
    X = np.column_stack([disc(200)[0], np.zeros(200)])
    model = pylinear.train(X, solver=21, nu=0.1, mapping=mapping, sigma=0.7)
    rows = np.array([[0, 0, 0, 0], [0, 0, 0.5, 0], [0, 0, 0.3, 0.4], [0, 0, 0, 1e200]])
    kernel_sums = model.scores(sparse.csr_array(rows))[:, 0] - model.intercepts
    assert_allclose(kernel_sums / kernel_sums[0], np.exp(-np.r_[0, 0.25, 0.25, np.inf] / 0.98))
    assert_allclose(model.scores(rows[:2, :3])[:, 0] - model.intercepts, kernel_sums[:2], 1e-5)
    model.save("m")
    write_libsvm("t", rows, np.ones(4))
    shell("pylinear-predict --scores t m out")
    assert_allclose(np.loadtxt("out", skiprows=1)[:, 1] - model.intercepts, kernel_sums, 1e-5)


@pytest.mark.parametrize("scale", [None, "standard", "minmax", "maxabs"])
@pytest.mark.parametrize("constant", [0, 7])
def test_leaving_a_constant_is_novel_under_any_scaling(scale, constant):
    X = np.column_stack([disc(200)[0], np.full(200, constant)])
    X[0, 2], weights = 500, np.arange(200) > 0
    model = pylinear.train(X, solver=21, nu=0.1, mapping="orf", scale=scale, sample_weight=weights)
    scores = model.scores([[0, 0, constant], [0, 0, 500]])[:, 0] - model.intercepts
    assert scores[1] < scores[0] / 2


def test_show_and_plot_do_not_depend_on_the_units_of_scaled_features(shell):
    X = np.random.default_rng(0).standard_normal((200, 3)) @ np.triu(np.ones((3, 3)))
    y, seen = X @ [3, 0, 1] > 0, []
    for units in ([1, 1, 1], [1e4, 1e-4, 1]):
        pylinear.train(X * units, y, scale="standard", eps=1e-9).save("m")
        heaviest = json.loads(shell("pylinear show --json m").stdout)["heaviest"]
        rows = Dense(X * units)
        points = (plane := plane_for(model := load_model("m"), rows)).coordinates(rows)
        assert_allclose(plane.scores(model, points), model.scores(rows), atol=1e-9)
        seen.append([*(f[key] for f in heaviest for key in ("index", "weight")), *points.ravel()])
    assert seen[0][0] == 1
    assert_allclose(*seen, atol=1e-3)


def test_files_that_count_differently_are_refused(shell):
    shell(r"printf '1 0:2 1:.1\n-1 0:-2 1:.1\n' > a; printf '1 1:2 2:.1\n' > t; pylinear-train a m")
    assert "count from 1" in shell("pylinear-predict t m out", status=1).stderr
    assert not Path("out").exists()
    shell("pylinear-predict --zero-based t m out; echo '1 1:2' | pylinear-predict - m")


def test_index_zero_is_the_first_column_of_an_array(shell):
    pylinear.train([[1, 0], [0, 1]], [5, 6]).save("m")
    zero_based = shell(r"printf '5 0:1\n6 1:1\n' | pylinear-predict -q --zero-based - m -")
    one_based = shell(r"printf '5 1:1\n6 2:1\n' | pylinear-predict -q - m -")
    assert zero_based.stdout == one_based.stdout == "5\n6\n"


def test_rows_without_a_label_are_predicted_but_not_scored(shell):
    shell(r"printf '1 1:1\n-1 1:-1\n' | pylinear-train - m")
    done = shell(r"printf '#N/A 1:1\n1 0:0.0\nNaN 1:-1\n1 1:1\n' | pylinear-predict - m -")
    assert (done.stdout, done.stderr) == ("1\n-1\n-1\n1\n", "Accuracy = 50% (1/2)\n")
    shell(r"printf '1:1 2:1\n1:2\n2:2\n' > a; pylinear-train -s 21 a one")
    shell("sed 's/^/1 /' a | pylinear-train -s 21 - other; cmp one other")


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [("-h 0", "leave"), ("-t 2", "--orf"), ("-t2", "--orf"), ("-b 1", "--calibrate"), ("-d 3", "")],
)
def test_libsvms_flags_are_refused_with_what_to_write(flags, remedy, shell):
    message = shell(f"pylinear-train {flags} data/pendigits m", status=1).stderr
    assert "LIBSVM" in message
    assert remedy in message


def test_h_alone_is_help(shell):
    assert shell("pylinear-train -s 0 -h").stdout.startswith("Usage")


@pytest.mark.parametrize(
    ("labels", "settings", "warning"),
    [
        (lambda X, y: y, {"bias": 1}, "constant.*--orf"),
        (lambda X, y: X[:, 0] / 20, {"solver": 11}, "constant.*smaller -p"),
        (lambda X, y: X[:, 0] + 100, {"solver": 13}, "constant.*intercept"),
        (lambda X, y: y, {"mapping": "orf", "sigma": 0.02}, "sigma = 0.02 is far below"),
        (lambda X, y: X[:, 0] > 0, {"mapping": "orf", "sigma": 9}, "sigma = 9 is far above"),
        (lambda X, y: np.rint(np.exp(4 * X[:, 0])), {"bias": 1}, "-s 11"),
    ],
)
def test_a_useless_job_gets_a_warning(labels, settings, warning):
    X, y = disc()
    with pytest.warns(PylinearWarning, match=warning):
        pylinear.train(X, labels(X, y), **settings)


def test_a_sound_job_gets_no_warning():
    X, y = disc(3000)
    rare = X[:, 0] > 0.99
    with warnings.catch_warnings(action="error"):
        pylinear.train(X, y, mapping="orf", sigma=0.1, components=64)
        pylinear.train(X, rare, bias=1, C=1000)
        pylinear.train(X, X[:, 0] + 4 * X[:, 1] ** 3 > 4, bias=1, class_weight="balanced")
        pylinear.train(X, np.ones(3000), solver=11)
        pylinear.train(np.eye(40).repeat(5, axis=0), np.arange(40).repeat(5))


def test_class_codes_with_a_long_tail_are_not_taken_for_quantities():
    sizes = np.random.default_rng(0).permutation(120 // np.arange(1, 61))
    with warnings.catch_warnings(action="error"):
        pylinear.train(np.eye(60).repeat(sizes, axis=0), np.arange(60).repeat(sizes))
    with pytest.warns(PylinearWarning, match="-s 11"):
        sizes.sort()
        pylinear.train(np.eye(60).repeat(sizes, axis=0), np.arange(60).repeat(sizes))


def test_few_landmarks_do_not_expand_wide_rows():
    X = sparse.eye_array(10_000, format="csr")
    tracemalloc.start()
    pylinear.train(X, np.arange(10_000) % 2, mapping="nystroem", components=8, sigma=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6  # the dense rows are 800 MB


def test_features_beyond_the_budget_are_refused(shell):
    rows = (" ".join(f"{(1 << 40) + 1000 * i + j}:1" for j in range(1000)) for i in range(800))
    Path("a").write_text("".join(f"{i % 2} {row}\n" for i, row in enumerate(rows)))
    assert "distinct features" in shell("pylinear-train --memory 16M a m", status=1).stderr


def test_a_model_too_large_to_unpack_is_refused(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "m.npz", weights=np.zeros(1 << 20))
    monkeypatch.setattr("pylinear.memory.available", lambda: 1 << 20)
    with pytest.raises(PylinearError, match=r"unpack to 8\.0 MB"):
        pylinear.load(tmp_path / "m.npz")

"""The commands as a script sees them."""

import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
from liblinear import liblinearutil
from matplotlib.image import imread
from reference import ALL_SOLVERS, make_data, write_libsvm
from scipy import sparse
from sklearn.metrics import confusion_matrix

import pylinear


@pytest.fixture
def small(shell):
    X, y = make_data(1, n_classes=3)
    write_libsvm("a", X, y)
    return X, y


def test_the_main_job(shell):
    shell("pylinear-train --orf data/pendigits model.npz")
    line = shell("pylinear-predict data/pendigits.t model.npz out").stdout
    y = np.array([row.split()[0] for row in Path("data/pendigits.t").read_text().splitlines()])
    correct = np.sum(y == Path("out").read_text().split())
    assert line == f"Accuracy = {correct / 3498 * 100:g}% ({correct}/3498)\n"
    assert correct > 0.975 * 3498


@pytest.mark.parametrize("solver", ALL_SOLVERS)
def test_liblinear_predicts_the_same_from_our_text_model(solver, shell):
    X, y = make_data(solver, n_classes=3)
    write_libsvm("a", X, y)
    shell(f"PYLINEAR_FORMAT=liblinear pylinear-train -s {solver} --scale minmax a")
    lines = shell("pylinear-predict a a.model out").stdout
    theirs = liblinearutil.load_model("a.model")
    predicted, (accuracy, mse, r2), _ = liblinearutil.predict(y, sparse.csr_matrix(X), theirs, "-q")
    np.testing.assert_allclose(np.loadtxt("out"), predicted, atol=1e-12)
    if solver in (11, 12, 13):
        assert lines == (
            f"Mean squared error = {mse:g} (regression)\n"
            f"Squared correlation coefficient = {r2:g} (regression)\n"
        )
    else:
        assert lines.startswith(f"Accuracy = {accuracy:g}% (")


def test_probabilities_are_liblinears(shell, small):
    X, y = small
    shell("pylinear-train -s 0 a m; pylinear convert m text --format liblinear")
    done = shell("pylinear-predict -b 1 a m -")
    theirs = liblinearutil.load_model("text")
    labels, _, chances = liblinearutil.predict(y, sparse.csr_matrix(X), theirs, "-q -b 1")
    rows = [" ".join(f"{v:g}" for v in (c, *row)) for c, row in zip(labels, chances, strict=True)]
    assert done.stdout.splitlines() == [" ".join(map(str, ["labels", *theirs.get_labels()])), *rows]
    assert done.stderr.startswith("Accuracy = ")


def test_weights_repeat_and_options_may_follow_names(shell, small):
    shell("pylinear-train a one -w1 2 -w+1 3 -B -1 -q; pylinear train -q -w1 6 a other")
    assert np.array_equal(pylinear.load("one").weights, pylinear.load("other").weights)
    done = shell("pylinear-train -q -w-7 2 a")
    assert (done.stdout, done.stderr) == (
        "",
        "WARNING: class label -7 specified in weight is not found\n",
    )


def test_gamma_is_another_way_to_give_sigma(shell, small):
    shell(
        "pylinear-train --rff -g 0.125 a one; pylinear-train --rff --sigma 2 a other; cmp one other"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-z 1", "unknown option: -z"),
        ("-s svm", "'svm' is not a valid integer"),
        ("-s 9", "ERROR: unknown solver type"),
        ("-c 0", "ERROR: C <= 0"),
        ("-c nan", "finite"),
        ("-e 0", "ERROR: eps <= 0"),
        ("-s 11 -p -1", "ERROR: p < 0"),
        ("-s 21 -n 1.5", "nu is 1.5"),
        ("-s 21 -B 1", "ONECLASS_SVM"),
        ("-R", "must specify -B 1"),
        ("-s 4 -B 1 -R", "-R option supported only"),
        ("-w1 -5", "weight of class 1"),
        ("-w 5", "whole label"),
        ("-v 1", "n must >= 2"),
        ("--sigma 3", "no effect"),
        ("--rff --fixed-norm", "no effect"),
        ("--metric f1", "no effect"),
        ("--rff --orf", "choose one"),
        ("--rff --format liblinear", "cannot hold a mapping"),
        ("--orf --components 1000000000", "needs"),
        ("-v 3 --metric mse", "does not fit"),
        ("-v 3 --metric logloss", "needs probabilities"),
        ("--grid c=1,x", "not like"),
        ("--grid c=0", "C <= 0"),
        ("--grid p=1", "no effect"),
        ("-C --plot a.doc", ".png"),
        ("-s 11 --calibrate", "needs classes"),
        ("--memory lots", "not a size"),
        ("-W data/pendigits", "line 1"),
        ("-W ''", "empty"),
        ("-v 3 --calibrate --metric auc", "no effect"),
        ("--grid c=1 --plot ./m", "same name"),
        ("surplus", "extra argument"),
    ],
)
def test_a_bad_option_is_one_line_and_leaves_the_old_model(options, message, shell, small):
    Path("m").write_text("old")
    done = shell(f"pylinear-train a m {options}", status=1)
    assert message in done.stderr
    assert done.stderr.count("\n") == 1
    assert Path("m").read_text() == "old"
    assert sorted(os.listdir()) == ["a", "data", "m"]


def test_a_missing_extra_is_named_before_any_work(shell):
    hide = "import sys; sys.modules['matplotlib'] = None; from pylinear.cli import train; train()"
    assert "`plot` extra" in shell(f'python -c "{hide}" -C --plot p.png missing', status=1).stderr


def test_no_arguments_print_the_usage(shell):
    for name in ("pylinear-train", "pylinear-predict", "python -m pylinear"):
        assert shell(name, status=1).stdout.startswith("Usage: ")
        assert shell(f"{name} --version").stdout == f"pylinear {pylinear.__version__}\n"


def test_shell_completion(shell):
    words = "COMP_WORDS='pylinear-train --sca' COMP_CWORD=1"
    assert (
        "--scale" in shell(f"{words} _PYLINEAR_TRAIN_COMPLETE=bash_complete pylinear-train").stdout
    )


def test_small_jobs_import_nothing_heavy(shell, small):
    timed = "PYTHONPROFILEIMPORTTIME=1"
    log = shell(f"{timed} pylinear-train --orf a m; {timed} pylinear-predict a m out").stderr
    assert "numpy" in log
    assert not any(name in log for name in ("scipy", "sklearn", "matplotlib", "threadpoolctl"))
    assert (
        "numpy"
        not in shell(f"{timed} pylinear-train --help; {timed} python -c 'import pylinear'").stderr
    )


def test_scores_report_and_json(shell, small):
    X, y = small
    shell("pylinear-train a m")
    model = pylinear.load("m")
    report = json.loads(shell("pylinear-predict --scores --report --json a m out").stdout)
    expected = np.c_[model.predict(X), model.scores(X)]
    np.testing.assert_allclose(np.loadtxt("out", skiprows=1), expected, rtol=1e-12)
    assert report["confusion_matrix"] == confusion_matrix(y, model.predict(X)).tolist()
    text = shell("pylinear-predict --report a m").stdout
    assert text.startswith("Accuracy = ")
    assert f"AUC = {report['auc']:g}\n" in text


def test_show(shell, small):
    shell("pylinear-train -s 6 -c 2 a m")
    heaviest = np.abs(pylinear.load("m").weights).max(axis=1).argmax() + 1
    assert json.loads(shell("pylinear show --json m").stdout)["heaviest"][0]["index"] == heaviest
    assert "C = 2.0" in shell("pylinear show m").stdout


@pytest.mark.parametrize(
    ("solver", "d", "n_classes", "options"),
    [
        (1, 2, 2, "--orf"),
        (4, 9, 3, ""),
        (0, 1, 2, ""),
        (3, 9, 2, ""),
        (13, 1, 2, ""),
        (21, 3, 2, ""),
    ],
)
def test_plot_draws_lines_and_colours(solver, d, n_classes, options, shell):
    write_libsvm("a", *make_data(solver, d=d, n_classes=n_classes))
    assert not shell(f"pylinear-train -s {solver} {options} a m; pylinear plot a m p.png").stderr
    inside = imread("p.png")[60:-110, 110:-40, :3]
    assert (inside.max(axis=2) < 0.3).sum() > 100
    assert (np.ptp(inside, axis=2) > 0.3).sum() > 100


def test_a_search_over_two_settings_is_a_heat_map(shell, small):
    shell("pylinear-train --rff --components 8 --grid c=1,2 --grid sigma=1,2 --plot p.svg a")
    assert "<image" in Path("p.svg").read_text()


def test_a_closed_pipe_ends_quietly(shell):
    shell("pylinear-train -s 0 data/pendigits m")
    assert not shell("pylinear-predict -b 1 data/pendigits m - | head -1", status=141).stderr


def test_a_terminal_gets_a_bar(shell):
    reader, terminal = pty.openpty()
    eager = "from pylinear.cli import common, train; common.REDRAW_SECONDS = 0; train()"
    subprocess.run(["python", "-c", eager, "data/pendigits", "m"], stderr=terminal, check=True)
    os.close(terminal)
    assert b"training [###" in os.read(reader, 1 << 16)
    os.close(reader)

import json
from pathlib import Path

import numpy as np
import pytest
from reference import write_libsvm

import pylinear
from pylinear.workflow.auto import choice, finish


def rings(n, seed=0, n_classes=2):
    X = np.random.default_rng(seed).normal(size=(n, 2))
    return X * [1, 1000], (n_classes * np.exp(-0.5 * (X * X).sum(axis=1))).astype(int)


def plane(n, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 20))
    return X, X.sum(axis=1) + 0.5 * random.normal(size=n)


def accuracy(model, X, y):
    return np.mean(model.predict(X) == y)


def test_it_finds_a_curved_boundary_in_mixed_units():
    model = pylinear.train(*rings(600, n_classes=3), auto=True)
    assert accuracy(model, *rings(1000, 1, 3)) > 0.95


def test_it_prefers_a_line_that_does_as_well():
    assert pylinear.train(*plane(500), solver=11, auto=True).info["mapping"] is None


@pytest.mark.parametrize(
    "given",
    [
        {"C": 7.0, "solver": 3},
        {"solver": 0, "scale": "minmax"},
        {"mapping": "sorf", "components": 32},
        {"mapping": "orf", "sigma": 0.7, "scale": "standard", "bits": 32},
        {"cells": 3, "one_vs_one": True, "bias": 2.0},
    ],
    ids=str,
)
def test_options_that_are_given_are_kept(given):
    model = pylinear.train(*rings(300, n_classes=3), auto=True, **given)
    assert given.items() <= model.info.items()
    assert accuracy(model, *rings(500, 1, 3)) > 0.85


def test_many_rows_go_to_cells_when_the_exact_kernel_is_dear(monkeypatch):
    """A chequerboard has more detail than a sample of the rows can show."""
    for module in (choice, finish):
        monkeypatch.setattr(module, "CHEAP_WIDTH", 100)
    monkeypatch.setattr(choice, "SETTLING_ROWS", 1000)
    monkeypatch.setattr(finish, "AFFORDABLE_WIDTH", 200)
    monkeypatch.setattr(finish, "CELL_ROWS", 300)
    X = np.random.default_rng(0).random((13_000, 2))
    y = (X * 14).astype(int).sum(axis=1) % 2
    model = pylinear.train(X[1000:], y[1000:], auto=True)
    assert model.info["cells"] == 40
    assert accuracy(model, X[:1000], y[:1000]) > 0.88


@pytest.mark.parametrize("n", [1, 2, 9])
def test_very_few_rows_still_give_a_model(n):
    X = np.arange(n)[:, None] + 1.0
    assert np.isfinite(pylinear.train(X, X[:, 0], solver=11, auto=True).predict(X)).all()


@pytest.mark.parametrize(
    "options",
    [
        "--auto -w1 2 -W weights --seed 3 --metric f1 a",
        "--auto --metric r2 a",
        "--orf --components 16 --cells 2 -s 13 a",
        "--auto --label Status --class-weight defaulted=2 --calibrate data/loans.csv",
    ],
)
def test_its_options_train_the_same_model_again(options, shell):
    write_libsvm("a", *rings(200))
    np.savetxt("weights", np.arange(200) % 3)
    words = json.loads(shell(f"pylinear-train --json {options} first").stdout)["options"]
    assert "--auto" not in words
    shell(f"pylinear-train {' '.join(words)} {options.split()[-1]} again")
    assert Path("first").read_bytes() == Path("again").read_bytes()


def test_validation_of_the_choice_reports_chance_on_noise(shell):
    random = np.random.default_rng(0)
    write_libsvm("a", random.random((400, 3)), random.integers(2, size=400))
    assert 42 < json.loads(shell("pylinear-train --auto -v 3 --json a").stdout)["score"] < 56


def test_it_stays_within_the_text_format(shell):
    write_libsvm("a", *rings(200, n_classes=3))
    output = shell("pylinear-train --auto --format liblinear a m").stdout
    assert "Validation Accuracy" in output
    assert Path("m").read_text().startswith("solver_type")


@pytest.mark.parametrize("options", ["-s 21", "-C", "--grid c=1,2", "--stratify"])
def test_what_it_cannot_go_with_is_refused(options, shell):
    write_libsvm("a", *rings(20))
    assert len(shell(f"pylinear-train --auto {options} a m", status=1).stderr.splitlines()) == 1

"""Leaving out the rare columns of an L1 problem must not change its optimum."""

import numpy as np
import pytest
from forcing import forced
from reference import optimum
from scipy import sparse

import pylinear
from pylinear.solvers.l1 import screening
from pylinear.solvers.plan import Method


def rare_words(n_classes):
    random = np.random.default_rng(n_classes)
    X = (random.random((150, 900)) < 3 / np.arange(3, 903)) * random.uniform(-0.3, 0.6, (150, 900))
    return sparse.csr_array(X), (X @ random.standard_normal((900, n_classes))).argmax(axis=1)


@pytest.fixture
def kept(monkeypatch):
    found, original = [], screening.columns_that_matter
    monkeypatch.setattr(
        screening, "columns_that_matter", lambda *given: found.append(original(*given)) or found[-1]
    )
    return found


@forced(Method.L1_BY_COLUMNS)
def test_the_screened_optimum_is_that_of_all_columns(kept):
    X, y = rare_words(2)
    info = pylinear.train(X, y, solver=6, C=2, eps=1e-6).info
    assert 0 < len(kept[0]) < X.shape[1] / 2
    assert info["objective"] == pytest.approx(optimum(6, X, y, C=2), rel=1e-6)


@forced(Method.L1_BY_COLUMNS)
@pytest.mark.parametrize(
    "options",
    [
        {"bias": 1, "free_bias": True},
        {"softmax": True},
        {"softmax": True, "bias": 1, "free_bias": True},
        {"class_weight": {0: 0.2, 1: 2}},
        {"sample_weight": np.resize([0, 0.5, 2], 150)},
        {"solver": 0, "l1_ratio": 0.7, "C": 1},
    ],
    ids=lambda options: " ".join(options),
)
def test_screening_changes_no_optimum(options, kept, monkeypatch):
    X, y = rare_words(3)
    options = {"solver": 6, "C": 1, "eps": 1e-5} | options
    screened = pylinear.train(X, y, **options)
    monkeypatch.setattr(screening, "MOST_KEPT", 0)
    whole = pylinear.train(X, y, **options)
    assert kept[0] is not None and kept[1] is None and whole.weights.any()
    assert screened.info["objective"] == pytest.approx(whole.info["objective"], rel=2e-6)

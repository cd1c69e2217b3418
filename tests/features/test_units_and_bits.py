import numpy as np
import pytest
from reference import make_data
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize

import pylinear
from pylinear.matrix import Dense
from pylinear.python.api import dataset_of
from pylinear.settings import Settings
from pylinear.workflow.preparation import fit_scaling

RANDOM = np.random.default_rng(0)
COUNTS = sparse.csr_array(RANDOM.poisson(5 / np.arange(1, 2001), (300, 2000)) * 1.0)
TABLE = np.c_[RANDOM.normal(size=(500, 3)) * [1e-3, 1, 1e5] + [0, 50, 0], RANDOM.random(500) < 0.2]


def scale_of(X):
    settings = Settings(scale="auto")
    scaling = fit_scaling(dataset_of(X, np.ones(X.shape[0]), None, settings), settings)
    return None if scaling is None else scaling.scale


@pytest.mark.parametrize(
    "X",
    [load_digits().data, normalize(COUNTS), COUNTS * 2.5, (COUNTS > 0) * 1.0],
    ids=["pixels", "tf-idf", "counts", "flags"],
)
def test_columns_in_one_unit_keep_it(X):
    assert scale_of(X) is None


def test_mixed_units_are_standardised_and_flags_are_not():
    np.testing.assert_allclose(scale_of(TABLE), [*(1 / TABLE[:, :3].std(axis=0)), 1])


def test_a_few_outliers_move_neither_the_scale_nor_sigma():
    spoilt, y = TABLE.copy(), TABLE[:, 0] > 0
    spoilt[:4] += np.diag([1, -1e9, 1e15, 99])
    np.testing.assert_allclose(scale_of(spoilt), scale_of(TABLE), rtol=0.02)
    sigmas = [
        pylinear.train(X, y, mapping="orf", components=8).info["sigma"] for X in (TABLE, spoilt)
    ]
    assert sigmas[1] == pytest.approx(sigmas[0], rel=0.05)


@pytest.mark.parametrize("solver", [11, 13])
def test_a_bare_mapping_does_not_care_for_the_units_of_columns_or_labels(solver):
    X, y = TABLE[:, :3], np.sin(1e3 * TABLE[:, 0]) + TABLE[:, 1]
    first = pylinear.train(X, y, solver=solver, mapping="orf").predict(X)
    X = X * [1e4, 1e-3, 1]
    second = pylinear.train(X, 1e4 * y + 1e8, solver=solver, mapping="orf").predict(X)
    assert np.std(first - y) < 0.2 * y.std()
    np.testing.assert_allclose((second - 1e8) / 1e4, first, atol=0.05)


def test_with_sigma_given_nothing_is_added():
    info = pylinear.train(TABLE, TABLE[:, 2] / 1e5, solver=11, mapping="orf", sigma=1e5).info
    assert (info["C"], info["p"], info["bias"], info["scale"]) == (1, 0.1, -1, None)


@pytest.mark.parametrize("n_targets", [1, 5, 30])
def test_rows_in_8_bits_act_as_their_values(n_targets):
    values = RANDOM.integers(-127, 128, (50, 70)).astype(np.int8)
    X, A = Dense(values, 0.03).with_bias(2), np.c_[0.03 * values, np.full(50, 2)]
    W, R = RANDOM.normal(size=(71, n_targets)), np.asfortranarray(RANDOM.random((50, n_targets)))
    np.testing.assert_allclose(X.dot(W), A @ W)
    np.testing.assert_allclose(X.transposed_dot(R), A.T @ R)
    np.testing.assert_allclose(X.column_squares(R), (A * A).T @ R)
    np.testing.assert_allclose(X.take(np.arange(9)).row_squares(), (A * A).sum(axis=1)[:9])
    np.testing.assert_allclose(X.grams(R[:, :1], np.float64)[0], A.T @ (R[:, :1] * A), atol=1e-9)


@pytest.mark.parametrize("solver", [0, 1, 4, 5])
def test_8_bits_hardly_change_a_model(solver):
    X, y = make_data(solver, n=300, n_classes=3)
    options = {"solver": solver, "mapping": "orf", "components": 64}
    full, narrow = (
        pylinear.train(X, y, bits=bits, **options).info["objective"] for bits in (32, 8)
    )
    assert narrow != full
    assert narrow == pytest.approx(full, rel=0.01)

"""Mappings against the kernel that they approximate, and scalings against scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import ALL_SOLVERS, make_data
from scipy import linalg, sparse, stats
from scipy.spatial.distance import cdist
from sklearn import preprocessing

import pylinear
from pylinear.features import fourier
from pylinear.features.distances import automatic_sigma
from pylinear.features.hadamard import Hadamard
from pylinear.matrix import Dense

MAPPINGS = ["rff", "orf", "sorf", "nystroem"]
WIDTH, SIGMA, N_DRAWS = 16, 3.0, 3000


def kernel_estimates(draw, z):
    """Of the kernel at distance z·σ, from many draws of as many frequencies as features."""
    pair = np.random.default_rng(0).standard_normal((2, WIDTH))
    pair[1] = pair[0] + z * SIGMA * pair[1] / np.linalg.norm(pair[1])
    mappings = (fourier.Fourier("", SIGMA, 0, draw(WIDTH, WIDTH, s)) for s in range(N_DRAWS))
    return np.array([np.dot(*mapping.transform(Dense(pair))) for mapping in mappings])


@pytest.mark.parametrize("z", [0.5, 1.0, 1.5])
def test_both_are_unbiased_rff_has_its_exact_variance_and_orf_a_lower_one(z):
    plain, orthogonal = (kernel_estimates(d, z) for d in (fourier.gaussian, fourier.orthogonal))
    for estimates in (plain, orthogonal):
        assert abs(estimates.mean() - np.exp(-(z**2) / 2)) < 4 * stats.sem(estimates)
    assert plain.var() == pytest.approx((1 - np.exp(-(z**2))) ** 2 / (2 * WIDTH), rel=0.1)
    assert orthogonal.var() < 0.8 * plain.var()


@pytest.mark.parametrize(("d", "count"), [(7, 17), (300, 20)])
def test_orthogonal_frequencies_come_in_blocks(d, count):
    W = fourier.orthogonal(d, count, seed=1, fixed_norm=True)
    assert W.shape == (d, count)
    for start in range(0, count, d):
        block = W[:, start : start + d]
        assert_allclose(block.T @ block / d, np.eye(block.shape[1]), atol=1e-5)


def test_orthogonal_frequencies_are_each_gaussian():
    W = fourier.orthogonal(4, 8000, seed=0)
    assert stats.kstest(W[0, ::4], "norm").pvalue > 0.01
    assert stats.kstest(np.linalg.norm(W, axis=0), stats.chi(4).cdf).pvalue > 0.01


@pytest.mark.parametrize(("d", "count", "density"), [(5, 9, 1), (100, 300, 1), (500, 600, 0.004)])
def test_sorf_is_three_hadamard_matrices_with_signs(d, count, density):
    X, _ = make_data(1, n=21, d=d, density=density)
    mapping = Hadamard.draw(SIGMA, 0, d, count)
    size = mapping.signs.shape[2]
    H = linalg.hadamard(size) / np.sqrt(size)
    W = np.vstack([(H * a) @ (H * b) @ (H * c) for a, b, c in mapping.signs])[:count, :d]
    phases = X @ W.T * np.sqrt(size) / SIGMA
    expected = np.c_[np.sin(phases), np.cos(phases)] / np.sqrt(count)
    rows = Dense(X) if density == 1 else Dense(X).compressed()
    assert_allclose(mapping.transform(rows), expected, atol=1e-5)


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize(("d", "density"), [(8, 1), (20_000, 0.001)])
def test_inner_products_approach_the_kernel(mapping, d, density):
    X, _ = make_data(1, n=60, d=d, density=density)
    rows = X + 1e9 if density == 1 else sparse.csr_array(X)
    features = pylinear.RandomFeatures(mapping, n_components=4001, sigma=4).fit_transform(rows)
    error = features @ features.T - np.exp(-cdist(X, X, "sqeuclidean") / 32)
    assert np.sqrt(np.mean(error**2)) < (1e-5 if mapping == "nystroem" else 0.02)


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("solver", ALL_SOLVERS)
def test_every_solver_works_on_mapped_rows(solver, mapping):
    X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    y = np.sign(X[:, 0] * X[:, 1])
    model = pylinear.train(X, y, solver=solver, mapping=mapping, components=40, sigma=0.5, C=10)
    if solver == 21:
        assert model.predict([[0, 0], [4, 4]]).tolist()[1] == -1
        assert np.mean(model.predict(X) == 1) == pytest.approx(0.5, abs=0.02)
    else:
        assert np.mean(np.sign(model.predict(X)) == y) > 0.9


def test_the_automatic_sigma():
    X, _ = make_data(1, n=400)
    expected = np.sort(cdist(X, X), axis=1)[:, 50].mean()
    for scale in (1e-200, 1, 1e200):
        assert automatic_sigma(Dense(X * scale).compressed()) == pytest.approx(expected * scale)
    assert automatic_sigma(Dense(np.repeat([[1.0], [4.0]], 200, axis=0)).compressed()) == 3
    for constant in (np.ones((1, 3)), np.ones((90, 3)), np.zeros((5, 0))):
        assert automatic_sigma(Dense(constant).compressed()) == 1


def test_a_huge_matrix_of_frequencies_is_refused():
    with pytest.raises(pylinear.PylinearError, match=r"1\.9 GB.*--nystroem"):
        pylinear.train(sparse.csr_array(np.ones((2, 10**6))), [1, 2], mapping="rff", components=512)


SCALERS = {
    "minmax": preprocessing.MinMaxScaler((-1, 1)),
    "maxabs": preprocessing.MaxAbsScaler(),
    "standard": preprocessing.StandardScaler(),
}


@pytest.mark.parametrize("scale", SCALERS)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("solver", "d"), [(1, 6), (3, 6), (4, 6), (6, 6), (5, 120), (21, 6)])
def test_scaling_in_the_model_equals_scaling_beforehand(solver, d, storage, scale):
    X, y = make_data(solver, n=80, d=d, density=0.4)
    X[:, 0] = 1e6 + np.arange(len(X))
    test = X[::-1] * 1.000001
    scaler, settings = SCALERS[scale].fit(X), {"solver": solver, "eps": 1e-10}
    expected = pylinear.train(scaler.transform(X), y, **settings).scores(scaler.transform(test))
    model = pylinear.train(storage(X), y, scale=scale, **settings)
    assert_allclose(model.scores(storage(test)), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("mapping", ["orf", "nystroem"])
def test_a_timestamp_among_sparse_features_changes_nothing(mapping):
    X, y = make_data(1, n=300, d=2000, density=0.005)
    X[:, 0] = 1 + np.arange(len(X)) % 3
    rows = [sparse.csr_array(X + offset * (np.arange(2000) == 0)) for offset in (0, 1.7e9)]
    near, far = (pylinear.train(r, y, mapping=mapping, components=50).info for r in rows)
    assert (far["sigma"], far["objective"]) == pytest.approx(
        (near["sigma"], near["objective"]), 2e-3
    )


def test_a_mapping_ignores_a_feature_of_left_out_rows():
    X, y = make_data(1)
    X[1:, 0] = 0
    model = pylinear.train(X, y, mapping="rff", sample_weight=np.arange(len(y)) > 0)
    assert_allclose(model.scores(X + np.eye(5)[0]), model.scores(X), atol=1e-5)


def test_sorf_maps_very_sparse_rows_whose_frequencies_would_not_fit(monkeypatch):
    X = sparse.eye_array(300, format="csr")
    model = pylinear.train(X, np.arange(300) % 2, mapping="sorf", components=64)
    expected = model.scores(X)
    del model._model.mapping._explicit
    monkeypatch.setattr(fourier, "MAX_MATRIX_BYTES", 100)
    assert_allclose(model.scores(X), expected, atol=1e-5)

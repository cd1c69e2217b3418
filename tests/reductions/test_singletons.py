"""Merging the columns that only one row has."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import objective_of
from scipy import sparse

import pylinear
from pylinear.matrix import Sparse
from pylinear.reductions import singletons


def rare_words(seed, n=40):
    random = np.random.default_rng(seed)
    is_stored = random.random((n, 600)) < np.r_[np.full(10, 0.3), np.full(590, 0.02)]
    X = is_stored * random.standard_normal(is_stored.shape)
    return X[:, X.any(axis=0)], random


@given(st.integers(0, 999), st.sampled_from([-1.0, 2.0]), st.sampled_from([1e-200, 1, 1e200]))
def test_scores_and_norms_are_kept(seed, bias, unit):
    A, random = rare_words(seed)
    rows = sparse.csr_array(A * unit)
    X = Sparse(rows.data, rows.indices, rows.indptr.astype(np.int64), A.shape[1]).with_bias(bias)
    merging = singletons.merge(X, 50)
    assert merging.X.shape[1] < 0.7 * X.shape[1]
    narrow, wide = (random.standard_normal((each.shape[1], 2)) for each in (merging.X, X))
    assert_allclose(X.dot(merging.expanded(narrow)), merging.X.dot(narrow), atol=1e-9 * unit)
    assert_allclose(merging.X.dot(merging.merged(wide)), X.dot(wide), atol=1e-9 * unit)
    assert np.linalg.norm(merging.expanded(narrow)) == pytest.approx(np.linalg.norm(narrow))


@pytest.mark.parametrize(
    "options",
    [{"solver": 4}, {"solver": 0, "softmax": True, "bias": 1, "free_bias": True}],
    ids=str,
)
def test_the_optimum_is_that_of_all_columns(options, monkeypatch):
    X, random = rare_words(0)
    rows, y, options = sparse.csr_array(X), random.integers(6, size=len(X)), options | {"eps": 1e-7}
    found, merge = [], singletons.merge
    monkeypatch.setattr(singletons, "merge", lambda *a: found.append(merge(*a)) or found[-1])
    merged = pylinear.train(rows, y, start=pylinear.train(rows, y, C=0.1, **options), **options)
    monkeypatch.setattr(singletons, "LEAST_SAVING", 2)
    whole = pylinear.train(rows, y, **options)
    assert found[1] and not found[2]
    assert_allclose(merged.weights, whole.weights, atol=1e-3)
    if options["solver"] == 4:
        assert objective_of(merged, 4, X, y) == pytest.approx(merged.info["objective"])

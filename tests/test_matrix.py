"""Every kind of matrix against the formulas that define its operations."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from pylinear.matrix import Dense, Sparse
from pylinear.matrix.blocks import Blocks
from pylinear.matrix.computed import Computed
from pylinear.matrix.shifted import Shifted
from pylinear.matrix.transpose import WithColumns

KINDS = ["dense", "sparse", "short indices", "shifted", "computed", "blocks"]


def negated(X):
    return Dense(-X.values)


def build(kind, A, dtype, random):
    A = A.astype(dtype)
    if kind == "dense":
        return Dense(A), A.astype(float)
    if kind == "computed":
        return Computed(Dense(-A), negated, A.shape[1]), A.astype(float)
    rows = sparse.csr_array(A)
    indices = rows.indices.astype(np.uint16 if kind == "short indices" else np.int32)
    X = Sparse(rows.data, indices, rows.indptr.astype(np.int64), A.shape[1])
    if kind == "blocks":
        bounds = [0, *sorted(random.integers(len(A) + 1, size=2).tolist()), len(A)]
        parts = [X.row_range(*span) for span in pairwise(bounds)]
        return Blocks(parts.__getitem__, bounds, A.shape[1], X.n_entries), A.astype(float)
    shift = random.standard_normal(A.shape[1])
    return (Shifted(X, shift), A + shift) if kind == "shifted" else (X, A.astype(float))


def check(kind, dtype, n, d, k, density, bias, seed):
    random = np.random.default_rng(seed)

    def draw(*shape, share=1.0):
        return random.standard_normal(shape) * (random.random(shape) < share)

    X, A = build(kind, draw(n, d, share=density), dtype, random)
    X = pickle.loads(pickle.dumps(X.with_bias(bias)))
    A = np.c_[A, np.full(n, bias)] if bias >= 0 else A
    W, R = draw(A.shape[1], k), np.asfortranarray(draw(n, k, share=random.choice([0.1, 1])))
    exact, rough = {"atol": 1e-8}, {"atol": 1e-5 * (n + 1) * (d + 1)}
    assert X.shape == A.shape
    assert_allclose(X.dot(W), A @ W, **exact)
    assert_allclose(X.transposed_dot(R), A.T @ R, **exact)
    assert_allclose(X.weighted_normal_dot(R, W), A.T @ (R * (A @ W)), **exact)
    assert_allclose(X.weighted_normal_dot(R, W, np.float32), A.T @ (R * (A @ W)), **rough)
    grams = np.array([A.T @ (weights[:, None] * A) for weights in R.T])
    assert_allclose(X.grams(R, np.float64), grams, **exact)
    assert_allclose(X.grams(R, np.float32), grams, **rough)
    assert_allclose(X.column_squares(R), (A**2).T @ R, **exact)
    assert_allclose(X.row_squares(), (A**2).sum(axis=1), **exact)
    assert_allclose(X.row_range(n // 3, n).dot(W), A[n // 3 :] @ W, **exact)
    rows = np.flatnonzero(random.random(n) < 0.5)
    assert_allclose(X.take(rows).dot(W), A[rows] @ W, **exact)
    if kind != "computed":
        twofold = WithColumns(X, lambda part: lambda: part)
        assert_allclose(twofold.dot(W), A @ W, **exact)
        assert_allclose(twofold.transposed_dot(R[:, :1]), A.T @ R[:, :1], **exact)


@pytest.mark.parametrize("kind", KINDS)
@given(
    dtype=st.sampled_from([np.float32, np.float64]),
    n=st.integers(0, 40),
    d=st.integers(0, 90),
    k=st.integers(1, 35),
    density=st.sampled_from([0, 0.1, 0.7, 1]),
    bias=st.sampled_from([-1.0, 0.0, 2.5]),
    seed=st.integers(0, 99),
)
def test_operations_match_their_formulas(kind, dtype, n, d, k, density, bias, seed):
    check(kind, dtype, n, d, k, density, bias, seed)


@pytest.mark.parametrize("kind", KINDS)
def test_operations_that_are_split_over_threads_and_blocks(kind):
    check(kind, np.float64, n=9000, d=130, k=3, density=0.6, bias=1.0, seed=0)


def test_gram_matrices_of_rows_that_targets_share():
    random = np.random.default_rng(0)
    A = random.standard_normal((6000, 150))
    R = random.choice([0, 0, 1, -1, 2.5], (5, 4))[random.integers(0, 5, len(A))]
    R[::7] *= random.random(R[::7].shape)
    expected = [A.T @ (weights[:, None] * A) for weights in R.T]
    assert_allclose(Dense(A).grams(R, np.float64), expected, atol=1e-8)

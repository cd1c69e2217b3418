"""Weighted Gram matrices by BLAS, from blocks of expanded rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pylinear import costs, parallel
from pylinear.arrays import Array, DType

BLAS_CALL_TIME = 2 * costs.CALL  # to expand a block, and to multiply it
FEW_ROWS = 200  # for which mirroring a symmetric product costs more than its symmetry saves
BLOCK_CELLS = 800_000  # of a block of expanded rows
SHARING_TIME = 5e6  # nanoseconds; less work is not worth searching for rows that targets share

Expand = Callable[[Array, DType, Array | float], Array]


class _Block(NamedTuple):
    """Each target j of `shares` gains shares[j]·Σ weightᵢ·xᵢxᵢᵀ."""

    rows: Array
    weights: Array  # of one sign, unless there are few
    shares: dict[int, float]


def add_by_blas(expand: Expand, R: Array, grams: Sequence[Array]) -> None:
    """grams[j] += Xᵀ diag(R[:, j]) X, where `expand(rows, dtype, scale)` gives scale ∘ X[rows]."""
    n_features, dtype = len(grams[0]), grams[0].dtype

    def multiply(block: _Block) -> tuple[Array, dict[int, float]]:
        rows, weights, shares = block
        if weights.min() < 0:
            X = expand(rows, dtype, 1.0)
            return np.dot(X.T, X * weights[:, None].astype(dtype)), shares
        X = expand(rows, dtype, np.sqrt(weights))
        return np.dot(X.T, X), shares  # `@` would hold the GIL for a small result

    time = int(np.count_nonzero(R)) * costs.row_blas_gram(n_features)
    for_each = parallel.stream if time > 10 * BLAS_CALL_TIME * len(grams) else map
    for product, shares in for_each(multiply, _blocks(R, n_features, time > SHARING_TIME)):
        for target, share in shares.items():
            add = np.add if share > 0 else np.subtract
            add(grams[target], product if abs(share) == 1 else abs(share) * product, grams[target])


def _blocks(R: Array, n_features: int, may_share: bool) -> Iterator[_Block]:
    most = max(BLOCK_CELLS // n_features, n_features // 2)

    def pieces(rows: Array) -> list[Array]:
        return np.array_split(rows, -(-len(rows) // most)) if len(rows) else []

    is_left = np.ones(len(R), bool)
    for rows in _shared_rows(R, n_features) if may_share and R.shape[1] > 1 else ():
        is_left[rows] = False
        shares = {j: weight for j, weight in enumerate(R[rows[0]].tolist()) if weight}
        yield from (_Block(piece, np.ones(len(piece)), shares) for piece in pieces(rows))
    for j, weights in enumerate(R.T):
        rows = np.flatnonzero((weights != 0) & is_left)
        if 0 < len(rows) < FEW_ROWS:
            yield _Block(rows, weights[rows], {j: 1})
            continue
        for sign in (1, -1):
            for piece in pieces(rows[sign * weights[rows] > 0]):
                yield _Block(piece, sign * weights[piece], {j: sign})


def _shared_rows(R: Array, n_features: int) -> Iterator[Array]:
    """Groups of equal rows of R whose Gram matrix is worth finding once, for all that use it.

    Classes that are alike have many of the same rows inside their margins.
    """
    n_users = np.count_nonzero(R, axis=1)
    rows = np.flatnonzero(n_users > 1)
    keys = (R @ np.sqrt(np.arange(len(R.T)) + np.pi))[rows]
    order = keys.argsort()
    starts = np.flatnonzero(np.diff(keys[order], prepend=np.nan, append=np.nan))
    firsts, sizes = rows[order[starts[:-1]]], np.diff(starts)
    saving = sizes * (n_users[firsts] - 1) * costs.row_blas_gram(n_features)
    cost = BLAS_CALL_TIME + n_features**2 * (1 + 0.4 * n_users[firsts])
    for group in np.flatnonzero(saving > cost):
        first, last = starts[group : group + 2]
        places = order[first:last]
        members = np.sort(rows[places])
        yield members[(R[members] == R[members[0]]).all(axis=1)]

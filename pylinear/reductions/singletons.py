"""Merging the columns that only one row has, which changes no optimum under the penalty ½‖w‖².

The optimal weights are a sum of multiples of rows. So the weights of a row's own columns are
proportional to its values there, and one column that holds those values' norm can stand for them
all. Most columns of a text collection with word pairs are of this kind.
"""

from typing import NamedTuple

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.matrix import Sparse

LEAST_SAVING = 0.3  # of the columns
BLOCK_CELLS = 1 << 16  # of weights, so that a block is scaled while it is in the cache


class Merging(NamedTuple):
    """Column j of the original rows is `shares[j]` times column `sources[j]` of X."""

    X: Sparse
    sources: Array
    shares: Array

    def merged(self, W: Array) -> Array:
        """Weights for X that give its rows the same scores. W is for the original rows."""
        out = np.zeros((self.X.shape[1], W.shape[1]))
        np.add.at(out, self.sources, self.shares[:, None] * W)
        return out

    def expanded(self, W: Array) -> Array:
        """The least weights for the original rows that give them the same scores."""
        out, size = np.empty((len(self.sources), W.shape[1])), BLOCK_CELLS // W.shape[1] + 1

        def fill(start: int, stop: int) -> None:
            for first in range(start, stop, size):
                span = slice(first, min(first + size, stop))
                np.multiply(W.take(self.sources[span], axis=0), self.shares[span, None], out[span])

        parallel.over_ranges(fill, len(out), out.size)
        return out


def merge(X: Sparse, n_scores: int) -> Merging | None:
    """None unless the weights that this saves, for so many scores, repay a copy of the entries."""
    least = max(LEAST_SAVING * X.shape[1], X.n_entries / n_scores, 1)
    if X.shape[1] < least:
        return None
    entries = np.flatnonzero((X.column_counts() == 1)[X.indices])
    is_first = np.diff(X.starts.searchsorted(entries, "right"), prepend=-1) > 0  # in its row
    firsts, others, groups = entries[is_first], entries[~is_first], is_first.cumsum() - 1
    if len(others) < least:
        return None

    values, columns = X.values.astype(np.float64), X.indices[entries]
    norms = np.hypot.reduceat(np.abs(values[entries]), np.flatnonzero(is_first))
    stays, shares = np.ones(X.shape[1], bool), np.ones(X.shape[1])
    stays[X.indices[others]] = False
    sources = np.cumsum(stays, dtype=np.int32) - 1
    sources[columns] = sources[X.indices[firsts]][groups]
    shares[columns] = values[entries] / np.where(norms, norms, 1)[groups]
    values[firsts] = norms
    indices, starts = (
        sources[np.delete(X.indices, others)],
        X.starts - others.searchsorted(X.starts),
    )
    rows = Sparse(np.delete(values, others), indices, starts, X.n_stored_columns - len(others))
    return Merging(rows.with_bias(X.bias), sources, shares)

"""Dual ascent on sparse rows plus a constant row, X = S + 1·μᵀ, without making them dense.

Ascent needs only the rows' inner products. With b = Sμ/‖μ‖ and a = b + ‖μ‖, those are
XXᵀ = SSᵀ + aaᵀ − bbᵀ. So it steps on the sparse rows [S, a, b], with a damping of −1 for b.
"""

import numpy as np

from pylinear.arrays import Array
from pylinear.matrix import Sparse
from pylinear.matrix.shifted import Shifted


class Widened:
    """The rows [S, a, b] and then any bias, as `X`; their weights are called *wide* here."""

    def __init__(self, rows: Shifted) -> None:
        S = rows.stored
        assert isinstance(S, Sparse)
        self.norm, first = float(np.linalg.norm(rows.shift)), S.n_stored_columns
        self.direction, self.added = rows.shift / self.norm, slice(first, first + 2)
        b, ends = S.dot(self.direction[:, None]), S.starts[1:].repeat(2)
        values = np.insert(S.values.astype(np.float64), ends, np.hstack([b + self.norm, b]).ravel())
        indices = np.insert(S.indices.astype(np.int32), ends, np.tile([first, first + 1], len(b)))
        starts = S.starts + 2 * np.arange(len(S.starts))
        self.X = Sparse(values, indices, starts, first + 2).with_bias(S.bias)
        self.signs = np.append(np.ones(first + 1), -1).astype(np.float32)  # of the stored columns

    def wide(self, W: Array) -> Array:
        """Wide weights with the same scores and the same norm."""
        along = self.direction @ W
        return np.insert(W, self.added.start, [along, -along], axis=0)

    def plain(self, W: Array) -> Array:
        """The inverse of `wide`."""
        along = W[self.added].sum(axis=0)
        return np.asarray(np.delete(W, self.added, axis=0) + np.outer(self.direction, along))

    def excess(self, W: Array) -> Array:
        """By how much the squares of each column of wide weights exceed those of the plain ones."""
        return np.asarray(2 * W[self.added][1] ** 2)

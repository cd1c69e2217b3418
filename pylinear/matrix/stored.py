"""What dense and sparse matrices share: all that compiled loops over their rows can do."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, partial
from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pylinear import costs, parallel
from pylinear._loops import matvec, products
from pylinear._loops.rows import Rows
from pylinear.arrays import Array, DType
from pylinear.matrix import grams
from pylinear.matrix.base import Matrix
from pylinear.matrix.layout import VECTOR_WIDTH, aligned_zeros, padded, padded_width

if TYPE_CHECKING:
    from pylinear.matrix.sparse import Sparse

GRAM_CELLS = 1 << 18  # of the Gram matrices that one pass fills, so that they stay in the cache
PARTIAL_SUM_WORK = 2  # entries' worth, to clear one value of a thread's own sums and to add it up


class Stored(Matrix):
    """Rows that compiled loops can read one at a time, as coordinate descent needs."""

    values: Array
    bias = -1.0

    @abstractmethod
    def _compile(self) -> Rows: ...

    @abstractmethod
    def take(self, rows: Array) -> Stored: ...

    @abstractmethod
    def compressed(self) -> Sparse:
        """A copy with float64 values and int32 indices, without the bias."""

    @abstractmethod
    def scaled(self, scale: Array, shift: Array) -> Stored:
        """X·scale + shift on the stored entries alone."""

    @cached_property
    def rows(self) -> Rows:
        return self._compile()

    @property
    def n_stored_columns(self) -> int:
        return self.shape[1] - (self.bias >= 0)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "rows"}

    def with_bias(self, bias: float) -> Self:
        widened = copy(self)
        widened.shape = (self.shape[0], self.n_stored_columns + (bias >= 0))
        widened.bias = bias
        return widened

    def dot(self, W: Array) -> Array:
        out = np.empty((self.shape[0], W.shape[1]), order="F")
        W = padded(W)

        def fill(start: int, stop: int) -> None:
            matvec.dot(self.rows, W, out, np.empty(W.shape[1]), start, stop)

        self._over_rows(fill, self._work(W.shape[1]))
        return out

    def transposed_dot(self, R: Array) -> Array:
        return self._accumulate(R, None)

    def weighted_normal_dot(self, R: Array, V: Array, dtype: DType = np.float64) -> Array:
        n_rows, n_features = self.shape
        # Measured: expanding a row pays if a third of it is stored, and it is not very short.
        if dtype != np.float32 or self.n_entries <= n_rows * max(n_features / 3, 48):
            return self._accumulate(R, V)
        shape, sizes = (R.shape[1], -(-n_features // 32) * 32), np.abs(V).max(axis=0)
        vectors = aligned_zeros(shape, np.float32)
        vectors[:, :n_features] = (V / np.where(sizes, sizes, 1)).T

        def add(X: Rows, out: Array, start: int, stop: int) -> None:
            sums, scratch = aligned_zeros(shape, np.float32), aligned_zeros(shape[1:], np.float32)
            products.add_by_target_roughly(X, R, vectors, sums, scratch, start, stop)
            out += sums

        return np.asarray(self._sum(add, (), shape, R.shape[1])[:, :n_features].T * sizes)

    def _accumulate(self, R: Array, V: Array | None) -> Array:
        n_features, n_targets = self.shape[1], R.shape[1]
        # Measured: all targets at once cost about as much as 1 + n_targets / 6 single ones.
        # Sums by target are laid out by target, and often have to be transposed afterwards.
        n_used = targets_per_row(R)
        transposing = n_features * (n_targets - 1) / (self.n_entries + 1)
        if n_used + transposing <= 1 + n_targets / 6:
            by_target = None if V is None else np.ascontiguousarray(V.T)
            shape = (n_targets, n_features)
            return self._sum(matvec.add_by_target, (R, by_target), shape, VECTOR_WIDTH * n_used).T
        return self._together(R, None if V is None else padded(V), squared=False)

    def column_squares(self, R: Array) -> Array:
        if R.shape[1] > 1:
            return self._together(R, None, squared=True)
        return self._sum(matvec.add_sizes, (R[:, 0], True), self.shape[1:], 1)[:, None]

    def column_sizes(self, r: Array) -> Array:
        """|X|ᵀr"""
        return self._sum(matvec.add_sizes, (r, False), self.shape[1:], 1)

    def _together(self, R: Array, V: Array | None, squared: bool) -> Array:
        n_features, n_targets = self.shape[1], R.shape[1]
        width = padded_width(n_features, n_targets)

        def add(X: Rows, out: Array, start: int, stop: int) -> None:
            products.add_together(X, R, V, squared, out, np.zeros(width), start, stop)

        return self._sum(add, (), (n_features, width), n_targets)[:, :n_targets]

    def row_squares(self, shares: Array | None = None) -> Array:
        """With float32 `shares`, each column's square counts for its own."""
        out = np.empty(self.shape[0])
        fill = partial(products.square_rows, self.rows, shares, out)
        self._over_rows(fill, self.n_entries)
        return out

    def add_grams(self, R: Array, out: Sequence[Array]) -> None:
        n_features, n_targets = self.shape[1], R.shape[1]
        row_length = self.n_entries / max(self.shape[0], 1)
        row_saving = costs.row_outer_product(costs.Shape(*self.shape, self.n_entries))
        row_saving -= costs.row_blas_gram(n_features)
        overhead = grams.BLAS_CALL_TIME - n_features**2  # the loop's sums are float64, and wider
        if len(R) * targets_per_row(R) * row_saving > overhead * n_targets:
            grams.add_by_blas(self.dense_rows, R, out)
            return
        count = max(GRAM_CELLS // max(n_features**2, 1), 1)

        def add(first: int) -> None:
            weights = R[:, first : first + count]
            shape = (weights.shape[1], n_features, n_features)
            sums = self._sum(products.add_outer_products, (weights,), shape, shape[0] * row_length)
            for gram, part in zip(out[first:], sums, strict=False):
                gram += part

        parallel.each(add, range(0, n_targets, count))

    def dense_rows(self, rows: Array, dtype: DType, scale: Array | float = 1.0) -> Array:
        """X[rows] as a new array, with each row multiplied by its `scale`."""
        block = np.empty((len(rows), self.shape[1]), dtype)
        products.expand(self.rows, rows.astype(np.int64), scale * np.ones(len(rows)), block)
        return block

    def column_counts(self) -> Array:
        counts = np.zeros(self.shape[1], np.int64)
        products.count_columns(self.rows, counts, 0, self.shape[0])
        return counts

    def spans(self, work: float) -> list[tuple[int, int]]:
        """The rows in equal parts, one for each thread that the work repays."""
        return list(pairwise(self._bounds(parallel.n_parts(self.shape[0], work))))

    def _bounds(self, n_parts: int) -> list[int]:
        return [self.shape[0] * part // n_parts for part in range(n_parts + 1)]

    def _over_rows(self, fill: Callable[[int, int], None], work: float) -> None:
        parallel.over_ranges(fill, self.shape[0], work)

    def _work(self, n_targets: float) -> float:
        return self.n_entries * (1 + n_targets / VECTOR_WIDTH)

    def _sum(
        self, loop: Any, arguments: tuple[Any, ...], shape: tuple[int, ...], n_targets: float
    ) -> Array:
        """Run a loop that adds into an array of `shape`; each thread has an array of its own."""

        def part(start: int, stop: int) -> Array:
            out = aligned_zeros(shape)
            loop(self.rows, *arguments, out, start, stop)
            return out

        work = self._work(n_targets)
        repaid = parallel.MIN_TASK_WORK * work / (PARTIAL_SUM_WORK * prod(shape) or 1)
        total, *others = parallel.each(lambda span: part(*span), self.spans(min(work, repaid)))

        def add(start: int, stop: int) -> None:
            for other in others:
                total.reshape(-1)[start:stop] += other.reshape(-1)[start:stop]

        parallel.over_ranges(add, total.size, total.size * len(others))
        return total


def targets_per_row(R: Array) -> float:
    """About how many entries in a row of R are not 0."""
    sample = R[:: len(R) // 256 + 1]
    return np.count_nonzero(sample) / max(len(sample), 1)

"""Rows in consecutive blocks, of which only those in use are in memory."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import pairwise
from operator import iadd

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.matrix.base import Matrix
from pylinear.matrix.stack import stacked
from pylinear.matrix.stored import Stored


class Blocks(Matrix):
    """`fetch(b)` gives the rows from `bounds[b]` up to `bounds[b + 1]`, whatever their own bias."""

    def __init__(
        self,
        fetch: Callable[[int], Stored],
        bounds: Sequence[int],
        n_stored_columns: int,
        n_entries: int,
        bias: float = -1.0,
    ) -> None:
        self._fetch, self.bounds, self.bias = fetch, bounds, bias
        self.n_stored_columns, self.n_entries = n_stored_columns, n_entries
        self.shape = (bounds[-1], n_stored_columns + (bias >= 0))
        self.spans = [slice(*span) for span in pairwise(bounds)]

    @classmethod
    def of(cls, X: Stored) -> Blocks:
        return cls(lambda _: X, [0, X.shape[0]], X.n_stored_columns, X.n_entries, X.bias)

    def block(self, number: int) -> Stored:
        X = self._fetch(number)
        return X if X.bias == self.bias else X.with_bias(self.bias)

    def each[Result](self, function: Callable[[Stored, slice], Result]) -> Iterator[Result]:
        """Yield `function(block, its rows)` in order, with one block for each thread at a time."""

        def call(number: int) -> Result:
            return function(self.block(number), self.spans[number])

        if len(self.spans) == 1:
            return map(call, [0])
        return parallel.stream(call, range(len(self.spans)), ahead=1)

    def dot(self, W: Array) -> Array:
        return _joined([scores.T for scores in self.each(lambda X, _: X.dot(W))]).T

    def transposed_dot(self, R: Array) -> Array:
        return self._sum(lambda X, rows: X.transposed_dot(R[rows]))

    def add_grams(self, R: Array, out: Sequence[Array]) -> None:
        for number, rows in enumerate(self.spans):
            self.block(number).add_grams(R[rows], out)

    def column_squares(self, R: Array) -> Array:
        return self._sum(lambda X, rows: X.column_squares(R[rows]))

    def row_squares(self, shares: Array | None = None) -> Array:
        return _joined(list(self.each(lambda X, _: X.row_squares(shares))))

    def column_counts(self) -> Array:
        return self._sum(lambda X, _: X.column_counts())

    def row_range(self, start: int, stop: int) -> Blocks:
        return self.take(np.arange(start, stop))

    def take(self, rows: Array) -> Blocks:
        """`rows` ascend, and are copied only as each block is used."""
        bounds = rows.searchsorted(self.bounds).tolist()

        def fetch(number: int) -> Stored:
            own = rows[bounds[number] : bounds[number + 1]]
            return self._fetch(number).take(own - self.bounds[number])

        n_entries = self.n_entries * len(rows) // max(self.shape[0], 1)
        return Blocks(fetch, bounds, self.n_stored_columns, n_entries, self.bias)

    def gathered(self, rows: Array) -> Stored:
        """A copy of these ascending rows, in one piece."""
        taken = self.with_bias(-1).take(rows)
        parts = [taken.block(b) for b, span in enumerate(taken.spans) if span.start < span.stop]
        return stacked(parts).with_bias(self.bias)

    def with_bias(self, bias: float) -> Blocks:
        return Blocks(self._fetch, self.bounds, self.n_stored_columns, self.n_entries, bias)

    def _sum(self, function: Callable[[Stored, slice], Array]) -> Array:
        total: Array = reduce(iadd, self.each(function))
        return total


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

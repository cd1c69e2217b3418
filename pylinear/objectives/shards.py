"""Training rows as the solvers see them."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.backends import Local, Partitioned
from pylinear.costs import Shape
from pylinear.matrix import ENTRY_BYTES, Matrix, Stored
lazy from pylinear.matrix.blocks import Blocks
lazy from pylinear.matrix.computed import Computed
lazy from pylinear.matrix.shifted import Shifted

EMPTY_FOLD = "every training row of a fold has weight 0; use fewer folds"
COPIED_BYTES = 1 << 25  # of rows, that all folds together may hold besides the original
# Solvers plan with no less and, unless the rows are larger, no more than this. So small jobs, and
# all jobs with memory to spare, make the same choices however much happens to be free.
WORKING_BYTES = (1 << 25, 1 << 30)


class Examples(NamedTuple):
    """All that is known of some rows but their features. A row of weight 0 is not trained on."""

    y: Array
    weights: Array | None = None
    start: int = 0  # the number of the first row in the whole data set
    ranks: Array | None = None  # each row's place in a shuffled order, if it is not the file's

    @property
    def shape(self) -> tuple[int]:
        return (len(self.y),)

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self.y))

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def total_weight(self) -> float:
        return float(self.row_weights.sum())

    def take(self, rows: Array | slice) -> Examples:
        """The labels and weights of these rows, as a data set of their own."""
        return Examples(self.y[rows], None if self.weights is None else self.weights[rows])

    def row_range(self, start: int, stop: int) -> Examples:
        weights, ranks = (None if a is None else a[start:stop] for a in (self.weights, self.ranks))
        return Examples(self.y[start:stop], weights, self.start + start, ranks)


class Shards(NamedTuple):
    X: Partitioned[Matrix]
    examples: Partitioned[Examples]
    n_rows: int
    n_columns: int
    n_entries: int
    spare_bytes: float  # what a solver may use besides

    @property
    def shape(self) -> Shape:
        return Shape(self.n_rows, self.n_columns, self.n_entries)

    @property
    def working_bytes(self) -> float:
        """The memory that a solver plans with."""
        least, most = WORKING_BYTES
        return min(max(self.spare_bytes, least), max(most, ENTRY_BYTES * self.n_entries))

    def thinned(self, factor: int) -> Shards:
        """About one row in `factor`, each counted that many times."""
        X = self.X.derive(_thinned_rows, self.examples, factor).cached()
        examples = self.examples.derive(_thinned_examples, factor)
        n_rows, n_entries = self.n_rows // factor, self.n_entries // factor
        return self._replace(X=X, examples=examples, n_rows=n_rows, n_entries=n_entries)

    def compacted(self) -> Shards:
        """Without the rows of weight 0, if each fold can afford a copy of the rest."""
        X, examples = self.X.whole, self.examples.whole
        if X is None or examples is None or examples.weights is None:
            return self
        rows = np.flatnonzero(examples.weights)
        room = COPIED_BYTES * (1 - len(rows) / self.n_rows)
        if not len(rows) or ENTRY_BYTES * self.n_entries + 24 * self.n_rows > room:
            return self
        return self._replace(
            X=Local.of(X.take(rows)),
            examples=Local.of(examples.take(rows)),
            n_rows=len(rows),
            n_entries=self.n_entries * len(rows) // self.n_rows,
        )

    def joined(self) -> Shards:
        """As one shard, whose labels are in memory. Its rows still take turns there."""
        X, examples = self.X, self.examples
        if X.whole is not None:
            return self
        assert isinstance(X, Local)
        parts = examples.sum(lambda part: [part])
        bounds = np.cumsum([0, *(len(part.y) for part in parts)]).tolist()
        shift = reduce(_either, X.sum(_shifts), None)
        bias = _stored_part(X.pieces[0]().row_range(0, 1), None).bias
        shape = bounds, self.n_columns - (bias >= 0), self.n_entries
        blocks = Blocks(lambda number: _stored_part(X.pieces[number](), shift), *shape, bias)
        y, weights = np.concatenate([part.y for part in parts]), None
        if parts[0].weights is not None:
            weights = np.concatenate([part.row_weights for part in parts])
        whole = blocks if shift is None else Shifted(blocks, shift)
        return self._replace(X=Local.of(whole), examples=Local.of(Examples(y, weights)))

    def parted(self, values: Array) -> Partitioned[Array]:
        """Values with a row for each row of `joined`, in Fortran order and in these shards."""
        if self.X.whole is not None:
            return Local.of(np.asfortranarray(values))
        return self.examples.derive(lambda part: np.asfortranarray(values[part.span]))

    def is_stored(self) -> bool:
        """Whether compiled loops in this process can read every shard's rows as they are."""
        return isinstance(self.X, Local) and not self.X.sum(lambda X: not isinstance(X, Stored))

    def in_memory(self) -> tuple[Stored, Examples] | None:
        """The rows, if they can be visited one at a time in any order."""
        X, examples = self.X.whole, self.examples.whole
        return (X, examples) if isinstance(X, Stored) and examples is not None else None


def _shifts(X: Matrix) -> list[Array]:
    return [X.shift] if isinstance(X, Shifted) else []


def _either(first: Array | None, second: Array) -> Array:
    return second if first is None else np.where(first, first, second)


def _stored_part(X: Matrix, shift: Array | None) -> Stored:
    """X − shift. Where a shard's column has no zeros, its entries have taken that shift in."""
    part, own = (X.stored, X.shift) if isinstance(X, Shifted) else (X, 0)
    part = part.stored() if isinstance(part, Computed) else part
    assert isinstance(part, Stored)
    if shift is None or not (excess := (own - shift)[: part.n_stored_columns]).any():
        return part
    return part.with_bias(-1).scaled(np.ones(len(excess)), excess)


def _kept_rows(examples: Examples, factor: int) -> Array:
    """By a hash of the row number, so as not to fall in step with a period in the file."""
    numbers = np.arange(examples.start, examples.span.stop).astype(np.uint32)
    return np.flatnonzero(numbers * np.uint32(2246822519) < 2**32 // factor)


def _thinned_rows(X: Matrix, examples: Examples, factor: int) -> Matrix:
    return X.take(_kept_rows(examples, factor))


def _thinned_examples(examples: Examples, factor: int) -> Examples:
    rows = _kept_rows(examples, factor)
    return Examples(examples.y[rows], factor * examples.row_weights[rows], examples.start // factor)

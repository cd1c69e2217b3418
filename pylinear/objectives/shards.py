"""Training rows as the solvers see them."""

from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.costs import Shape
from pylinear.matrix import ENTRY_BYTES, Matrix, Stored
from pylinear.places import Local, Spread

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
    X: Spread[Matrix]
    examples: Spread[Examples]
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

    def in_memory(self) -> tuple[Stored, Examples] | None:
        """The rows, if they can be visited one at a time in any order."""
        X, examples = self.X.whole, self.examples.whole
        return (X, examples) if isinstance(X, Stored) and examples is not None else None


def _kept_rows(examples: Examples, factor: int) -> Array:
    """By a hash of the row number, so as not to fall in step with a period in the file."""
    numbers = np.arange(examples.start, examples.span.stop).astype(np.uint32)
    return np.flatnonzero(numbers * np.uint32(2246822519) < 2**32 // factor)


def _thinned_rows(X: Matrix, examples: Examples, factor: int) -> Matrix:
    return X.take(_kept_rows(examples, factor))


def _thinned_examples(examples: Examples, factor: int) -> Examples:
    rows = _kept_rows(examples, factor)
    return Examples(examples.y[rows], factor * examples.row_weights[rows], examples.start // factor)

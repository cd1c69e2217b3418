"""Training rows as the solvers see them."""

from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.matrix import Matrix, Stored
from pylinear.places import Spread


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

    def row_range(self, start: int, stop: int) -> "Examples":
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
    def row_length(self) -> float:
        return self.n_entries / self.n_rows

    def in_memory(self) -> tuple[Stored, Examples] | None:
        """The rows, if they can be visited one at a time in any order."""
        X, examples = self.X.whole, self.examples.whole
        return (X, examples) if isinstance(X, Stored) and examples is not None else None

"""Training rows, in whichever place they fit."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.backends import Local, Partitioned
from pylinear.errors import PylinearError
from pylinear.formats.libsvm import Table
from pylinear.matrix import Stored
from pylinear.objectives.shards import Examples

if TYPE_CHECKING:
    from pylinear.features.encoding import Encoding


class Dataset(NamedTuple):
    X: Partitioned[Stored]
    examples: Partitioned[Examples]
    n_rows: int
    n_entries: int
    feature_ids: Array
    index_range: tuple[int, int]
    budget: float  # bytes, for each process that holds shards
    from_arrays: bool = False  # the indices are only the positions of columns
    encoding: Encoding | None = None  # if the rows are a table's

    @property
    def has_gaps(self) -> bool:
        """Whether some values are means, which each fold must find for itself."""
        return bool(self.encoding and self.encoding.flagged)

    def label_name(self, label: int) -> int | str:
        return self.encoding.classes[label] if self.encoding and self.encoding.classes else label

    @classmethod
    def of(cls, table: Table, budget: float) -> Dataset:
        assert table.y is not None
        X, examples = Local.of(table.X), Local.of(Examples(table.y))
        return cls(X, examples, len(table.y), table.X.n_entries, *table[2:], budget)

    def weighted(self, weights: Array) -> Dataset:
        if len(weights) != self.n_rows:
            raise PylinearError(
                f"there are {len(weights)} row weights for {self.n_rows} rows; give one per row"
            )
        if not weights.any():
            raise PylinearError("every row weight is zero, which leaves nothing to train on")
        return self._replace(examples=self.examples.derive(_with_weights, weights))


def _with_weights(examples: Examples, weights: Array) -> Examples:
    return examples._replace(weights=np.ascontiguousarray(weights[examples.span], np.float64))

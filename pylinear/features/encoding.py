"""A table's columns as features: the numbers, then their gap flags, then one per text value."""

import json
import math
from typing import Any, NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.matrix import Dense, Sparse, Stored

MIN_DENSITY = 0.75  # from here on, dense rows take no more memory than sparse ones
UNSEEN = -1  # the code of a value that training never saw


class NumberColumn(NamedTuple):
    name: str
    mean: float  # fills a gap
    has_gaps: bool  # in training, so that a feature flags them
    is_date: bool


class TextColumn(NamedTuple):
    name: str
    values: list[str]


class Encoding(NamedTuple):
    """Columns are in the order of their names, so that a file's own order changes nothing."""

    numbers: list[NumberColumn]
    texts: list[TextColumn]
    label: str  # the column's name, or "" for none
    classes: list[str]  # text labels in sorted order, which the model knows as 0, 1, …
    left_out: dict[str, str]  # the reason, for each column that was found to be of no use
    n_unlabelled: int  # rows left out of training
    n_unnamed: int  # the width of a training file that had no header, or else 0
    delimiter: str  # of the training file, if it was text
    decimal: str  # its decimal mark, if that was given or seen

    @property
    def flagged(self) -> list[int]:
        return [place for place, column in enumerate(self.numbers) if column.has_gaps]

    @property
    def n_features(self) -> int:
        return len(self.numbers) + len(self.flagged) + sum(len(c.values) for c in self.texts)

    @property
    def is_dense(self) -> bool:
        return len(self.numbers) + len(self.texts) >= MIN_DENSITY * self.n_features

    def feature_names(self) -> list[str]:
        return [
            *(column.name for column in self.numbers),
            *(f"{column.name} is missing" for column in self.numbers if column.has_gaps),
            *(
                f"{c.name} = {v}" if v else f"{c.name} is empty"
                for c in self.texts
                for v in c.values
            ),
        ]

    def facts(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "numbers": [column.name for column in self.numbers],
            "categories": {column.name: len(column.values) for column in self.texts},
            "left_out": self.left_out,
            "unlabelled_rows": self.n_unlabelled,
        }

    def rows(self, numbers: Array, codes: Array) -> Stored:
        """From (columns, rows) of numbers with NaN for a gap, and of places among the values.

        Sparse rows store every number, even a 0, so that number j is a row's entry j.
        """
        (n_numbers, n_rows), gaps = numbers.shape, np.isnan(numbers)
        if gaps.any():
            numbers = np.where(gaps, np.array([[column.mean] for column in self.numbers]), numbers)
        # A flag is a text column of one value. In either, a code's feature is an offset plus it.
        codes = np.vstack([np.where(gaps[self.flagged], np.int32(0), np.int32(UNSEEN)), codes])
        sizes = [*(1 for _ in self.flagged), *(len(column.values) for column in self.texts)]
        offsets = np.cumsum([n_numbers, *sizes], dtype=np.int32)[:-1, None]
        n_features = self.n_features
        if self.is_dense:
            block = np.empty((n_rows, n_features))
            block[:, :n_numbers], block[:, n_numbers:] = numbers.T, 0
            block[np.nonzero(codes != UNSEEN)[1], (offsets + codes)[codes != UNSEEN]] = 1
            return Dense(block)
        shape = (n_rows, n_numbers + len(codes))
        values, is_stored = np.ones(shape), np.ones(shape, bool)
        indices = np.empty(shape, np.uint16 if n_features <= 1 << 16 else np.int32)
        values[:, :n_numbers], indices[:, :n_numbers] = numbers.T, np.arange(n_numbers)
        indices[:, n_numbers:], is_stored[:, n_numbers:] = (offsets + codes).T, (codes != UNSEEN).T
        starts = np.r_[0, (n_numbers + np.count_nonzero(codes != UNSEEN, axis=0)).cumsum()]
        return Sparse(values[is_stored], indices[is_stored], starts, n_features)

    def to_array(self) -> Array:
        """JSON in UTF-8, where a column is an object."""
        columns: dict[str, Any] = {"numbers": self.numbers, "texts": self.texts}
        objects = {key: [column._asdict() for column in part] for key, part in columns.items()}
        return np.frombuffer(json.dumps(self._asdict() | objects).encode(), np.uint8)

    @classmethod
    def restore(cls, array: Array, n_features: int, labels: Array) -> Encoding:
        """Raises ValueError unless it is whole, and fits the model's features and labels."""
        try:
            fields = json.loads(array.tobytes())
            numbers = [NumberColumn(**column) for column in fields["numbers"]]
            texts = [TextColumn(**column) for column in fields["texts"]]
            encoding = cls(**fields | {"numbers": numbers, "texts": texts})
            is_sound = encoding._is_typed() and encoding.n_features == n_features > 0
        except KeyError, TypeError, ValueError, RecursionError:
            is_sound = False
        if not is_sound or (
            encoding.classes and not set(labels) <= {*range(len(encoding.classes))}
        ):
            raise ValueError("'encoding' is invalid, or does not fit the rest")
        return encoding

    def _is_typed(self) -> bool:
        def are(values: Any, *types: type) -> bool:
            return tuple(map(type, values)) == types

        return (
            are(self, list, list, str, list, dict, int, int, str, str)
            and all(are(c, str, float, bool, bool) and math.isfinite(c.mean) for c in self.numbers)
            and all(are(c, str, list) and {*map(type, c.values)} == {str} for c in self.texts)
            and {*map(type, [*self.classes, *self.left_out.values()])} <= {str}
            and self.decimal in ("", ".", ",")
        )

"""A model whose labels are not whole numbers, as an estimator's may be."""

from typing import Literal

import numpy as np

from pylinear import model as models
from pylinear.arrays import Array
from pylinear.python import api
from pylinear.python.inputs import LARGEST_WHOLE
lazy from pylinear.features.encoding import Encoding, NumberColumn


def are_numbers(labels: Array) -> bool:
    """Whether a libsvm file could hold these sorted labels."""
    if labels.dtype.kind not in "biuf":
        return False
    return bool(-LARGEST_WHOLE <= labels[0].item() <= labels[-1].item() <= LARGEST_WHOLE)


class NamedModel(api.Model):
    """It predicts `names` for arrays. Only a table has text labels, so it is saved as a table's."""

    def __init__(
        self,
        model: models.Model,
        threads: int | None,
        names: Array,
        columns: Array | None,
        means: Array | None,
    ) -> None:
        """The labels of `model` are positions in `names`. The columns' means will fill gaps."""
        super().__init__(model, threads)
        self._names, self._columns, self._means = names, columns, means

    def save(self, path: api.Path, format: Literal["npz", "liblinear"] = "npz") -> None:
        width = self.n_features
        columns = range(1, width + 1) if self._columns is None else self._columns
        means = np.zeros(width) if self._means is None else self._means
        numbers = zip(map(str, columns), means.tolist(), strict=True)
        encoding = Encoding(
            numbers=[NumberColumn(name, mean, False, False) for name, mean in numbers],
            texts=[],
            label="",
            classes=list(map(str, self._names)),
            left_out={},
            n_unlabelled=0,
            n_unnamed=width if self._columns is None else 0,
            delimiter="",
            decimal="",
        )
        api.Model(self._model._replace(encoding=encoding), self._threads).save(path, format)

    def _named(self, labels: Array) -> Array:
        return self._names.take(labels)

"""A table's gaps hold the mean of the rows that are trained on, so each fold fills them anew."""

import numpy as np

from pylinear.arrays import Array
from pylinear.features.encoding import Encoding
from pylinear.matrix import Dense, Sparse, Stored
from pylinear.objectives.shards import Examples
from pylinear.workflow.dataset import Dataset

MIN_KNOWN_SHARE = 1e-9  # of the weight; less is rounding, left by a column of nothing but gaps


def refilled(data: Dataset) -> Dataset:
    """With the means of the rows of positive weight, in those rows and in all others."""
    encoding = data.encoding
    assert encoding
    places, n_numbers = np.array(encoding.flagged), len(encoding.numbers)
    sums = data.X.sum(_weighted_sums, data.examples)
    old = np.array([encoding.numbers[place].mean for place in places])
    missing, weight = sums[n_numbers : n_numbers + len(places)], sums[-1]
    is_known = weight - missing > MIN_KNOWN_SHARE * weight
    means = np.divide(sums[places] - old * missing, weight - missing, out=old, where=is_known)
    numbers = list(encoding.numbers)
    for place, mean in zip(places, means.tolist(), strict=True):
        numbers[place] = numbers[place]._replace(mean=mean)
    encoding = encoding._replace(numbers=numbers)
    return data._replace(X=data.X.derive(_filled, encoding), encoding=encoding)


def _weighted_sums(X: Stored, examples: Examples) -> Array:
    """Of each column, and last of the weights."""
    weights = examples.row_weights.astype(np.float64)
    return np.append(X.transposed_dot(weights[:, None]), weights.sum())


def _filled(X: Stored, encoding: Encoding) -> Stored:
    places, first_flag = np.array(encoding.flagged), len(encoding.numbers)
    means, values = np.array([column.mean for column in encoding.numbers]), X.values.copy()
    if not isinstance(X, Sparse):
        rows, flags = np.nonzero(values[:, first_flag : first_flag + len(places)])
        values[rows, places[flags]] = means[places[flags]]
        return Dense(values)
    entries = np.flatnonzero((first_flag <= X.indices) & (X.indices < first_flag + len(places)))
    columns = places[X.indices[entries] - first_flag]
    values[X.starts[np.searchsorted(X.starts, entries, "right") - 1] + columns] = means[columns]
    return Sparse(values, X.indices, X.starts, X.shape[1])

"""Rows as LIBLINEAR's module takes and gives them."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from operator import index
from typing import IO, Any, Self
lazy import tempfile

import numpy as np
lazy from scipy.sparse import csr_array, csr_matrix

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.formats.libsvm import Labels, read_table
from pylinear.matrix import Sparse
from pylinear.python import api, inputs


class problem:
    """Labels and rows. `n` counts the features, and one more if there is a bias."""

    def __init__(self, y: Any, x: Any, bias: float = -1) -> None:
        self.y = labels_of(y)
        self.rows, self.first_index = matrix_of(x)
        self.l = len(self.y)
        if self.l != self.rows.shape[0]:
            raise ValueError("len(y) != len(x)")
        # As in LIBLINEAR, only a sparse matrix keeps the columns of zeros at its end.
        if not inputs.is_sparse(x) and (width := _used_width(self.rows)) < self.rows.shape[1]:
            self.rows = self.rows[:, :width]
        self.set_bias(bias)

    def set_bias(self, bias: float) -> None:
        self.bias = float(bias)
        self.n = self.rows.shape[1] - 1 + self.first_index + (bias >= 0)

    def copy(self) -> Self:
        return copy.copy(self)


def labels_of(y: Any) -> Array:
    if not isinstance(y, Sequence | np.ndarray) and not hasattr(y, "__array__"):
        raise TypeError(f"type of y: {type(y)} is not supported!")
    return inputs.checked_vector(y, "y", len(y))


def matrix_of(x: Any) -> tuple[Any, int]:
    """A checked matrix, and the index of its first column.

    A row is a mapping from indices, a sequence of values, or a pair of arrays: columns and values.
    """
    if inputs.is_sparse(x) or (hasattr(x, "__array__") and np.ndim(x) == 2):
        return inputs.checked_matrix(x), 1
    if not isinstance(x, Sequence | np.ndarray):
        raise TypeError(f"type of x: {type(x)} is not supported!")
    rows = list(map(_entries, x))
    starts = np.cumsum([0, *(len(values) for _, values in rows)])
    indices = np.fromiter(map(index, chain.from_iterable(row[0] for row in rows)), np.int64)
    values = np.fromiter(chain.from_iterable(row[1] for row in rows), np.float64)
    if (first := int(indices.min(initial=1))) < 0:
        raise PylinearError(f"index {first} is negative; indices start at 1")
    shape = len(rows), int(indices.max(initial=0)) + 1 - first
    parts: Any = values, indices - first, starts
    return inputs.checked_matrix(csr_array(parts, shape)), first


def svm_read_problem(
    data_source: api.Path | IO[Any], return_scipy: bool = False
) -> tuple[Any, Any]:
    """Labels and rows, as a list of floats and one of dicts, or as an array and a `csr_matrix`."""
    if not isinstance(data_source, str | os.PathLike):
        with tempfile.NamedTemporaryFile(delete_on_close=False) as file:
            text = data_source.read()
            file.write(text.encode() if isinstance(text, str) else text)
            file.close()
            return svm_read_problem(file.name, return_scipy)
    with parallel.threads():
        table = read_table(os.fspath(data_source), Labels.REAL)
    assert table.y is not None
    if return_scipy:
        return table.y, csr_matrix(api.array_of(table, table.index_range[0] == 0))
    rows = table.X if isinstance(table.X, Sparse) else table.X.compressed()
    indices, values = table.feature_ids[rows.indices].tolist(), rows.values.tolist()
    spans = pairwise(rows.starts.tolist())
    return table.y.tolist(), [dict(zip(indices[a:b], values[a:b], strict=True)) for a, b in spans]


def _entries(row: Any) -> tuple[Iterable[int], Any]:
    """The indices and the values."""
    if isinstance(row, Mapping):
        return row.keys(), row.values()
    if isinstance(row, tuple) and len(row) == 2 and isinstance(row[0], np.ndarray):
        if len(row[0]) != len(row[1]):
            raise PylinearError("a row's arrays of columns and of values differ in length")
        return (row[0] + 1).tolist(), row[1]
    if isinstance(row, list | tuple | np.ndarray):
        return range(1, len(row) + 1), row
    raise TypeError(
        "xi should be a dictionary, list, tuple, 1-d numpy array, or tuple of (index, data)"
    )


def _used_width(X: Any) -> int:
    if inputs.is_sparse(X):
        return int(X.indices[X.data != 0].max(initial=-1)) + 1
    width: int = X.shape[1]
    while width and not X[:, width - 1].any():
        width -= 1
    return width

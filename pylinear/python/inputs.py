"""Where arrays enter: each is checked once, and copied only if the loops could not read it."""

import sys
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.formats.columns import squares_outside
from pylinear.formats.libsvm import Table
from pylinear.matrix import Dense, Sparse, Stored
from pylinear.model import NO_INDICES

LARGEST_WHOLE = 2**53


def is_sparse(X: object) -> bool:
    """SciPy is slow to import, and a caller with a sparse matrix has already done so."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(X))


def checked_matrix(X: Any) -> Any:
    """A finite float32 or float64 array in C order, or a canonical CSR array of such values."""
    if np.ndim(X) != 2:
        raise PylinearError(f"X must have shape (n_samples, n_features), not {np.shape(X)}")
    if not is_sparse(X):
        return _finite(_floats(X, "X"), "X")
    X = csr_array(X)
    X.check_format(full_check=True)
    if not X.has_canonical_format:
        X = X.astype(np.float64)  # a copy, since the caller's arrays must stay as they are
        X.sum_duplicates()
    X.data = _finite(_floats(X.data, "X"), "X")
    return X


def checked_vector(values: Any, name: str, length: int) -> Array:
    vector = _finite(_floats(values, name).astype(np.float64, copy=False), name)
    if vector.shape != (length,):
        raise PylinearError(f"{name} must have shape ({length},), not {vector.shape}")
    return vector


def checked_classes(y: Any, length: int) -> Array:
    labels, given = checked_vector(y, "y", length), np.asarray(y)
    if (labels != np.rint(labels)).any():
        raise PylinearError("class labels must be whole numbers; for regression use solver=11")
    if (given > LARGEST_WHOLE).any() or (given < -LARGEST_WHOLE).any():
        raise PylinearError("class labels must be at most 2**53 in size")
    return labels


def table_of(X: Any, y: Array, first_index: int, drop_empty: bool) -> Table:
    """Columns that hold only zeros are dropped if asked, or if they would dwarf the data."""
    width = X.shape[1]
    if is_sparse(X) and (drop_empty or width > max(X.nnz, 1 << 20)):
        columns = np.unique(X.indices[X.data != 0]).astype(np.int64)
    else:
        columns = np.flatnonzero(X.any(axis=0)) if drop_empty else np.arange(width, dtype=np.int64)
    index_range = (first_index, width - 1 + first_index) if width else NO_INDICES
    return Table(in_columns(X, columns), y, columns + first_index, index_range)


def in_columns(X: Any, columns: Array) -> Stored:
    """These ascending columns of a checked matrix; those beyond its width hold zeros."""
    is_all = len(columns) == X.shape[1] and (not len(columns) or columns[-1] == len(columns) - 1)
    if not is_sparse(X):
        return Dense(X if is_all else X.take(columns, axis=1))
    starts = np.ascontiguousarray(X.indptr, np.int64)
    if is_all:
        return Sparse(X.data, np.ascontiguousarray(X.indices, np.int32), starts, len(columns))
    places = np.searchsorted(columns, X.indices)
    kept = np.flatnonzero(np.append(columns, -1)[places] == X.indices)
    return Sparse(
        X.data[kept], places[kept].astype(np.int32), kept.searchsorted(starts), len(columns)
    )


def squares_beyond(X: Any, columns: Array) -> Array:
    """Each row's squared length outside these ascending columns of a checked matrix."""
    if is_sparse(X):
        return squares_outside(columns, X.indptr[1:], X.indices, X.data)
    others = np.delete(X, columns, axis=1)
    return np.asarray(np.einsum("ij,ij->i", others, others, dtype=np.float64))


def _floats(values: Any, name: str) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "biufO":
        raise PylinearError(f"{name} must hold real numbers, not {array.dtype}")
    dtype = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
    try:
        return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])
    except ValueError as error:
        remedy = "train on a table with text as in train(frame, label='Status')"
        raise PylinearError(f"{name} must hold numbers ({error}); {remedy}") from None


def _finite(array: Array, name: str) -> Array:
    with np.errstate(all="ignore"):  # a sum is quicker than a test, and finite only if all are
        if not np.isfinite(array.sum()) and not np.isfinite(array).all():
            raise PylinearError(f"{name} contains NaN or infinity")
    return array

"""Scaling each column of a sparse matrix to a range. Unlike `--scale`, it may fill in the zeros."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
lazy from scipy import sparse

from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.python import inputs

GROWTH_TO_WARN_OF = 3  # the filled cells, over the stored ones, at which LIBLINEAR's module warns
SPARSE = "If feature values are non-negative and sparse,"


def csr_find_scale_param(x: Any, lower: float = -1, upper: float = 1) -> dict[str, Array]:
    """Each column's "coef" and "offset"; a constant column becomes 0."""
    if not lower < upper:
        raise PylinearError(f"lower is {lower:g}, and must be below upper, which is {upper:g}")
    X = _sparse(x)
    least, greatest = X.min(axis=0).toarray(), X.max(axis=0).toarray()
    varies = least < greatest
    coef = np.divide(upper - lower, greatest - least, out=np.zeros(len(least)), where=varies)
    offset = np.where(varies, lower - least * coef, 0)
    if np.count_nonzero(offset) * X.shape[0] > GROWTH_TO_WARN_OF * X.nnz:
        _warn(
            "The #nonzeros of the scaled data is at least 2 times larger than the original one.",
            f"{SPARSE} set lower=0 rather than the default lower=-1.",
        )
    return {"coef": coef, "offset": offset}


def csr_scale(x: Any, scale_param: Mapping[str, Array]) -> Any:
    """A `csr_matrix`. Columns that the parameters lack become 0."""
    X = _sparse(x)
    coef, offset = (np.array(scale_param[key], np.float64) for key in ("coef", "offset"))
    if (missing := X.shape[1] - len(coef)) != 0:
        _warn("The dimension of scaling parameters and feature number do not match.")
        coef, offset = (np.pad(part, (0, max(missing, 0)))[: X.shape[1]] for part in (coef, offset))
    ones = sparse.csr_array(np.ones((X.shape[0], 1)))
    scaled = sparse.csr_matrix(X @ sparse.diags_array(coef) + ones @ sparse.csr_array([offset]))
    scaled.sort_indices()
    if scaled.nnz > X.nnz:
        _warn(
            f"original #nonzeros {X.nnz}",
            f"       > new      #nonzeros {scaled.nnz}",
            f"{SPARSE} get scale_param by setting lower=0 rather than the default lower=-1.",
        )
    return scaled


def _sparse(x: Any) -> Any:
    return sparse.csr_array(inputs.checked_matrix(x), dtype=np.float64)


def _warn(*lines: str) -> None:
    print("WARNING:", "\n".join(lines), file=sys.stderr)

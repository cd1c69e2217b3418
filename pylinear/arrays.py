"""The array types that pass between modules, and a check for arrays that come from a file."""

from typing import Any

import numpy as np

type Array = np.ndarray[Any, np.dtype[Any]]
type DType = type[np.floating[Any]] | np.dtype[Any]


def checked(
    arrays: dict[str, Array], key: str, dtype: type[np.generic], *shape: int | None
) -> Array:
    """The named array, which must have this type and shape; None stands for any length."""
    if key not in arrays:
        raise ValueError(f"{key!r} is missing")
    array = arrays[key]
    if array.dtype != dtype:
        raise ValueError(f"{key!r} holds {array.dtype}, not {np.dtype(dtype)}")
    if array.ndim != len(shape) or any(
        wanted not in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"{key!r} has shape {array.shape}, which does not fit the rest")
    return np.asarray(array, order="C")

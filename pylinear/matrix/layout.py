"""Arrays laid out for the loops' vector registers."""

from math import prod

import numpy as np

from pylinear.arrays import Array, DType

VECTOR_WIDTH = 4  # float64 values in an AVX2 register
CACHE_LINE = 64
PADDING_LIMIT = 1 << 17  # more weights than this are bound by memory, and padding only slows them


def aligned_zeros(shape: tuple[int, ...], dtype: DType = np.float64) -> Array:
    """Starting on a cache line, so that no register's load straddles two."""
    room = np.zeros(prod(shape) + CACHE_LINE // np.dtype(dtype).itemsize, dtype)
    first = -room.__array_interface__["data"][0] % CACHE_LINE // room.itemsize
    return room[first : first + prod(shape)].reshape(shape)


def padded_width(n_features: int, n_targets: int) -> int:
    if n_targets == 1 or n_features * n_targets > PADDING_LIMIT:
        return n_targets
    return -(-n_targets // VECTOR_WIDTH) * VECTOR_WIDTH


def padded_zeros(n_features: int, n_targets: int) -> Array:
    """Room for weights, with spare columns up to a whole number of registers."""
    return aligned_zeros((n_features, padded_width(n_features, n_targets)))


def padded(W: Array) -> Array:
    if W.shape[1] == 1 or W.size > PADDING_LIMIT:
        return np.ascontiguousarray(W, np.float64)
    copy = padded_zeros(*W.shape)
    copy[:, : W.shape[1]] = W
    return copy

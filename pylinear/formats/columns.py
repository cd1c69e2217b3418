"""From a file's indices to a matrix's columns, in memory that follows the distinct indices.

Small indices are looked up in a plain array, and large (hashed) ones in a hash table.
"""

from functools import partial

import numpy as np

from pylinear._loops import numbering
from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.formats.rows import ParsedRows
from pylinear.matrix import Sparse
from pylinear.parallel import each

LEAST_LARGE = 1 << 22  # the array for smaller indices takes 20 MB at most
MAX_LARGE = 1 << 30  # distinct ones; their codes and columns must fit 32 bits
BLOCK_ENTRIES = 1 << 21  # a few milliseconds of work


class Numbering:
    """Gives indices codes as they arrive, and turns the codes into columns once all are known."""

    def __init__(self) -> None:
        self.keys = np.zeros(1, np.int64)
        self.serials = np.zeros(1, np.int32)
        self._n_large = 0

    @property
    def n_large(self) -> int:
        return self._n_large

    def encode(self, indices: Array, greatest: int) -> Array:
        """Codes that fit 32 bits; a small index is its own code."""
        if greatest < LEAST_LARGE:
            return indices
        codes = np.empty(len(indices), np.int32)
        self._make_room(self._n_large + len(indices))
        self._n_large = numbering.encode(
            indices, LEAST_LARGE, self.keys, self.serials, self._n_large, codes
        )
        return codes

    def decode(self, codes: Array, greatest: int) -> Array:
        """Replace the codes by columns, in order of index; return the index of each column."""
        origin = self._n_large
        blocks = [codes[i : i + BLOCK_ENTRIES] for i in range(0, len(codes), BLOCK_ENTRIES)]
        seen = np.zeros(origin + min(greatest + 1, LEAST_LARGE), np.uint8)
        each(partial(numbering.mark, origin, seen), blocks)

        large = self._large_indices()
        order = np.argsort(large)
        each(partial(numbering.decode, origin, _columns(seen, order)), blocks)
        small = np.flatnonzero(seen[origin:].view(bool)).astype(np.int64, copy=False)
        return np.concatenate([small, large[order]]) if len(large) else small

    def _large_indices(self) -> Array:
        """In order of arrival."""
        used = np.flatnonzero(self.keys)
        indices = np.empty(self._n_large, np.int64)
        indices[self.serials[used] - 1] = self.keys[used]
        return indices

    def _make_room(self, n_keys: int) -> None:
        """Keep a third of the slots free, or probing gets slow."""
        if n_keys > MAX_LARGE:
            raise PylinearError(f"there are over {MAX_LARGE:,} distinct indices; use fewer bits")
        if (n_slots := n_keys * 3 // 2 + 1) > len(self.keys):
            known = self._large_indices()
            self.keys = np.zeros(1 << n_slots.bit_length(), np.int64)
            self.serials = np.zeros(len(self.keys), np.int32)
            codes = np.empty(len(known), np.int32)
            numbering.encode(known, LEAST_LARGE, self.keys, self.serials, 0, codes)


def _columns(seen: Array, order: Array) -> Array:
    """The column of each code. Those of the large indices come first, and were all seen."""
    n_large, columns = len(order), np.cumsum(seen, dtype=np.int32)
    columns -= n_large + 1
    columns[n_large - 1 - order] = np.count_nonzero(seen) - n_large + np.arange(n_large)
    return columns


class Alignment:
    """Puts rows into the columns that ascending `feature_ids` name, and drops other indices."""

    def __init__(self, feature_ids: Array) -> None:
        self._n_columns = len(feature_ids)
        self._n_small = int(np.searchsorted(feature_ids, LEAST_LARGE))
        small, large = np.split(np.ascontiguousarray(feature_ids, np.int64), [self._n_small])
        self._small_columns = np.full(small[-1] + 1 if len(small) else 0, -1, np.int32)
        self._small_columns[small] = np.arange(len(small), dtype=np.int32)
        self._large = Numbering()
        if len(large):
            self._large.encode(large, large[-1])

    def apply(self, rows: ParsedRows) -> Sparse:
        starts = np.empty(len(rows.ends) + 1, np.int64)
        columns, values = np.empty(len(rows.values), np.int32), np.empty(len(rows.values))
        numbering.keep_known(
            rows.ends,
            rows.indices,
            rows.values,
            self._small_columns,
            self._large.keys,
            self._large.serials,
            self._n_small,
            starts,
            columns,
            values,
        )
        return Sparse(values[: starts[-1]], columns[: starts[-1]], starts, self._n_columns)


def squares_outside(known: Array, ends: Array, indices: Array, values: Array) -> Array:
    """Each row's sum of squares outside the ascending `known` indices; row i stops at `ends[i]`."""
    outside = np.flatnonzero(np.append(known, -1)[known.searchsorted(indices)] != indices)
    with np.errstate(over="ignore"):
        squares = np.square(values[outside], dtype=np.float64)
    return np.bincount(ends.searchsorted(outside, "right"), squares, len(ends))

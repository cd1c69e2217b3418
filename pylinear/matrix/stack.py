"""The rows of several matrices, one after the other."""

from collections.abc import Sequence

import numpy as np

from pylinear.matrix.dense import Dense
from pylinear.matrix.sparse import Sparse
from pylinear.matrix.stored import Stored


def stacked(parts: Sequence[Stored]) -> Stored:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], Dense) and all(isinstance(part, Dense) for part in parts):
        return Dense(np.concatenate([part.values for part in parts]), parts[0].unit)
    rows = [part if isinstance(part, Sparse) else part.compressed() for part in parts]
    lengths = np.concatenate([[0], *(np.diff(part.starts) for part in rows)])
    values = np.concatenate([part.values for part in rows])
    indices = np.concatenate([part.indices for part in rows])
    return Sparse(values, indices, lengths.cumsum(), parts[0].shape[1])

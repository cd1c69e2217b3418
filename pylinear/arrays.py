"""Names for the array types that pass between modules."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = type[np.floating[Any]] | np.dtype[Any]

"""Typed Python that Cython compiles.

A loop makes one pass over the arrays that it is given, without the GIL and without bounds checks.
Validation, allocation, convergence and threads are its caller's job.
"""

import os
from typing import Any


def _has_avx2() -> bool:
    import numpy as np  # only here, since the build imports this package without NumPy

    vectors: Any = np.show_config(mode="dicts")["SIMD Extensions"]  # empty lists are left out
    return "X86_V3" in vectors.get("baseline", []) + vectors.get("found", [])


# Where the build made AVX2 versions of whole modules (see build.py), they are found first.
_AVX2_FOLDER = os.path.join(__path__[0], "avx2")
if os.path.isdir(_AVX2_FOLDER) and _has_avx2():
    __path__.insert(0, _AVX2_FOLDER)

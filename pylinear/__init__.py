"""Linear models as LIBLINEAR defines them, with random features for kernel accuracy.

Names load on first use, so importing the package brings in neither NumPy nor scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pylinear.errors import PylinearError, PylinearWarning

__version__ = "0.2.0"

_API = ("Model", "load", "read_libsvm", "train")
_TUNING = ("cross_validate", "search")
_ESTIMATORS = ("LinearSVC", "LinearSVR", "LogisticRegression", "RandomFeatures")
# The estimators are left out, so that `import *` works without scikit-learn.
__all__ = [
    "Model",
    "PylinearError",
    "PylinearWarning",
    "cross_validate",
    "load",
    "read_libsvm",
    "search",
    "train",
]

if TYPE_CHECKING:
    from pylinear.python.api import Model, load, read_libsvm, train
    from pylinear.python.estimators import LinearSVC as LinearSVC
    from pylinear.python.estimators import LinearSVR as LinearSVR
    from pylinear.python.estimators import LogisticRegression as LogisticRegression
    from pylinear.python.transformer import RandomFeatures as RandomFeatures
    from pylinear.python.tuning import cross_validate, search
else:

    def __getattr__(name: str) -> object:
        if name in _API:
            return getattr(import_module("pylinear.python.api"), name)
        if name in _TUNING:
            return getattr(import_module("pylinear.python.tuning"), name)
        if name in _ESTIMATORS:
            import_module("pylinear.extras").require("sklearn", f"pylinear.{name}", ImportError)
            module = "transformer" if name == "RandomFeatures" else "estimators"
            return getattr(import_module(f"pylinear.python.{module}"), name)
        raise AttributeError(f"module 'pylinear' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *_API, *_TUNING]

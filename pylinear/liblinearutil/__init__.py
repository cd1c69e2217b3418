"""LIBLINEAR's Python module: the same calls, return values and printed lines.

The option string also takes pylinear's options.
"""

from pylinear.liblinearutil.models import load_model, model, save_model
from pylinear.liblinearutil.options import parameter, solver_names
from pylinear.liblinearutil.prediction import evaluations, predict
from pylinear.liblinearutil.rows import problem, svm_read_problem
from pylinear.liblinearutil.scaling import csr_find_scale_param, csr_scale
from pylinear.liblinearutil.training import train

__all__ = [
    "csr_find_scale_param",
    "csr_scale",
    "evaluations",
    "load_model",
    "model",
    "parameter",
    "predict",
    "problem",
    "save_model",
    "solver_names",
    "svm_read_problem",
    "train",
]

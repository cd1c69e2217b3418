"""Linear models as LIBLINEAR defines them, with random features for kernel accuracy."""

__version__ = "0.1.0"

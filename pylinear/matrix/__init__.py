"""Rows of features behind one small interface, however they are stored."""

from pylinear.matrix.base import Matrix
from pylinear.matrix.stored import Dense, Sparse, Stored

__all__ = ["Dense", "Matrix", "Sparse", "Stored"]

"""Rows of features behind one small interface, however they are stored."""

from pylinear.matrix.base import Matrix
from pylinear.matrix.dense import Dense
from pylinear.matrix.sparse import ENTRY_BYTES, Sparse
from pylinear.matrix.stored import Stored

__all__ = ["ENTRY_BYTES", "Dense", "Matrix", "Sparse", "Stored"]

"""A model with LIBLINEAR's methods, and its files."""

import os
import sys
from types import SimpleNamespace

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.formats import models as files
from pylinear.model import Model
from pylinear.problems import Task
from pylinear.python import api


class model:
    """`label_idx` is a place in `get_labels()`, and `feat_idx` counts from 1.

    As in LIBLINEAR, a weight that does not exist is 0.
    """

    def __init__(self, inner: Model, threads: int | None = None) -> None:
        self.inner, self.threads = inner, threads
        self.nr_class, self.nr_feature = len(inner.labels) or 2, inner.index_range[1]
        self.label = inner.labels.tolist() or [0, 0]
        self.bias, self.rho = inner.bias, inner.rho
        known = {name: inner.training.get(name) for name in ("C", "p", "nu", "eps")}
        self.param = SimpleNamespace(solver_type=inner.solver, **known)
        self._table: Array | None = None

    def get_nr_feature(self) -> int:
        return self.nr_feature

    def get_nr_class(self) -> int:
        return self.nr_class

    def get_labels(self) -> list[int]:
        return list(self.label)

    def is_probability_model(self) -> bool:
        return self.inner.rule.has_probabilities

    def is_regression_model(self) -> bool:
        return self.inner.problem.task is Task.REGRESSION

    def is_oneclass_model(self) -> bool:
        return self.inner.problem.task is Task.ONE_CLASS

    def get_decfun(self, label_idx: int = 0) -> tuple[list[float], float]:
        """The weights and the intercept of a class's score."""
        column = self._column(label_idx)
        return column[:-1].tolist(), float(column[-1])

    def get_decfun_coef(self, feat_idx: int, label_idx: int = 0) -> float:
        column = self._column(label_idx)
        return float(column[feat_idx - 1]) if 1 <= feat_idx <= self.nr_feature else 0.0

    def get_decfun_bias(self, label_idx: int = 0) -> float:
        if self.is_oneclass_model():
            return _misused("get_decfun_bias can not be called for a one-class SVM model")
        return float(self._column(label_idx)[-1])

    def get_decfun_rho(self) -> float:
        if not self.is_oneclass_model():
            return _misused("get_decfun_rho can be called only for a one-class SVM model")
        return -float(self.inner.intercepts[0])

    @property
    def w(self) -> list[float]:
        """As in a model file: the targets' weights for each feature in turn, and then the bias."""
        table = self._weights()[:, : self.inner.n_targets]
        rows = [table[:-1], *([table[-1:] / (self.bias or 1)] if self.bias >= 0 else [])]
        return list(np.concatenate(rows).ravel().tolist())

    def _column(self, label_idx: int) -> Array:
        table, place = self._weights(), label_idx if len(self.inner.labels) else 0
        return table[:, place] if 0 <= place < table.shape[1] else np.zeros(len(table))

    def _weights(self) -> Array:
        """A column for each label, with a row for each index from 1 and one of intercepts."""
        inner = self.inner
        if inner.mapping or inner.cells or inner.one_vs_one or inner.index_range[0] == 0:
            raise PylinearError(
                "a model with a mapping, pairs, cells or index 0 has no weights for indices from 1"
            )
        if self._table is None:
            table = np.zeros((self.nr_feature + 1, inner.n_targets))
            table[inner.feature_ids - 1], table[-1] = inner.weights, inner.intercepts
            self._table = inner.rule.class_scores(table)
        return self._table


def load_model(model_file_name: api.Path) -> model | None:
    """In either format. As in LIBLINEAR, a failure is printed and gives None."""
    try:
        with parallel.threads():
            inner = files.load_model(os.fspath(model_file_name))
        if inner.encoding:
            raise PylinearError("it is a model of a table; open it with pylinear.load")
    except PylinearError as error:
        print(f"{files.CANNOT_OPEN} {os.fspath(model_file_name)}")
        print(error, file=sys.stderr)
        return None
    return model(inner)


def save_model(model_file_name: api.Path, model: model) -> None:
    """As LIBLINEAR's text, or as `.npz` where that cannot hold the model."""
    format = "npz" if files.obstacle_of(model.inner) else "liblinear"
    api.Model(model.inner, model.threads).save(model_file_name, format)  # type: ignore[arg-type]


def _misused(message: str) -> float:
    print(f"ERROR: {message}", file=sys.stderr)
    return 0.0

"""What the scikit-learn estimators share. After a fit, `coef_` and `intercept_` are the model."""

import math
import time
import warnings
from collections.abc import Mapping
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pylinear import memory, parallel
from pylinear.arrays import Array
from pylinear.errors import PylinearWarning
from pylinear.model import Model
from pylinear.problems import SOLVERS
from pylinear.python import api, inputs
from pylinear.python.named import NamedModel, are_numbers
from pylinear.settings import DEFAULT_TOLERANCE, Settings
from pylinear.workflow.budget import make_room
from pylinear.workflow.classes import Classes
from pylinear.workflow.trainer import Trainer

ROWS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "order": "C"}
NO_CLASSES = Classes(np.zeros(0, np.int64), np.zeros(0))
# Reading the free memory takes a third as long as a small fit, and searches make thousands of them.
MEMORY_READINGS_PER_SECOND = 20


class ConvergenceWarning(PylinearWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """A filter for either library's warning catches it."""


def seed_of(random_state: Any) -> int:
    """None gives seed 0, so results repeat unless a generator is passed."""
    if random_state is None or isinstance(random_state, Integral):
        return int(random_state or 0)
    return int(check_random_state(random_state).randint(2**31))


def threads_of(n_jobs: int | None) -> int | None:
    """None and -1 mean every core, -2 all but one, and so on."""
    return n_jobs if n_jobs is None or n_jobs >= 0 else max(parallel.usable_cores() + 1 + n_jobs, 1)


def positive(value: Any, name: str) -> float:
    return float(check_scalar(value, name, Real, min_val=0, include_boundaries="neither"))


@lru_cache(1)
def _free_memory(_moment: int) -> int:
    return int(memory.available())


def chosen[Value](options: Mapping[Any, Value], value: Any, name: str) -> Value:
    if value not in list(options):
        raise ValueError(f"{name} must be one of {list(options)}, not {value!r}")
    return options[value]


def _is_plain(array: Any, ndim: int, kinds: str) -> bool:
    if type(array) is not np.ndarray or array.ndim != ndim or array.dtype.kind not in kinds:
        return False
    if array.dtype.kind == "f" and array.dtype not in ROWS["dtype"]:
        return False
    with np.errstate(all="ignore"):
        return array.size > 0 and math.isfinite(array.sum())


class Linear(BaseEstimator):  # type: ignore[misc]
    tol: float
    fit_intercept: bool
    random_state: Any
    n_jobs: int | None
    coef_: Any
    intercept_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def model_(self) -> api.Model:
        """The present `coef_` and `intercept_` as a `Model`, which can be saved."""
        check_is_fitted(self)
        return api.Model(self._model(NO_CLASSES.labels), threads_of(self.n_jobs))

    def _settings(self) -> Settings:
        raise NotImplementedError

    def _gap(self) -> float:
        """The duality gap that is allowed, relative to the objective."""
        return positive(self.tol, "tol")

    def _settings_for(
        self, solver: int, C: float, scaling: Any, is_penalised: bool, **more: Any
    ) -> Settings:
        """The last two are of the intercept."""
        is_free = bool(self.fit_intercept and not is_penalised)
        if is_free and not SOLVERS[solver].allows_free_bias:
            raise ValueError("multi_class='crammer_singer' needs penalize_intercept=True")
        bias = 1.0 if is_free else positive(scaling, "intercept_scaling")
        return Settings(
            solver=solver,
            C=C,
            eps=self._gap() / DEFAULT_TOLERANCE * SOLVERS[solver].default_eps,
            bias=bias if self.fit_intercept else -1.0,
            free_bias=is_free,
            threads=threads_of(self.n_jobs),
            **more,
        ).validated()

    def _validated(self, X: Any, y: Any, **more: Any) -> tuple[Any, Array]:
        """scikit-learn's checks take longer than a small fit, and plain arrays need none."""
        if not (_is_plain(X, 2, "f") and _is_plain(y, 1, "biuf") and len(X) == len(y)):
            checked: tuple[Any, Array] = validate_data(self, X, y, **ROWS, **more)
            return checked
        self.n_features_in_: int = X.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        return X, y

    def _solve(
        self,
        settings: Settings,
        rows: tuple[Any, Array, Any],
        classes: Classes = NO_CLASSES,
        start: Model | None = None,
    ) -> None:
        """`rows` are X, y and the sample weights. It sets a row of `coef_` for each target."""
        if (seed := seed_of(self.random_state)) < 0:
            raise ValueError(f"random_state is {seed}, and must not be negative")
        free = _free_memory(int(MEMORY_READINGS_PER_SECOND * time.monotonic()))
        settings = settings._replace(seed=seed, memory=free)
        with parallel.threads(settings.threads):
            data = make_room(api.dataset_of(*rows, settings), settings)
            trainer = Trainer(data, settings, classes=classes)
            solution = trainer.solve([settings], start and trainer.weights_from(start), warns=False)
            model = trainer.model(solution, settings)
        if not model.training["converged"]:
            message = (
                f"the objective is not proved to be within tol={self.tol:g} of the optimum; "
                "scaling the features or a stronger penalty may help"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        self._fitted_settings, self._record = settings, model.training
        self.coef_, self.intercept_ = model.weights.T, model.intercepts
        if len(model.feature_ids) < self.n_features_in_:
            self.coef_ = np.zeros((model.weights.shape[1], self.n_features_in_))
            self.coef_[:, model.feature_ids - 1] = model.weights.T
        self.n_iter_: Any = max(model.training["iterations"], 1)

    def _settings_in_force(self) -> Settings:
        """Those of the last fit; coefficients may also have been assigned without one."""
        return getattr(self, "_fitted_settings", None) or self._settings()

    def _model(self, labels: Array) -> Model:
        settings, coef = self._settings_in_force(), self.coef_
        W = np.atleast_2d(coef.toarray() if inputs.is_sparse(coef) else coef).T
        intercepts = np.zeros(W.shape[1]) + self.intercept_
        if settings.problem.n_targets(len(labels)) == 2:  # Crammer-Singer has a column for each
            W, intercepts = W * [0.5, -0.5], intercepts * [0.5, -0.5]
        has_bias, zeros = settings.bias > 0, np.zeros(W.shape[1])
        record = {"C": settings.C, "softmax": settings.softmax, "from_arrays": True}
        return Model(
            solver=settings.solver,
            weights=np.array(W, np.float64, order="C"),
            feature_ids=np.arange(1, len(W) + 1, dtype=np.int64),
            index_range=(1, len(W)),
            bias=settings.bias,
            bias_weights=intercepts / settings.bias if has_bias else zeros,
            offsets=zeros if has_bias else intercepts,
            rho=0.0,
            labels=labels,
            training=getattr(self, "_record", record),
        )

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr")
        coef = self.coef_ if inputs.is_sparse(self.coef_) else np.asarray(self.coef_)
        return np.asarray(safe_sparse_dot(X, coef.T, dense_output=True) + self.intercept_)


class Classifier(ClassifierMixin, Linear):  # type: ignore[misc]
    class_weight: Mapping[Any, float] | str | None
    classes_: Array

    @property
    def model_(self) -> api.Model:
        """The present `coef_` and `intercept_` as a `Model`, whose labels are `classes_`."""
        check_is_fitted(self)
        names, threads = np.asarray(self.classes_), threads_of(self.n_jobs)
        if are_numbers(names):
            return api.Model(self._model(names[self._positions()].astype(np.int64)), threads)
        columns = getattr(self, "feature_names_in_", None), getattr(self, "_means", None)
        return NamedModel(self._model(self._positions()), threads, names, *columns)

    def decision_function(self, X: Any) -> Array:
        scores = self._scores(X)
        return scores[:, 0] if scores.ndim == 2 and scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        places = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        labels: Array = np.asarray(self.classes_).take(places)
        return labels

    def sparsify(self) -> Self:
        """Hold `coef_` as a CSR array, which saves memory if most of it is 0."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        check_is_fitted(self)
        if inputs.is_sparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self

    def _positions(self) -> Array:
        """In `classes_`, of a model's labels. Of two classes, scikit-learn scores the greater."""
        positions = np.arange(len(self.classes_), dtype=np.int64)
        return positions[::-1] if len(positions) == 2 else positions

    def _fit(self, X: Any, y: Any, weights: Any, settings: Settings, is_warm: bool) -> None:
        """X and y have been validated. A class whose rows all weigh 0 stays in `classes_`."""
        classes, codes = np.unique(y, return_inverse=True)
        # Few distinct whole numbers are plainly classes, and the full check is slow.
        if y.dtype.kind not in "biu" or 2 * len(classes) > len(y):
            check_classification_targets(y)
        if len(classes) < 2:
            raise ValueError(
                f"training needs samples of at least 2 classes, but there is one class: {y[0]}"
            )
        if weights is not None:
            weights = np.full(len(y), weights) if isinstance(weights, Real) else weights
            weights = inputs.checked_vector(weights, "sample_weight", len(y))
        start = self._start(classes) if is_warm else None
        self.classes_ = classes
        order, class_weights = self._positions(), self._class_weights(y, weights)
        self._solve(settings, (X, codes, weights), Classes(order, class_weights[order]), start)
        if len(classes) == len(self.coef_) == 2:
            self.coef_ = self.coef_[:1] - self.coef_[1:]
            self.intercept_ = self.intercept_[:1] - self.intercept_[1:]
        self._means = None if are_numbers(classes) else np.asarray(X.mean(axis=0)).ravel()

    def _start(self, classes: Array) -> Model | None:
        """The last coefficients, if they are for these classes and features."""
        shape = 1 if len(classes) == 2 else len(classes), self.n_features_in_
        is_alike = np.array_equal(getattr(self, "classes_", classes), classes)
        if not (is_alike and hasattr(self, "coef_") and np.shape(self.coef_) == shape):
            return None
        self.classes_ = classes
        return self._model(self._positions())

    def _class_weights(self, y: Array, sample_weight: Array | None) -> Array:
        if self.class_weight is None:
            return np.ones(len(self.classes_))
        with np.errstate(divide="ignore", invalid="ignore"):
            weights: Array = compute_class_weight(
                self.class_weight, classes=self.classes_, y=y, sample_weight=sample_weight
            )
        if isinstance(self.class_weight, str):  # "balanced" divides by each class's weight
            return np.where(np.isfinite(weights), weights, 1.0)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"class_weight must be finite and >= 0, not {self.class_weight}")
        return weights

"""scikit-learn estimators. As in its own LIBLINEAR models, the intercept is penalised by default.

`tol` bounds the relative distance from the optimum. `dual`, `max_iter` and `verbose` are accepted
so that existing code runs, but the method and its limits are pylinear's.
"""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.model import Model
from pylinear.problems import SOLVERS
from pylinear.python import api, inputs
from pylinear.settings import DEFAULT_TOLERANCE, Settings
from pylinear.workflow.training import train

ROWS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "order": "C"}


def seed_of(random_state: Any) -> int:
    """None gives seed 0, so results repeat unless a generator is passed."""
    if random_state is None or isinstance(random_state, Integral):
        return int(random_state or 0)
    return int(check_random_state(random_state).randint(2**31))


def threads_of(n_jobs: int | None) -> int | None:
    """None and -1 mean every core, -2 all but one, and so on."""
    return n_jobs if n_jobs is None or n_jobs >= 0 else max(parallel.usable_cores() + 1 + n_jobs, 1)


class _Linear(BaseEstimator):  # type: ignore[misc]
    tol: float
    C: float
    fit_intercept: bool
    intercept_scaling: float
    penalize_intercept: bool
    random_state: Any
    n_jobs: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _train(self, X: Any, y: Array, sample_weight: Any, solver: int, **more: Any) -> Model:
        for name in ("tol", "C", "intercept_scaling"):
            check_scalar(getattr(self, name), name, Real, min_val=0, include_boundaries="neither")
        free_bias = bool(self.fit_intercept and not self.penalize_intercept)
        if free_bias and not SOLVERS[solver].allows_free_bias:
            raise ValueError("multi_class='crammer_singer' needs penalize_intercept=True")
        bias = 1.0 if free_bias else float(self.intercept_scaling)
        settings = Settings(
            solver=solver,
            C=float(self.C),
            eps=float(self.tol) / DEFAULT_TOLERANCE * SOLVERS[solver].default_eps,
            bias=bias if self.fit_intercept else -1.0,
            free_bias=free_bias,
            seed=seed_of(self.random_state),
            threads=threads_of(self.n_jobs),
            **more,
        ).validated()
        with parallel.threads(settings.threads):
            return train(api.dataset_of(X, y, sample_weight, settings), settings)

    def _keep(self, model: Model) -> None:
        self.model_ = api.Model(model, threads_of(self.n_jobs))
        self.n_iter_ = max(model.training["iterations"], 1)
        self.coef_, self.intercept_ = model.weights.T, model.intercepts
        if len(model.feature_ids) < self.n_features_in_:
            self.coef_ = np.zeros((model.weights.shape[1], self.n_features_in_))
            self.coef_[:, model.feature_ids - 1] = model.weights.T

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **ROWS)


class _Classifier(ClassifierMixin, _Linear):  # type: ignore[misc]
    class_weight: Mapping[Any, float] | str | None

    def _solver(self) -> int:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`model_` knows each class by its position in `classes_`."""
        X, y = validate_data(self, X, y, **ROWS)
        check_classification_targets(y)
        in_use = y
        if sample_weight is not None:
            in_use = y[inputs.checked_vector(sample_weight, "sample_weight", len(y)) != 0]
        self.classes_ = classes = np.unique(in_use)
        if len(classes) < 2:
            cause = "there is only one class" if len(classes) else "every sample weight is zero"
            raise ValueError(f"training needs samples of at least 2 classes, but {cause}")
        balanced = isinstance(self.class_weight, str) and self.class_weight == "balanced"
        given = None if balanced else self.class_weight
        weights = tuple(enumerate(compute_class_weight(given, classes=classes, y=in_use).tolist()))
        codes = np.searchsorted(classes, y)
        model = self._train(
            X, codes, sample_weight, self._solver(), balanced=balanced, class_weights=weights
        )
        self._keep(_in_sorted_order(model))
        if len(classes) == len(self.coef_) == 2:  # Crammer-Singer has a column for each
            self.coef_, self.intercept_ = 2 * self.coef_[:1], 2 * self.intercept_[:1]
        return self

    def decision_function(self, X: Any) -> Array:
        rows = self._rows(X)
        scores = self.model_.scores(rows)
        return scores[:, 0] * self.model_.weights.shape[1] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        rows = self._rows(X)
        return np.asarray(self.classes_[self.model_.predict(rows)])


class LinearSVC(_Classifier):
    """A linear support vector classifier: `-s 1`, `3`, `4` or `5`."""

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        penalize_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty, self.loss, self.multi_class = penalty, loss, multi_class
        self.dual, self.tol, self.C, self.max_iter = dual, tol, C, max_iter
        self.fit_intercept, self.intercept_scaling = fit_intercept, intercept_scaling
        self.penalize_intercept, self.class_weight = penalize_intercept, class_weight
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def _solver(self) -> int:
        solvers = {("l2", "squared_hinge"): 1, ("l2", "hinge"): 3, ("l1", "squared_hinge"): 5}
        solver = _chosen(solvers, (self.penalty, self.loss), "(penalty, loss)")
        return _chosen({"ovr": solver, "crammer_singer": 4}, self.multi_class, "multi_class")


class LogisticRegression(_Classifier):
    """Logistic regression, one class against the rest: `-s 0` or `6`."""

    def __init__(
        self,
        penalty: str = "l2",
        *,
        dual: bool = False,
        tol: float = 1e-4,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        penalize_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: Any = None,
        solver: str = "liblinear",
        max_iter: int = 100,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty, self.l1_ratio, self.solver = penalty, l1_ratio, solver
        self.dual, self.tol, self.C, self.max_iter = dual, tol, C, max_iter
        self.fit_intercept, self.intercept_scaling = fit_intercept, intercept_scaling
        self.penalize_intercept, self.class_weight = penalize_intercept, class_weight
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def _solver(self) -> int:
        _chosen({"liblinear": 0}, self.solver, "solver")
        solver = _chosen({"l2": 0, "l1": 6}, self.penalty, "penalty")
        return _chosen({None: solver, 0: solver, 1: 6}, self.l1_ratio, "l1_ratio")

    def predict_proba(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.model_.probabilities(rows)[:, self.model_.labels.argsort()]

    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))


class LinearSVR(RegressorMixin, _Linear):  # type: ignore[misc]
    """Linear support vector regression: `-s 13` or `12`."""

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        penalize_intercept: bool = True,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.epsilon, self.loss = epsilon, loss
        self.dual, self.tol, self.C, self.max_iter = dual, tol, C, max_iter
        self.fit_intercept, self.intercept_scaling = fit_intercept, intercept_scaling
        self.penalize_intercept = penalize_intercept
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, y_numeric=True, **ROWS)
        solvers = {"epsilon_insensitive": 13, "squared_epsilon_insensitive": 12}
        solver = _chosen(solvers, self.loss, "loss")
        self._keep(self._train(X, y, sample_weight, solver, p=float(self.epsilon)))
        self.coef_ = self.coef_[0]
        return self

    def predict(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.model_.predict(rows)


def _chosen(options: Mapping[Any, int], value: Any, name: str) -> int:
    if value not in list(options):
        raise ValueError(f"{name} must be one of {list(options)}, not {value!r}")
    return options[value]


def _in_sorted_order(model: Model) -> Model:
    """scikit-learn sorts the classes, and of two it scores the greater."""
    order = model.labels.argsort()[:: -1 if len(model.labels) == 2 else 1]

    def reordered(columns: Array) -> Array:
        return np.ascontiguousarray(model.rule.class_scores(columns)[:, order[: columns.shape[1]]])

    return model._replace(
        labels=model.labels[order],
        weights=reordered(model.weights),
        bias_weights=reordered(model.bias_weights[None])[0],
    )

"""scikit-learn's `LinearSVC`, `LinearSVR` and `LogisticRegression`, solved by pylinear.

`tol` bounds the relative distance from the optimum. `dual`, `max_iter` and `verbose` are accepted
so that existing code runs, but the method and its limits are pylinear's.
"""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_scalar

from pylinear.arrays import Array
from pylinear.python import inputs
from pylinear.python.linear import Classifier, Linear, chosen, positive
from pylinear.rule import Rule
from pylinear.settings import Settings

LOGISTIC_SOLVERS = (
    "auto", "lbfgs", "liblinear", "newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky",
    "sag", "saga",
)  # fmt: skip
NOT_GIVEN: tuple[object, ...] = (
    None,
    "deprecated",
)  # the second is in scikit-learn's `get_params()`
SQUARING_TOL = 1e-4  # the default; from here down, the weights' error falls in proportion to tol
# A gap can be proved only under some penalty, so this C stands for none, on features of size 1.
UNPENALISED_C = 1e10
LEAST_FEATURE_SIZE = 1e-30  # that it is adapted to


class LinearSVC(Classifier):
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        settings = self._settings()
        X, y = self._validated(X, y)
        self._fit(X, y, sample_weight, settings, is_warm=False)
        self.intercept_ = self.intercept_ if self.fit_intercept else 0.0
        return self

    def _settings(self) -> Settings:
        by_penalty = {
            "l2": {"squared_hinge": 1, "hinge": 3},
            "l1": {"squared_hinge": 5, "hinge": 0},
        }
        solver = chosen(chosen(by_penalty, self.penalty, "penalty"), self.loss, "loss")
        if not (
            solver := chosen({"ovr": solver, "crammer_singer": 4}, self.multi_class, "multi_class")
        ):
            raise ValueError(
                f"Unsupported set of arguments: penalty='l1' with loss='hinge' (dual={self.dual}); "
                "use loss='squared_hinge'"
            )
        C = positive(self.C, "C")
        return self._settings_for(solver, C, self.intercept_scaling, self.penalize_intercept)


class LogisticRegression(Classifier):
    """Multinomial logistic regression with a free intercept, under any mix of L1 and L2 penalties.

    `solver="liblinear"` gives LIBLINEAR's model instead: one class against the rest, with a
    penalised intercept. The other solvers' names all give the same model.
    """

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        alpha: float = 1.0,
        C: float | None = None,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        penalize_intercept: bool | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty, self.alpha, self.C, self.l1_ratio = penalty, alpha, C, l1_ratio
        self.solver, self.dual, self.tol, self.max_iter = solver, dual, tol, max_iter
        self.fit_intercept, self.intercept_scaling = fit_intercept, intercept_scaling
        self.penalize_intercept, self.class_weight = penalize_intercept, class_weight
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose
        self.warm_start = warm_start

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        settings = self._settings()
        X, y = self._validated(X, y)
        if self._cost() == math.inf:  # small features need large weights, which must stay free
            settings = settings._replace(C=UNPENALISED_C / _least_size(X) ** 2)
        self._fit(X, y, sample_weight, settings, self.warm_start)
        if settings.problem.couples(len(self.classes_)) and not settings.problem.l1:
            # The loss ignores what all classes share, and a faint penalty leaves rounding there.
            self.coef_ -= self.coef_.mean(axis=0)
        if self.solver != "liblinear":
            self.coef_, self.intercept_ = (
                self.coef_.astype(X.dtype),
                self.intercept_.astype(X.dtype),
            )
        self.n_iter_ = np.array([self.n_iter_], np.int32)
        self.solver_ = self._record["plan"]["methods"][0] if self.solver == "auto" else self.solver
        return self

    def predict_proba(self, X: Any) -> Array:
        scores, positions = self._scores(X), self._positions()
        rule = Rule(self._settings_in_force().problem, positions)
        return rule.probabilities(scores.reshape(len(scores), -1))[:, positions]

    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def _settings(self) -> Settings:
        chosen(dict.fromkeys(LOGISTIC_SOLVERS), self.solver, "solver")
        is_liblinear, C, ratio = self.solver == "liblinear", self._cost(), self._ratio()
        if math.inf == C:
            C, ratio = UNPENALISED_C, 0
        scaling = 1.0 if self.intercept_scaling in NOT_GIVEN else self.intercept_scaling
        is_penalised = is_liblinear if self.penalize_intercept is None else self.penalize_intercept
        more = {"softmax": not is_liblinear, "l1_ratio": ratio if 0 < ratio < 1 else None}
        return self._settings_for(6 if ratio == 1 else 0, C, scaling, is_penalised, **more)

    def _gap(self) -> float:
        """scikit-learn's `tol` bounds the gradient, and the gap goes with the square of that."""
        tol = super()._gap()
        return tol * min(tol / SQUARING_TOL, 1)

    def _cost(self) -> float:
        """C, which is 1/alpha; infinite for no penalty."""
        alpha = float(check_scalar(self.alpha, "alpha", Real, min_val=0))
        if self.C not in NOT_GIVEN and alpha != 1:
            raise ValueError("set either alpha or C, which is 1/alpha, but not both")
        if self.C in NOT_GIVEN:
            C = 1 / alpha if alpha else math.inf
        else:
            C = math.inf if math.inf == self.C else positive(self.C, "C")
        if self.penalty is None and C not in (1, math.inf):
            raise ValueError("penalty=None contradicts alpha or C, which weigh a penalty")
        return math.inf if self.penalty is None else C

    def _ratio(self) -> float:
        ratio = float(check_scalar(self.l1_ratio or 0, "l1_ratio", Real, min_val=0, max_val=1))
        by_penalty = {"auto": ratio, "elasticnet": ratio, "l1": 1.0, "l2": 0.0, None: 0.0}
        implied = chosen(by_penalty, self.penalty, "penalty")
        if ratio not in (0, implied):
            raise ValueError(
                f"penalty={self.penalty!r} contradicts l1_ratio={ratio:g}; leave penalty out"
            )
        return implied


class LinearSVR(RegressorMixin, Linear):  # type: ignore[misc]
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
        settings = self._settings()
        X, y = self._validated(X, y, y_numeric=True)
        if isinstance(sample_weight, Real):
            sample_weight = np.full(len(y), sample_weight)
        self._solve(settings, (X, y, sample_weight))
        self.coef_, self.intercept_ = self.coef_[0], self.intercept_ if self.fit_intercept else 0.0
        return self

    def predict(self, X: Any) -> Array:
        return self._scores(X)

    def _settings(self) -> Settings:
        solvers = {"epsilon_insensitive": 13, "squared_epsilon_insensitive": 12}
        solver, C = chosen(solvers, self.loss, "loss"), positive(self.C, "C")
        intercept = self.intercept_scaling, self.penalize_intercept
        return self._settings_for(solver, C, *intercept, p=float(self.epsilon))


def _least_size(X: Any) -> float:
    """The least of 1 and each column's greatest magnitude, leaving out columns of zeros."""
    ends = [X.max(axis=0), -X.min(axis=0)]
    sizes = np.maximum(*(end.toarray() if inputs.is_sparse(end) else end for end in ends))
    return max(float(sizes.min(where=sizes > 0, initial=1)), LEAST_FEATURE_SIZE)

"""The kernel mappings as a scikit-learn transformer."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.python import api, inputs
from pylinear.python.linear import ROWS, seed_of, threads_of
from pylinear.settings import Settings, sigma_of
from pylinear.workflow.preparation import fit_mapping

BLOCK_CELLS = 1 << 16  # at a time, so that X is not copied


class RandomFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Features whose inner products approximate exp(−gamma·‖x − y‖²), where gamma = 1/2σ².

    As in `RBFSampler`, `n_components` counts columns, so a Fourier mapping draws half as many
    frequencies. Without `gamma` or `sigma`, the width comes from the data.
    """

    def __init__(
        self,
        mapping: str = "orf",
        *,
        n_components: int | None = None,
        gamma: float | str | None = None,
        sigma: float | None = None,
        fixed_norm: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mapping, self.n_components, self.fixed_norm = mapping, n_components, fixed_norm
        self.gamma, self.sigma, self.random_state, self.n_jobs = gamma, sigma, random_state, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X, **ROWS)
        settings = self._settings(X)
        y = np.zeros(X.shape[0])
        data = api.dataset_of(X, y, None, settings, first_index=0, keep_empty=True)
        with parallel.threads(settings.threads):
            self._mapping = fit_mapping(data, settings)
        self._columns, self.sigma_ = data.feature_ids, self._mapping.sigma
        self._n_features_out = min(self.n_components or np.inf, self._mapping.n_outputs)
        return self

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        X = inputs.checked_matrix(validate_data(self, X, reset=False, **ROWS))
        with parallel.threads(threads_of(self.n_jobs)):
            features = self._mapping.transform(inputs.in_columns(X, self._columns), X.dtype)
        if features.shape[1] == self._n_features_out:
            return features
        # For an odd width one frequency gets a single column; sine plus cosine is still unbiased.
        features[:, features.shape[1] // 2 - 1] += features[:, -1]
        return np.ascontiguousarray(features[:, :-1])

    def _settings(self, X: Any) -> Settings:
        sigma, gamma, count = self.sigma, self.gamma, self.n_components
        if gamma == "scale":
            gamma = 1 / (X.shape[1] * _variance(inputs.checked_matrix(X)) or 1)
        if gamma is not None:
            check_scalar(gamma, "gamma", Real, min_val=0, include_boundaries="neither")
            if sigma is not None:
                raise ValueError("gamma and sigma both give the kernel's width; leave one out")
            sigma = sigma_of(float(gamma))
        if count is not None:
            check_scalar(count, "n_components", Integral, min_val=1)
            count = int(count) if self.mapping == "nystroem" else (int(count) + 1) // 2
        return Settings(
            mapping=str(self.mapping),
            components=count,
            sigma=sigma,
            fixed_norm=self.fixed_norm,
            seed=seed_of(self.random_state),
            threads=threads_of(self.n_jobs),
        ).validated()


def _variance(X: Any) -> float:
    """Of all cells. It is centred and in float64, since a large mean would cancel the spread."""
    values, size = X.data if inputs.is_sparse(X) else X.reshape(-1), X.shape[0] * X.shape[1]
    mean = values.sum(dtype=np.float64) / size
    blocks = np.array_split(values, len(values) // BLOCK_CELLS + 1)
    squares = sum(np.square(block - mean, dtype=np.float64).sum() for block in blocks)
    return float((squares + (size - len(values)) * mean**2) / size)

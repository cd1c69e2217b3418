"""Fitting a scaling and a mapping to the rows that are trained on, and applying them."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.matrix import Dense, Matrix, Sparse, Stored
from pylinear.matrix.computed import Computed
from pylinear.objectives.shards import Examples
from pylinear.places import Local, Spread
from pylinear.problems import Task
from pylinear.settings import Settings
from pylinear.workflow.dataset import Dataset
lazy from pylinear.features import fourier, scaling
lazy from pylinear.features.distances import SAMPLE_SIZE, automatic_sigma
lazy from pylinear.features.hadamard import Hadamard
lazy from pylinear.features.nystroem import Nystroem
lazy from pylinear.features.scaling import summarise

if TYPE_CHECKING:  # a NamedTuple's annotations would set off a lazy import
    from pylinear.features.mapping import Mapping
    from pylinear.features.scaling import Scaling, Summary


class Features(NamedTuple):
    """The rows as the solver sees them, but for the bias, and how they were made."""

    X: Spread[Matrix]
    n_columns: int
    n_entries: int
    scaling: Scaling | None
    mapping: Mapping | None


def prepare(data: Dataset, settings: Settings) -> Features:
    scaling, X = _scaled(data, settings)
    if not settings.mapping:
        X = X.cached() if scaling else X
        return Features(X, len(data.feature_ids), data.n_entries, scaling, None)
    mapping = fit_mapping(X, data, settings)
    mapped = X.regroup(_mapped_shards, mapping)
    return Features(mapped, mapping.n_outputs, data.n_rows * mapping.n_outputs, scaling, mapping)


def shared_features(data: Dataset, settings: Settings) -> Features | None:
    """The features of every fold, if they are the same."""
    return None if settings.fits_features_to_rows or data.has_gaps else prepare(data, settings)


def suggested_sigma(data: Dataset, settings: Settings) -> float:
    return _automatic_sigma(_scaled(data, settings)[1], data, settings.seed)


def sample_of(data: Dataset, size: int, seed: int) -> Sparse:
    return _sample(data.X, data, size, seed)


def fit_mapping(X: Spread[Matrix], data: Dataset, settings: Settings) -> Mapping:
    n_inputs, seed = len(data.feature_ids), settings.seed
    count = settings.n_components(n_inputs)
    if settings.mapping in ("rff", "orf"):
        fourier.require_room(n_inputs, count)
    sigma = settings.sigma or _automatic_sigma(X, data, seed)
    if settings.mapping == "rff":
        return fourier.Fourier("rff", sigma, seed, fourier.gaussian(n_inputs, count, seed))
    if settings.mapping == "orf":
        frequencies = fourier.orthogonal(n_inputs, count, seed, settings.fixed_norm)
        return fourier.Fourier("orf", sigma, seed, frequencies)
    if settings.mapping == "sorf":
        return Hadamard.draw(sigma, seed, n_inputs, count)
    return Nystroem.fit(sigma, seed, _sample(X, data, count, seed))


def _automatic_sigma(X: Spread[Matrix], data: Dataset, seed: int) -> float:
    return automatic_sigma(_sample(X, data, SAMPLE_SIZE, seed))


def _scaled(data: Dataset, settings: Settings) -> tuple[Scaling | None, Spread[Matrix]]:
    # A mapping must treat a feature that only rows of weight 0 have as it would a new one: a
    # one-class model counts it as distance, and any other ignores it.
    finds_novelty = bool(settings.mapping) and settings.problem.task is Task.ONE_CLASS
    ignores_unseen = settings.mapping and not finds_novelty
    if not (settings.scale or (ignores_unseen and data.examples.sum(_n_left_out))):
        return None, data.X

    def summary(centre: Array, unit: Array) -> Summary:
        return data.X.sum(_summarise, data.examples, centre, unit)

    zeros = np.zeros(len(data.feature_ids))
    with np.errstate(over="ignore"):
        plain = summary(zeros, zeros + 1)
    if not settings.scale:
        if plain.magnitude.all():
            return None, data.X
        fitted = scaling.Scaling(1.0 * (plain.magnitude > 0), zeros)
    elif settings.scale == "standard":
        mean, unit = plain.total / plain.weight, scaling.reciprocal(plain.magnitude)
        fitted = scaling.standard(summary(mean, unit), mean, unit)
    else:
        fitted = {"minmax": scaling.minmax, "maxabs": scaling.maxabs}[settings.scale](plain)
    if data.encoding:
        fitted = fitted.only_first(len(data.encoding.numbers), plain.magnitude > 0)
    if settings.mapping:
        fitted = fitted.without_shift()  # the kernel depends on differences alone
    if finds_novelty:  # leaving a constant is novel too, so such a feature keeps its own unit
        fitted = fitted._replace(scale=np.where(fitted.scale, fitted.scale, 1))
    return fitted, data.X.derive(_apply_scaling, fitted)


def _sample(X: Spread[Matrix], data: Dataset, size: int, seed: int) -> Sparse:
    """Rows drawn without replacement, the same however they are sharded."""
    eligible = data.examples.sum(_count_eligible)
    total = sum(count for _, count in eligible)
    random = np.random.default_rng([seed, 1])
    chosen = np.sort(random.choice(total, min(size, total), replace=False))
    bounds = np.cumsum([0, *(count for _, count in eligible)])
    picks = {
        start: chosen[(low <= chosen) & (chosen < high)] - low
        for (start, _), low, high in zip(eligible, bounds, bounds[1:], strict=False)
    }
    return X.sum(_take, data.examples, picks)


def _n_left_out(examples: Examples) -> int:
    return int(np.count_nonzero(examples.row_weights == 0))


def _count_eligible(examples: Examples) -> list[tuple[int, int]]:
    return [(examples.start, int(np.count_nonzero(examples.row_weights)))]


def _take(X: Stored, examples: Examples, picks: dict[int, Array]) -> Sparse:
    rows = np.flatnonzero(examples.row_weights)
    return X.take(rows[picks[examples.start]] if len(rows) else rows).compressed()


def _summarise(X: Stored, examples: Examples, centre: Array, unit: Array) -> Summary:
    return summarise(X, examples.row_weights, centre, unit)


def _apply_scaling(X: Stored, scaling: Scaling) -> Matrix:
    return scaling.apply(X)


def _mapped_shards(shards: Local[Matrix], mapping: Mapping) -> Local[Matrix]:
    if (X := shards.whole) is not None:
        return Local.of(Dense(mapping.transform(X)))
    return shards.derive(Computed, mapping.transform, mapping.n_outputs)

"""Fitting a scaling and a mapping to the rows that are trained on, and applying them."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.backends import Local, Partitioned
from pylinear.matrix import Matrix, Stored
from pylinear.matrix.computed import Computed
from pylinear.objectives.shards import Examples
from pylinear.problems import Task
from pylinear.settings import Settings
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.sampling import sample_rows
lazy from pylinear.backends.store import free_disk
lazy from pylinear.features import fourier, scaling, units
lazy from pylinear.features.distances import SAMPLE_SIZE, automatic_sigma
lazy from pylinear.features.hadamard import Hadamard
lazy from pylinear.features.nystroem import Nystroem
lazy from pylinear.features.scaling import summarise

if TYPE_CHECKING:  # a NamedTuple's annotations would set off a lazy import
    from pylinear.features.mapping import Mapping
    from pylinear.features.scaling import Scaling, Summary

# A row in a thin tail costs a class nothing if its sign is right, but costs a regression its whole
# error. So the automatic kernel of a regression reaches this many times as far.
REGRESSION_SIGMA = 1.25
DISK_SHARE = 0.25  # of the free disk; mapped rows that need more are computed again at each use


class Features(NamedTuple):
    """The rows as the solver sees them, but for the bias, and how they were made."""

    X: Partitioned[Matrix]
    n_columns: int
    n_entries: int
    scaling: Scaling | None
    mapping: Mapping | None


def prepare(data: Dataset, settings: Settings) -> Features:
    return prepare_with(data, settings, fit_scaling(data, settings))


def prepare_with(
    data: Dataset, settings: Settings, scaling: Scaling | None, mapping: Mapping | None = None
) -> Features:
    """A mapping that is needed and not given is fitted to these rows."""
    rows = scaled(data, scaling)
    if not settings.mapping:
        X = rows.X.cached() if scaling else rows.X
        return Features(X, len(data.feature_ids), data.n_entries, scaling, None)
    mapping = mapping or fit_mapping(rows, settings)
    mapped = rows.X.regroup(_mapped_shards, mapping, settings.bits)
    return Features(mapped, mapping.n_outputs, data.n_rows * mapping.n_outputs, scaling, mapping)


def scaled(data: Dataset, scaling: Scaling | None) -> Dataset:
    """With a shift, the rows may no longer be `Stored`."""
    return data._replace(X=data.X.derive(_apply_scaling, scaling)) if scaling else data  # type: ignore[arg-type]


def shared_features(data: Dataset, settings: Settings) -> Features | None:
    """The features of every fold, if they are the same."""
    differ = settings.fits_features_to_rows or data.has_gaps or not settings.is_one_problem
    return None if differ else prepare(data, settings)


def suggested_sigma(data: Dataset, settings: Settings) -> float:
    return sigma_of_rows(scaled(data, fit_scaling(data, settings)), settings._replace(sigma=None))


def sigma_of_rows(data: Dataset, settings: Settings) -> float:
    """As given, or the automatic σ of rows that are scaled already."""
    factor = REGRESSION_SIGMA if settings.problem.task is Task.REGRESSION else 1
    return settings.sigma or factor * automatic_sigma(sample_rows(data, SAMPLE_SIZE, settings.seed))


def fit_mapping(data: Dataset, settings: Settings) -> Mapping:
    """To rows that are scaled already."""
    n_inputs, seed = len(data.feature_ids), settings.seed
    count = settings.n_components(n_inputs)
    if settings.mapping in ("rff", "orf"):
        fourier.require_room(n_inputs, count)
    sigma = sigma_of_rows(data, settings)
    if settings.mapping == "rff":
        return fourier.Fourier("rff", sigma, seed, fourier.gaussian(n_inputs, count, seed))
    if settings.mapping == "orf":
        frequencies = fourier.orthogonal(n_inputs, count, seed, settings.fixed_norm)
        return fourier.Fourier("orf", sigma, seed, frequencies)
    if settings.mapping == "sorf":
        return Hadamard.draw(sigma, seed, n_inputs, count)
    return Nystroem.fit(sigma, seed, sample_rows(data, count, seed))


def fit_scaling(data: Dataset, settings: Settings) -> Scaling | None:
    # A mapping must treat a feature that only rows of weight 0 have as it would a new one: a
    # one-class model counts it as distance, and any other ignores it.
    finds_novelty = bool(settings.mapping) and settings.problem.task is Task.ONE_CLASS
    ignores_unseen = settings.mapping and not finds_novelty
    if not (settings.scale or (ignores_unseen and data.examples.sum(_n_left_out))):
        return None

    def summary(centre: Array, unit: Array) -> Summary:
        return data.X.sum(_summarise, data.examples, centre, unit)

    zeros = np.zeros(len(data.feature_ids))
    with np.errstate(over="ignore"):
        plain = summary(zeros, zeros + 1)
    if settings.scale in (None, "auto"):
        found = None
        if settings.scale:
            found = units.automatic(sample_rows(data, units.SAMPLE_SIZE, settings.seed), plain)
        if not found and (plain.magnitude.all() or not ignores_unseen):
            return None
        fitted = found or scaling.Scaling(zeros + 1, zeros)
        fitted = fitted._replace(scale=fitted.scale * (plain.magnitude > 0))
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
    return fitted


def _n_left_out(examples: Examples) -> int:
    return int(np.count_nonzero(examples.row_weights == 0))


def _summarise(X: Stored, examples: Examples, centre: Array, unit: Array) -> Summary:
    return summarise(X, examples.row_weights, centre, unit)


def _apply_scaling(X: Stored, scaling: Scaling) -> Matrix:
    return scaling.apply(X)


def _mapped_shards(shards: Local[Matrix], mapping: Mapping, bits: int | None) -> Local[Matrix]:
    if (X := shards.whole) is not None:
        return Local.of(mapping.stored(X, bits))
    size = shards.sum(lambda X: X.shape[0]) * mapping.n_outputs * (bits or 32) // 8
    if size <= DISK_SHARE * free_disk():
        stored: Local[Matrix] = shards.derive(mapping.stored, bits)
        return stored.on_disk()
    return shards.derive(Computed, partial(mapping.stored, bits=bits), mapping.n_outputs)

"""Fitting a scaling and a mapping to the rows that are trained on, and applying them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pylinear import memory, parallel
from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.matrix import Dense, Matrix, Sparse, Stored
from pylinear.matrix.computed import Computed
from pylinear.objectives.shards import Examples
from pylinear.places import Local, Spread
from pylinear.settings import Settings
from pylinear.workflow.dataset import MAX_WHOLE_ROWS, Dataset

if TYPE_CHECKING:
    from pylinear.features.mapping import Mapping
    from pylinear.features.scaling import Scaling, Summary

# With 512, tables of a few dozen features come within a point or two of the exact kernel.
DEFAULT_COMPONENTS = (512, 2048)
MAX_COMPONENTS = 1 << 20


class Features(NamedTuple):
    """The rows as the solver sees them, but for the bias, and how they were made."""

    X: Spread[Matrix]
    n_columns: int
    n_entries: int
    scaling: Scaling | None
    mapping: Mapping | None


def make_room(data: Dataset, settings: Settings, copies: int = 1) -> Dataset:
    """Shard the rows so that `copies` sets of features fit beside them, or refuse the job."""
    row_length = data.n_entries / data.n_rows
    extra = 8 * row_length if settings.scale else 0
    if settings.mapping:
        count = n_components(settings, len(data.feature_ids))
        row_length = min(count, data.n_rows) if settings.mapping == "nystroem" else 2 * count
        # Landmarks need their kernel matrix, its factor and the inverse; a shard needs some rows.
        least = 32 * row_length**2 if settings.mapping == "nystroem" else 1024 * row_length
        if count > MAX_COMPONENTS or least > data.budget:
            raise PylinearError(
                f"--components {count} needs {memory.describe(least)} of memory, or "
                f"{memory.describe(4 * row_length * data.n_rows)} to hold its features, and "
                f"{memory.describe(data.budget)} is free; use fewer, at most {MAX_COMPONENTS}"
            )
        extra += 4 * row_length
    if not settings.problem.l1:
        return data.with_room_for(copies * extra, parallel.thread_count())
    needed = 12 * data.n_entries + copies * data.n_rows * (extra + 12 * row_length)
    if data.X.whole is None or needed > data.budget or data.n_rows > MAX_WHOLE_ROWS:
        raise PylinearError(cannot_stream(settings, f"need {memory.describe(needed)} of memory"))
    return data


def cannot_stream(settings: Settings, reason: str) -> str:
    other = 2 if settings.solver == 5 else 0
    return f"-s {settings.solver} cannot stream its rows, which {reason}; -s {other} can"


def n_components(settings: Settings, n_inputs: int) -> int:
    least, most = DEFAULT_COMPONENTS
    return settings.components or min(max(least, 1 << (n_inputs - 1).bit_length()), most)


def prepare(data: Dataset, settings: Settings) -> Features:
    scaling, X = _scaled(data, settings)
    if not settings.mapping:
        return Features(
            X.cached() if scaling else X, len(data.feature_ids), data.n_entries, scaling, None
        )
    mapping = fit_mapping(X, data, settings)
    mapped = X.regroup(_mapped_shards, mapping)
    return Features(mapped, mapping.n_outputs, data.n_rows * mapping.n_outputs, scaling, mapping)


def is_fitted_to_rows(settings: Settings) -> bool:
    """Whether the features depend on which rows are trained on."""
    automatic = settings.mapping and settings.sigma is None
    return bool(settings.scale or automatic or settings.mapping == "nystroem")


def suggested_sigma(data: Dataset, settings: Settings) -> float:
    return _automatic_sigma(_scaled(data, settings)[1], data, settings.seed)


def fit_mapping(X: Spread[Matrix], data: Dataset, settings: Settings) -> Mapping:
    from pylinear.features import fourier

    n_inputs, seed = len(data.feature_ids), settings.seed
    count = n_components(settings, n_inputs)
    if settings.mapping in ("rff", "orf"):
        fourier.require_room(n_inputs, count)
    sigma = settings.sigma or _automatic_sigma(X, data, seed)
    if settings.mapping == "rff":
        return fourier.Fourier("rff", sigma, seed, fourier.gaussian(n_inputs, count, seed))
    if settings.mapping == "orf":
        frequencies = fourier.orthogonal(n_inputs, count, seed, settings.fixed_norm)
        return fourier.Fourier("orf", sigma, seed, frequencies)
    if settings.mapping == "sorf":
        from pylinear.features.hadamard import Hadamard

        return Hadamard.draw(sigma, seed, n_inputs, count)
    from pylinear.features.nystroem import Nystroem

    return Nystroem.fit(sigma, seed, _sample(X, data, count, seed))


def _automatic_sigma(X: Spread[Matrix], data: Dataset, seed: int) -> float:
    from pylinear.features.distances import SAMPLE_SIZE, automatic_sigma

    return automatic_sigma(_sample(X, data, SAMPLE_SIZE, seed))


def _scaled(data: Dataset, settings: Settings) -> tuple[Scaling | None, Spread[Matrix]]:
    # A mapping must ignore a feature that only rows of weight 0 have, as it would a new one.
    if not (settings.scale or (settings.mapping and data.examples.sum(_n_left_out))):
        return None, data.X
    from pylinear.features import scaling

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
    if settings.mapping:
        fitted = fitted.without_shift()  # the kernel depends on differences alone
    return fitted, data.X.derive(_apply_scaling, fitted)


def _sample(X: Spread[Matrix], data: Dataset, size: int, seed: int) -> Sparse:
    """Rows drawn without replacement, the same however they are sharded."""
    eligible = data.examples.sum(_count_eligible)
    total = sum(count for _, count in eligible)
    chosen = np.sort(
        np.random.default_rng([seed, 1]).choice(total, min(size, total), replace=False)
    )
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
    from pylinear.features.scaling import summarise

    return summarise(X, examples.row_weights, centre, unit)


def _apply_scaling(X: Stored, scaling: Scaling) -> Matrix:
    return scaling.apply(X)


def _mapped_shards(shards: Local[Matrix], mapping: Mapping) -> Local[Matrix]:
    if (X := shards.whole) is not None:
        return Local.of(Dense(mapping.transform(X)))
    return shards.derive(Computed, mapping.transform, mapping.n_outputs)

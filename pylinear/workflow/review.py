"""Warnings for a job that runs without fault, but is probably not what was meant.

Each check first looks at a few rows, which clear nearly every job at no noticeable cost.
"""

import numpy as np

from pylinear.arrays import Array
from pylinear.errors import warn
from pylinear.formats.libsvm import Table
from pylinear.matrix import Stored
from pylinear.model import Model
from pylinear.objectives.shards import Examples
from pylinear.problems import Task
from pylinear.settings import Settings
from pylinear.workflow.classes import find_classes
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.preparation import suggested_sigma
from pylinear.workflow.sampling import sample_rows
lazy from pylinear.features.encoding import Encoding
lazy from pylinear.tables.census import ID_SHARE

GLANCE_ROWS = 128
FULL_LOOK_ROWS = 1 << 18
SCORED_CELLS = 1 << 19  # entries and scores, at a time
SIGMA_RATIO = 10
# Among few rows the 50th neighbour is farther than among many, by up to about this factor.
GLANCE_SIGMA_BIAS = 5
# Labels look like quantities if there are many, and either this share of them is rare, or they are
# more than an alphabet's codes and do not count from 0 or 1.
MANY_LABELS, RARE_ROWS, RARE_SHARE, ALPHABET = 20, 5, 0.1, 30
LEAST_GAIN = 1e-3  # of a constant's error; less is what a solver's tolerance leaves open


def review_inputs(data: Dataset, settings: Settings) -> None:
    if settings.sigma is not None and not settings.cells:  # whose rows are far nearer
        _review_sigma(data, settings, settings.sigma)
    if data.encoding and data.encoding.classes:
        _review_text_labels(data.encoding, data.n_rows)
    elif settings.problem.task is Task.CLASSIFICATION:
        _review_labels(data)


def review_model(data: Dataset, settings: Settings, model: Model) -> None:
    task = settings.problem.task
    if task is Task.ONE_CLASS or len(model.labels) == 1:
        return
    for n_rows, gain in ((4 * GLANCE_ROWS, 0.1), (FULL_LOOK_ROWS, LEAST_GAIN)):
        parts = data.X.sum(_outcomes, data.examples, model, n_rows / data.n_rows)
        y, predicted, weights = map(np.concatenate, zip(*parts, strict=True))
        if task is Task.REGRESSION:
            errors = _regression_errors(y, predicted, weights)
        else:
            errors = _class_errors(y, predicted, weights * _costs(data, settings, model, y))
        if any(ours < (1 - gain) * constant for ours, constant in errors):
            return
    if any(constant for _, constant in errors):
        remedies = ", or ".join(_remedies(settings, y))
        warn(f"the model is no better than a constant on its own training rows; try {remedies}")


def _review_sigma(data: Dataset, settings: Settings, sigma: float) -> None:
    rows = sample_rows(data, GLANCE_ROWS, settings.seed)
    table = Table(rows, np.zeros(rows.shape[0]), data.feature_ids, data.index_range)
    rough = suggested_sigma(
        Dataset.of(table, data.budget)._replace(encoding=data.encoding), settings
    )
    if rough / SIGMA_RATIO <= sigma <= rough * SIGMA_RATIO / GLANCE_SIGMA_BIAS:
        return
    usual = suggested_sigma(data, settings)
    if not usual / SIGMA_RATIO <= sigma <= usual * SIGMA_RATIO:
        warn(
            f"sigma = {sigma:.3g} is far {'below' if sigma < usual else 'above'} the distance "
            f"between near rows, {usual:.3g}; leave out --sigma and -g, or check --scale"
        )


def _review_text_labels(encoding: Encoding, n_rows: int) -> None:
    n_classes = len(encoding.classes)
    if n_classes >= MANY_LABELS and n_classes > ID_SHARE * n_rows:
        warn(
            f"column {encoding.label!r} has {n_classes} classes in {n_rows} rows, as an id would; "
            "check that --label names the column to predict"
        )


def _review_labels(data: Dataset) -> None:
    if len(set(data.examples.sum(_some_labels, 8 * GLANCE_ROWS / data.n_rows))) < MANY_LABELS:
        return
    counts = data.examples.sum(_label_counts)
    labels, places = np.unique(np.concatenate([part[0] for part in counts]), return_inverse=True)
    sizes = np.bincount(places, np.concatenate([part[1] for part in counts]))
    are_codes = labels[0] in (0, 1) or len(labels) <= ALPHABET
    if (np.mean(sizes < RARE_ROWS) >= RARE_SHARE and _is_smooth(sizes)) or not are_codes:
        warn(
            f"the {len(labels)} labels from {labels[0]:.15g} to {labels[-1]:.15g} are each taken "
            "for a class; if they are quantities, use regression (-s 11)"
        )


def _is_smooth(sizes: Array) -> bool:
    """Whether neighbouring labels are about as common as each other, as quantities are."""
    levels = np.log(sizes)
    return bool(np.mean(np.diff(levels) ** 2) <= levels.var() or sizes.mean() < 2)


def _spread_rows(examples: Examples, share: float) -> Array:
    """About this share of the rows in use."""
    count = len(examples.y)
    rows = np.arange(count) if share >= 1 else _drawn(examples.start, count, share)
    return rows if examples.weights is None else rows[examples.weights[rows] > 0]


def _drawn(start: int, count: int, share: float) -> Array:
    """Steps of the golden ratio cover the rows evenly, and fall in step with no period."""
    steps = start + np.arange(int(share * count) + bool(count))
    return np.sort((steps * (5**0.5 - 1) / 2 % 1 * count).astype(np.int64))


def _some_labels(examples: Examples, share: float) -> list[float]:
    return list(examples.y[_spread_rows(examples, share)].tolist())


def _label_counts(examples: Examples) -> list[tuple[Array, Array]]:
    return [np.unique(examples.y[examples.row_weights > 0], return_counts=True)]


@np.errstate(over="ignore", invalid="ignore")
def _outcomes(
    X: Stored, examples: Examples, model: Model, share: float
) -> list[tuple[Array, Array, Array]]:
    """The labels, predictions and weights of some rows."""
    rows = _spread_rows(examples, share)
    cells = len(rows) * (X.n_entries / max(X.shape[0], 1) + model.n_targets)
    parts = np.array_split(rows, int(cells / SCORED_CELLS) + 1)
    predicted = [model.rule.decide(model.scores(X.take(part))) for part in parts]
    weights = np.ones(len(rows)) if examples.weights is None else examples.weights[rows]
    return [(examples.y[rows], np.concatenate(predicted), weights)]


def _costs(data: Dataset, settings: Settings, model: Model, y: Array) -> Array | float:
    """The weight of each row's class. Calibration undoes class weights."""
    if model.calibration is not None or not (settings.balanced or settings.class_weights):
        return 1.0
    known = tuple(pair for pair in settings.class_weights if pair[0] in model.labels)
    labels, weights = find_classes(data, settings._replace(class_weights=known))
    order = labels.argsort()
    return np.asarray(weights[order][labels[order].searchsorted(y)])


def _class_errors(y: Array, predicted: Array, weights: Array) -> list[tuple[float, float]]:
    """The model's error, and that of the best constant."""
    sizes = np.bincount(np.sort(y).searchsorted(y), weights)
    return [(weights @ (y != predicted), sizes.sum() - sizes.max(initial=0))]


@np.errstate(over="ignore", invalid="ignore")
def _regression_errors(y: Array, predicted: Array, weights: Array) -> list[tuple[float, float]]:
    """The squared errors of the model and the mean; the absolute ones of it and the median."""
    if not len(y) or y.min() == y.max():
        return []
    order = y.argsort()
    median = y[order][weights[order].cumsum().searchsorted(weights.sum() / 2)]
    unit, mean = np.abs(y).max(), np.average(y, weights=weights)
    return [
        (weights @ ((y - predicted) / unit) ** 2, weights @ ((y - mean) / unit) ** 2),
        (weights @ np.abs(y - predicted), weights @ np.abs(y - median)),
    ]


def _remedies(settings: Settings, y: Array) -> list[str]:
    """The likeliest first."""
    is_regression = settings.problem.task is Task.REGRESSION
    is_lopsided = not is_regression and np.unique(y, return_counts=True)[1].max() > 0.8 * len(y)
    applies = {
        "a smaller -p": is_regression and settings.p >= y.std() / 2,
        "--balanced": is_lopsided and not settings.balanced and not settings.calibrate,
        "an intercept (-B 1 -R)" if is_regression else "an intercept (-B 1)": settings.bias <= 0,
        "--scale": not settings.scale,
        "another sigma": settings.mapping and settings.sigma is not None,
        "a larger -c": True,
        "a mapping such as --orf": not settings.mapping,
    }
    return [remedy for remedy, does in applies.items() if does][:3]

"""Reading, training, predicting and saving, by the same workflow as the commands."""

import os
from operator import index
from typing import Any, Literal, Unpack, overload

import numpy as np
lazy from numpy.typing import ArrayLike
lazy from scipy.sparse import csr_array, sparray, spmatrix

from pylinear import model as models
from pylinear import parallel
from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.formats.libsvm import Labels, Table, read_table
from pylinear.formats.models import CANNOT_SAVE, load_model, write_model
from pylinear.formats.output import open_output
from pylinear.matrix import Sparse
from pylinear.problems import Task
from pylinear.python import inputs
from pylinear.python.keywords import Keywords, is_of_table, settings_of
from pylinear.settings import FORMATS, Settings
from pylinear.workflow import training
from pylinear.workflow.budget import budget_of
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.prediction import (
    deciding_rule,
    finite_scores,
    require_probabilities,
    require_top,
)
from pylinear.workflow.review import review_inputs, review_model
lazy from pylinear.python import frames
lazy from pylinear.workflow.auto.choice import choose, require_choosable
lazy from pylinear.workflow.metrics import Metric
lazy from pylinear.workflow.validation import Validation

type MatrixLike = ArrayLike | sparray[Any, Any] | spmatrix[Any]

type Path = str | os.PathLike[str]


class Model:
    """A trained model, as `train` and `load` return it.

    Column j of X is index j + 1 of a file, or index j if the model was trained on zero-based data.
    Dense rows must have `n_features` columns. Sparse rows may have any number, as a file's may.
    For a model of a table, X is a DataFrame with the columns that it was trained on.
    """

    def __init__(self, model: models.Model, threads: int | None = None) -> None:
        self._model, self._threads = model, threads
        self._first_index = min(model.index_range[0], 1)

    def __repr__(self) -> str:
        return f"<pylinear.Model: {self._model.problem.description}, {self.n_features} features>"

    @property
    def n_features(self) -> int:
        return self._model.index_range[1] + 1 - self._first_index

    @property
    def labels(self) -> Array:
        """The classes, in the order of the columns of scores and probabilities."""
        return self._named(self._model.labels)

    @property
    def weights(self) -> Array:
        """(rows, targets): a row for each of `feature_ids`, or for each mapped feature."""
        return self._model.weights

    @property
    def feature_ids(self) -> Array:
        return self._model.feature_ids

    @property
    def feature_names(self) -> list[str]:
        """One for each of `feature_ids`; a table's are such as "Age" and "Home = rent"."""
        return self._model.feature_names()

    @property
    def intercepts(self) -> Array:
        return self._model.intercepts

    @property
    def info(self) -> dict[str, Any]:
        """The settings, and how training ended: "objective", "duality_gap", "converged"."""
        return self._model.facts()

    def predict(self, X: MatrixLike, threshold: float | None = None) -> Array:
        """`threshold` is the probability, or else the score, above which the greater label wins."""
        return self._named(deciding_rule(self._model, threshold).decide(self._scores(X)))

    def top(self, X: MatrixLike, k: int) -> tuple[Array, Array]:
        """Each row's `k` best labels, and their probabilities, or scores where there are none."""
        require_top(self._model, k := index(k))
        rule, scores = self._model.rule, self._scores(X)
        values = (rule.probabilities if rule.has_probabilities else rule.class_scores)(scores)
        places = rule.ranking(scores)[:, :k]
        return self._named(rule.labels[places]), np.take_along_axis(values, places, axis=1)

    def scores(self, X: MatrixLike) -> Array:
        """Decision values: a column for each label, or one in regression and one-class."""
        return self._model.rule.class_scores(self._scores(X))

    def probabilities(self, X: MatrixLike) -> Array:
        """A column for each label. The model must be logistic or calibrated."""
        require_probabilities(self._model)
        return self._model.rule.probabilities(self._scores(X))

    def save(self, path: Path, format: Literal["npz", "liblinear"] = "npz") -> None:
        if format not in FORMATS:
            raise PylinearError(f"unknown format {format!r}; use one of {', '.join(FORMATS)}")
        with (
            parallel.threads(self._threads),
            open_output(os.fspath(path), inputs=(), failure=CANNOT_SAVE) as output,
        ):
            write_model(self._model, output, format)

    def _named(self, labels: Array) -> Array:
        encoding = self._model.encoding
        return frames.class_names(encoding)[labels] if encoding and encoding.classes else labels

    def _scores(self, X: MatrixLike) -> Array:
        if self._model.encoding:
            with parallel.threads(self._threads):
                return frames.scores(self._model, X)
        rows = inputs.checked_matrix(X)
        if not inputs.is_sparse(rows) and rows.shape[1] != self.n_features:
            raise PylinearError(
                f"X has {rows.shape[1]} features, but the model is expecting {self.n_features}"
            )
        with parallel.threads(self._threads):
            return scores_of(self._model, rows, self._first_index)


def scores_of(model: models.Model, rows: Any, first_index: int) -> Array:
    """For a checked matrix of any width, whose first column has this index."""
    columns = model.feature_ids - first_index
    is_inside = not len(columns) or 0 <= columns[0] <= columns[-1] < rows.shape[1]
    rows = rows if is_inside else csr_array(rows)
    unseen = inputs.squares_beyond(rows, columns) if model.heeds_unseen else None
    return finite_scores(model, inputs.in_columns(rows, columns), unseen)


def load(path: Path) -> Model:
    """Open a model in either format."""
    with parallel.threads():
        return Model(load_model(os.fspath(path)))


def train(
    X: MatrixLike,
    y: ArrayLike | None = None,
    *,
    auto: bool = False,
    metric: str | None = None,
    start: Model | None = None,
    **keywords: Unpack[Keywords],
) -> Model:
    """Train as `pylinear-train` does with the options of these names; one-class needs no `y`.

    With `label`, X is a DataFrame, and that column takes the place of `y`.
    """
    settings = settings_of(keywords, auto, metric)
    judged_by = _metric(metric, settings, auto, start)
    with parallel.threads(settings.threads):
        data, settings = training_rows(X, y, settings, keywords)
        if judged_by:
            settings = choose(data, settings, judged_by).settings
        return Model(reviewed(data, settings, start._model if start else None), settings.threads)


def training_rows(
    X: MatrixLike,
    y: ArrayLike | None,
    settings: Settings,
    keywords: Keywords,
    is_scored: bool = False,
) -> tuple[Dataset, Settings]:
    """The rows, and the settings with the weights of a table's classes."""
    weights, get = keywords.get("sample_weight"), keywords.get
    if is_of_table(keywords):
        ignored, categorical = keywords.get("ignore", ()), keywords.get("categorical", ())
        roles = frames.roles_of(y, get("label"), ignored, categorical)
        data, settings = frames.dataset_of(X, roles, weights, get("class_weight"), settings)
    else:
        data = dataset_of(
            X, y, weights, settings, 0 if get("zero_based") else 1, is_scored=is_scored
        )
    review_inputs(data, settings)
    return data, settings


def reviewed(data: Dataset, settings: Settings, start: models.Model | None = None) -> models.Model:
    """The trained model, after a warning if it seems of no use."""
    model = training.train(data, settings, start)
    review_model(data, settings, model)
    return model


def _metric(name: str | None, settings: Settings, auto: bool, start: Model | None) -> Metric | None:
    """What `auto` chooses by."""
    if name and not auto:
        raise PylinearError("metric needs auto=True, which chooses by it")
    if not auto:
        return None
    if start:
        raise PylinearError("auto=True makes its own search, so it takes no model to start from")
    require_choosable(settings)
    return Validation(metric_name=name).validated(settings).metric(settings)


def dataset_of(
    X: MatrixLike,
    y: ArrayLike | None,
    weights: ArrayLike | None,
    settings: Settings,
    first_index: int = 1,
    keep_empty: bool = False,
    is_scored: bool = False,
) -> Dataset:
    """One-class rows need a `y` only if they are scored; without one, all are inliers."""
    rows, task = inputs.checked_matrix(X), settings.problem.task
    if not (n_rows := rows.shape[0]):
        raise PylinearError("X has no rows")
    if task is Task.ONE_CLASS:
        is_given = is_scored and y is not None
        labels = inputs.checked_vector(y, "y", n_rows) if is_given else np.ones(n_rows)
    elif y is None:
        raise PylinearError(f"{task.value} needs y")
    elif task is Task.REGRESSION:
        labels = inputs.checked_vector(y, "y", n_rows)
    else:
        labels = inputs.checked_classes(y, n_rows)
    # A mapping would draw frequencies for an empty column, and so heed it in new rows.
    table = inputs.table_of(
        rows, labels, first_index, drop_empty=bool(settings.mapping) and not keep_empty
    )
    data = Dataset.of(table, budget_of(settings))._replace(from_arrays=True)
    if weights is None:
        return data
    row_weights = inputs.checked_vector(weights, "sample_weight", n_rows)
    if (row_weights < 0).any():
        raise PylinearError("sample_weight must not be negative")
    return data.weighted(row_weights)


@overload
def read_libsvm(
    path: Path, *, n_features: int | None = ..., zero_based: bool = ..., dense: Literal[False] = ...
) -> tuple[csr_array[np.float64], Array | None]: ...
@overload
def read_libsvm(
    path: Path, *, n_features: int | None = ..., zero_based: bool = ..., dense: Literal[True]
) -> tuple[Array, Array | None]: ...
def read_libsvm(
    path: Path, *, n_features: int | None = None, zero_based: bool = False, dense: bool = False
) -> tuple[Any, Array | None]:
    """Rows in float64, and labels or None. Column j is index j + 1, or index j if `zero_based`.

    With `n_features` the result has that many columns, and greater indices are left out.
    """
    with parallel.threads():
        table = read_table(os.fspath(path), Labels.OPTIONAL)
    if table.index_range[0] == 0 and not zero_based:
        raise PylinearError(f"{os.fspath(path)} has index 0; pass zero_based=True")
    return array_of(table, zero_based, n_features, dense), table.y


def array_of(
    table: Table, zero_based: bool, n_features: int | None = None, dense: bool = False
) -> Any:
    X, _, ids, (_, greatest) = table
    if greatest + zero_based >= 2**63:
        raise PylinearError(f"index {greatest} needs more columns than an array can have")
    columns, width = ids - (not zero_based), greatest + zero_based
    n_features = width if n_features is None else index(n_features)
    if dense and not isinstance(X, Sparse) and len(ids) == width == n_features:
        return X.values.astype(np.float64, copy=False)
    rows = X if isinstance(X, Sparse) else X.compressed()
    dtype = np.int32 if max(width, rows.n_entries) < 2**31 else np.int64
    indices = rows.indices if len(ids) == width else columns.astype(dtype)[rows.indices]
    parts: Any = (
        rows.values.astype(np.float64, copy=False),
        indices.astype(dtype, copy=False),
        rows.starts.astype(dtype),
    )
    matrix: Any = csr_array(parts, (rows.shape[0], width))
    matrix.resize(rows.shape[0], n_features)
    return matrix.toarray() if dense else matrix

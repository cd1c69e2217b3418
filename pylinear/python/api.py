"""Reading, training, predicting and saving, by the same workflow as the commands."""

import os
from collections.abc import Iterable, Mapping
from operator import index
from typing import Any, Literal, overload

import numpy as np
lazy from numpy.typing import ArrayLike
lazy from scipy.sparse import csr_array, sparray, spmatrix

from pylinear import memory as sizes
from pylinear import model as models
from pylinear import parallel
from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.formats.libsvm import Labels, read_table
from pylinear.formats.models import CANNOT_SAVE, load_model, write_model
from pylinear.formats.output import open_output
from pylinear.matrix import Sparse
from pylinear.problems import Task
from pylinear.python import inputs
from pylinear.settings import ALL_ROWS, FORMATS, METRIC_NAMES, Settings
from pylinear.workflow import training
from pylinear.workflow.budget import budget_of
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.prediction import finite_scores, require_probabilities
from pylinear.workflow.review import review_inputs, review_model
lazy from pylinear.python import frames
lazy from pylinear.tables.roles import with_table_defaults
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

    def predict(self, X: MatrixLike) -> Array:
        return self._named(self._model.rule.decide(self._scores(X)))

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
            columns = self.feature_ids - self._first_index
            unseen = inputs.squares_beyond(rows, columns) if self._model.heeds_unseen else None
            return finite_scores(self._model, inputs.in_columns(rows, columns), unseen)


def load(path: Path) -> Model:
    """Open a model in either format."""
    with parallel.threads():
        return Model(load_model(os.fspath(path)))


def train(
    X: MatrixLike,
    y: ArrayLike | None = None,
    *,
    label: str | None = None,
    ignore: Iterable[str] = (),
    categorical: Iterable[str] = (),
    auto: bool = False,
    metric: str | None = None,
    solver: int | None = None,
    C: float | None = None,
    p: float | None = None,
    nu: float = 0.5,
    eps: float | None = None,
    bias: float | None = None,
    free_bias: bool = False,
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
    sample_weight: ArrayLike | None = None,
    scale: Literal["auto", "minmax", "maxabs", "standard", "none"] | None = None,
    mapping: Literal["rff", "orf", "sorf", "nystroem"] | None = None,
    components: int | Literal["all"] | None = None,
    sigma: float | None = None,
    fixed_norm: bool = False,
    bits: int | None = None,
    one_vs_one: bool = False,
    cells: int | None = None,
    calibrate: bool = False,
    seed: int = 0,
    threads: int | None = None,
    memory: int | str | None = None,
    start: Model | None = None,
    zero_based: bool = False,
) -> Model:
    """Train as `pylinear-train` does with the options of these names; one-class needs no `y`.

    With `label`, X is a DataFrame, and that column takes the place of `y`.
    """
    roles = (
        None
        if label is None and not (ignore or categorical)
        else frames.roles_of(y, label, ignore, categorical)
    )
    by_class = class_weight.items() if isinstance(class_weight, Mapping) and not roles else ()
    is_named = class_weight is None or (
        isinstance(class_weight, str) and class_weight == "balanced"
    )
    if not (is_named or isinstance(class_weight, Mapping)) or any(c != int(c) for c, _ in by_class):
        raise PylinearError("class_weight must be 'balanced', or map whole labels to weights")
    settings = Settings(
        solver=1 if solver is None else index(solver),
        C=1.0 if C is None else float(C),
        p=0.1 if p is None else float(p),
        nu=float(nu),
        eps=None if eps is None else float(eps),
        bias=-1.0 if bias is None else float(bias),
        free_bias=bool(free_bias),
        class_weights=tuple((int(label), float(weight)) for label, weight in by_class),
        balanced=isinstance(class_weight, str),
        scale=scale,
        mapping=mapping,
        components=ALL_ROWS if components == "all" else _whole(components),
        bits=_whole(bits),
        one_vs_one=bool(one_vs_one),
        cells=_whole(cells),
        sigma=None if sigma is None else float(sigma),
        fixed_norm=bool(fixed_norm),
        calibrate=bool(calibrate),
        seed=index(seed),
        threads=_whole(threads),
        memory=sizes.parse_size(memory) if isinstance(memory, str) else memory,
    )
    choosable = {"solver": solver, "C": C, "p": p, "bias": bias, "scale": scale}
    settings = settings._replace(unset=frozenset(n for n in choosable if choosable[n] is None))
    if auto and solver is None:
        settings = settings.for_auto(metric)
    if roles:
        settings = with_table_defaults(settings, choosable.keys() - settings.unset)
    settings = settings.validated()
    judged_by = _metric(metric, settings, auto, start)
    with parallel.threads(settings.threads):
        if roles:
            data, settings = frames.dataset_of(X, roles, sample_weight, class_weight, settings)
        else:
            data = dataset_of(X, y, sample_weight, settings, 0 if zero_based else 1)
        review_inputs(data, settings)
        if judged_by:
            settings = choose(data, settings, judged_by).settings
        model = training.train(data, settings, start._model if start else None)
        review_model(data, settings, model)
    return Model(model, settings.threads)


def _metric(name: str | None, settings: Settings, auto: bool, start: Model | None) -> Metric | None:
    """What `auto` chooses by."""
    if name not in (None, *METRIC_NAMES) or (name and not auto):
        raise PylinearError(f"metric needs auto=True, and is one of {', '.join(METRIC_NAMES)}")
    if not auto:
        return None
    if start:
        raise PylinearError("auto=True makes its own search, so it takes no model to start from")
    require_choosable(settings)
    return Validation(metric_name=name).validated(settings).metric(settings)


def _whole(value: Any) -> int | None:
    return None if value is None else index(value)


def dataset_of(
    X: MatrixLike,
    y: ArrayLike | None,
    weights: ArrayLike | None,
    settings: Settings,
    first_index: int = 1,
    keep_empty: bool = False,
) -> Dataset:
    rows, task = inputs.checked_matrix(X), settings.problem.task
    if not (n_rows := rows.shape[0]):
        raise PylinearError("X has no rows")
    if task is Task.ONE_CLASS:
        labels = np.zeros(n_rows)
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
        X, y, ids, (least, greatest) = read_table(os.fspath(path), Labels.OPTIONAL)
    if least == 0 and not zero_based:
        raise PylinearError(f"{os.fspath(path)} has index 0; pass zero_based=True")
    if greatest + zero_based >= 2**63:
        raise PylinearError(f"index {greatest} needs more columns than an array can have")
    columns, width = ids - (not zero_based), greatest + zero_based
    n_features = width if n_features is None else index(n_features)
    if dense and not isinstance(X, Sparse) and len(ids) == width == n_features:
        return X.values.astype(np.float64, copy=False), y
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
    return matrix.toarray() if dense else matrix, y

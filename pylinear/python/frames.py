"""DataFrames as tables."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pylinear import extras, memory
from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.features.encoding import Encoding
from pylinear.model import Model
from pylinear.python import inputs
from pylinear.settings import Settings
from pylinear.tables.applying import TableRows
from pylinear.tables.roles import Roles
from pylinear.tables.source import Frame
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.prediction import finite_scores
from pylinear.workflow.tables import load_table, with_class_weights


def roles_of(
    y: object, label: object, ignore: Iterable[object], categorical: Iterable[object]
) -> Roles:
    if label is None or y is not None:
        raise PylinearError("for a table, give no y, but name its column: train(X, label='Status')")

    def names(given: Iterable[object]) -> tuple[str, ...]:
        return (given,) if isinstance(given, str) else tuple(map(str, given))

    return Roles(str(label), names(ignore), names(categorical))


def dataset_of(
    frame: Any, roles: Roles, weights: Any, class_weight: Any, settings: Settings
) -> tuple[Dataset, Settings]:
    """The rows, and the settings with the weights of their classes."""
    source = _source(frame)
    if weights is not None:
        weights = inputs.checked_vector(weights, "sample_weight", len(frame))
        if (weights < 0).any():
            raise PylinearError("sample_weight must not be negative")
    data = load_table(source, roles, settings, weights)
    assert data.encoding
    named = class_weight.items() if isinstance(class_weight, Mapping) else ()
    weighted = with_class_weights(settings, [(c, float(w)) for c, w in named], data.encoding)
    return data, weighted.validated()


def scores(model: Model, frame: Any) -> Array:
    assert model.encoding
    rows = TableRows(_source(frame), model.encoding, None, with_labels=False)
    parts = list(rows.map(lambda X, _: finite_scores(model, X)))
    return np.concatenate(parts) if parts else np.zeros((0, len(model.intercepts)))


def class_names(encoding: Encoding) -> Array:
    """Each class by its number: a string, or a bool if the labels are true and false."""
    truths = [{"false": False, "true": True}.get(name.lower()) for name in encoding.classes]
    return np.array(encoding.classes, object) if None in truths else np.array(truths)


def _source(frame: Any) -> Frame:
    extras.require("tables", "a table")
    if not hasattr(frame, "columns"):
        raise PylinearError(f"a table must be a DataFrame, and X is a {type(frame).__name__}")
    return Frame(frame, memory.available())

"""Predictions for a file of rows, in constant memory."""

from collections.abc import Callable, Iterator
from enum import Enum

import numpy as np

from pylinear.arrays import Array
from pylinear.errors import BareError, PylinearError
from pylinear.formats.libsvm import NO_ROWS, map_rows
from pylinear.formats.numbers import format_rows
from pylinear.formats.output import Writable
from pylinear.matrix import Stored
from pylinear.model import Model
from pylinear.problems import Task
from pylinear.workflow.metrics import Detail, Tally, tally

SCORE_CELLS = 1 << 19  # scored at a time, however short the rows and many the classes


class Columns(Enum):
    """What follows the prediction on each line."""

    NONE = "none"
    PROBABILITIES = "probabilities"
    SCORES = "scores"


def require_probabilities(model: Model) -> None:
    if not model.rule.has_probabilities:
        remedy = "; train with -s 0 or --calibrate" if len(model.labels) else ""
        raise BareError(f"probability output is only supported for logistic regression{remedy}")


def finite_scores(model: Model, X: Stored) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        scores = model.scores(X)
    if not np.isfinite(scores).all():
        raise PylinearError("a score overflows: the feature values are too large for this model")
    return scores


def predict_file(
    model: Model,
    path: str,
    output: Writable | None,
    columns: Columns,
    details: Detail,
    zero_based: bool,
) -> tuple[int, Tally]:
    """Write a line for each row. Returns the number of rows, and a tally of those with labels."""

    def predict(X: Stored, y: Array | None) -> tuple[int, list[bytes], Tally]:
        lines, counted, n_rows = [], Tally(), X.shape[0]
        size = max(SCORE_CELLS // model.weights.shape[1], 1)
        for start in range(0, n_rows, size):
            scores = finite_scores(model, X.row_range(start, min(start + size, n_rows)))
            if output:
                lines.append(_lines(model, scores, columns))
            if y is not None:
                counted += tally(model.rule, y[start : start + size], scores, details)
        return n_rows, lines, counted

    if output and columns is not Columns.NONE:
        labels = [1] if model.problem.task is Task.ONE_CLASS else model.labels
        output.write(" ".join(["labels", *map(str, labels)]).encode() + b"\n")
    total_rows, total = 0, Tally()
    for n_rows, lines, counted in _map(model, path, predict, zero_based):
        for text in lines:
            assert output
            output.write(text)
        total_rows, total = total_rows + n_rows, total + counted
    return total_rows, total


def sample_rows(model: Model, path: str, size: int, zero_based: bool) -> tuple[Stored, Array]:
    """At most `size` labelled rows, drawn evenly from the file, in the model's columns."""
    random, parts = np.random.default_rng(0), _map(model, path, lambda *part: part, zero_based)
    rows, labels, draws = None, np.zeros(0), np.zeros(0)
    for X, y in parts:
        if y is None:
            raise PylinearError(f"{path} has no labels, which the picture needs")
        labels, draws = np.r_[labels, y], np.r_[draws, random.random(len(y))]
        kept = np.sort(draws.argsort()[:size])
        rows = (X.compressed() if rows is None else rows + X.compressed()).take(kept)
        labels, draws = labels[kept], draws[kept]
    if rows is None:
        raise PylinearError(NO_ROWS.format(path))
    return rows, labels


def _map[Result](
    model: Model, path: str, function: Callable[[Stored, Array | None], Result], zero_based: bool
) -> Iterator[Result]:
    refuse_index_zero = model.index_range[0] != 0 and not zero_based
    return map_rows(path, model.feature_ids, function, refuse_index_zero)


def _lines(model: Model, scores: Array, columns: Columns) -> bytes:
    if model.problem.task is Task.REGRESSION:
        return format_rows(scores, 17)
    labels = model.rule.decide(scores)
    if columns is Columns.PROBABILITIES:
        return format_rows(model.rule.probabilities(scores), 6, labels=labels)
    if columns is Columns.SCORES:
        return format_rows(model.rule.class_scores(scores), 17, labels=labels)
    return format_rows(scores[:, :0], 6, labels=labels)

"""Predictions for a file of rows, in constant memory."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum

import numpy as np

from pylinear.arrays import Array
from pylinear.errors import BareError, PylinearError
from pylinear.formats.chunks import CHUNK_BYTES
from pylinear.formats.libsvm import NO_ROWS, Batch, map_rows
from pylinear.formats.numbers import format_rows
from pylinear.formats.output import Writable
from pylinear.matrix import Stored
from pylinear.model import Model
from pylinear.problems import Task
from pylinear.rule import Rule
from pylinear.workflow.metrics import Detail, Tally, tally
lazy from pylinear.tables.applying import TableRows, open_like
lazy from pylinear.tables.output import Spelling

SCORE_CELLS = 1 << 19  # scored at a time, however short the rows and many the classes
MAPPING_BYTES_PER_TEXT_BYTE, MAX_CHUNK_BYTES = 8, 1 << 23


class Columns(Enum):
    """What follows the prediction on each line."""

    NONE = "none"
    PROBABILITIES = "probabilities"
    SCORES = "scores"


def require_probabilities(model: Model) -> None:
    if not model.rule.has_probabilities:
        remedy = "; train with -s 0 or --calibrate" if len(model.labels) else ""
        raise BareError(f"probability output is only supported for logistic regression{remedy}")


def deciding_rule(model: Model, threshold: float | None) -> Rule:
    rule = model.rule
    if threshold is None:
        return rule
    if len(model.labels) != 2:
        raise PylinearError(f"--threshold needs two classes, and the model has {len(model.labels)}")
    if not (0 <= threshold <= 1 if rule.has_probabilities else math.isfinite(threshold)):
        kind = "a probability, from 0 to 1" if rule.has_probabilities else "a finite score"
        raise PylinearError(f"--threshold is {threshold:g}, and for this model must be {kind}")
    return rule._replace(threshold=threshold)


def require_top(model: Model, count: int) -> None:
    if not len(model.labels):
        raise PylinearError(f"--top needs classes, and the model is {model.problem.task.value}")
    if count < 1:
        raise PylinearError(f"--top is {count}, and must be at least 1")


def finite_scores(model: Model, X: Stored, unseen: Array | None = None) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        scores = model.scores(X, unseen)
    if not np.isfinite(scores).all():
        raise PylinearError("a score overflows: the feature values are too large for this model")
    return scores


class NewRows:
    """A file's rows in a model's columns."""

    def __init__(self, model: Model, path: str, zero_based: bool, table: TableRows | None) -> None:
        self.model, self.path = model, path
        self._zero_based, self._table = zero_based, table

    def map[Result](self, function: Callable[[Batch], Result]) -> Iterator[Result]:
        if self._table is None:
            return _map(self.model, self.path, function, self._zero_based)
        return self._table.map(lambda X, y: function(Batch(X, y, self.model.index_range, None)))

    def model_with_all_labels(self) -> Model:
        """It can also name the text labels that the rows had and training had not."""
        if not (self._table and self.model.encoding):
            return self.model
        return self.model._replace(
            encoding=self.model.encoding._replace(classes=self._table.label_names())
        )


@contextmanager
def open_rows(
    model: Model, path: str, zero_based: bool, decimal: str | None, encoding: str | None
) -> Iterator[NewRows]:
    """The file is a table if the model was trained on one."""
    if model.encoding is None:
        if decimal or encoding:
            raise PylinearError("--decimal and --encoding are for a model of a table")
        yield NewRows(model, path, zero_based, None)
        return
    if zero_based:
        raise PylinearError("--zero-based has no effect on a model of a table")
    with open_like(model.encoding, path, encoding) as source:
        yield NewRows(model, path, False, TableRows(source, model.encoding, decimal))


def predict_file(
    rows: NewRows,
    output: Writable | None,
    columns: Columns,
    details: Detail,
    as_csv: bool = False,
    threshold: float | None = None,
    top: int | None = None,
) -> tuple[int, Tally]:
    """Write a line for each row. Returns the number of rows, and a tally of those with labels."""
    model, rule = rows.model, deciding_rule(rows.model, threshold)
    spelling = model.encoding and Spelling(model.encoding, as_csv)

    def predict(batch: Batch) -> tuple[int, list[bytes], Tally]:
        X, y, _, unseen = batch
        lines, counted, n_rows = [], Tally(), X.shape[0]
        size = max(SCORE_CELLS // model.n_targets, 1)
        for start in range(0, n_rows, size):
            span = slice(start, min(start + size, n_rows))
            part = X.row_range(span.start, span.stop)
            scores = finite_scores(model, part, None if unseen is None else unseen[span])
            if output and top:
                lines.append(_top_lines(rule, scores, columns, top, spelling))
            elif output:
                text = _lines(rule, scores, columns)
                lines.append(spelling.lines(text) if spelling else text)
            if y is not None:
                counted += tally(rule, y[span], scores, details, top)
        return n_rows, lines, counted

    if output and top:
        value = "probability" if columns is Columns.PROBABILITIES else "score"
        output.write(spelling.top_header(value, min(top, len(model.labels))) if spelling else b"")
    elif output:
        header = _header(model, columns)
        output.write(spelling.header(header) if spelling else header)
    total_rows, total = 0, Tally()
    for n_rows, lines, counted in rows.map(predict):
        for text in lines:
            assert output
            output.write(text)
        total_rows, total = total_rows + n_rows, total + counted
    return total_rows, total


def sample_rows(source: NewRows, size: int) -> tuple[Stored, Array]:
    """At most `size` labelled rows, drawn evenly from the file, in the model's columns."""
    model, path = source.model, source.path
    random, parts = np.random.default_rng(0), source.map(lambda batch: batch)
    rows, labels, draws = None, np.zeros(0), np.zeros(0)
    for X, y, *_ in parts:
        if y is None and model.problem.task is not Task.ONE_CLASS:
            raise PylinearError(f"{path} has no labels, which the picture needs")
        y = np.ones(X.shape[0]) if y is None else y
        labels, draws = np.r_[labels, y], np.r_[draws, random.random(len(y))]
        known = np.flatnonzero(~np.isnan(labels))
        kept = np.sort(known[draws[known].argsort()[:size]])
        rows = (X.compressed() if rows is None else rows + X.compressed()).take(kept)
        labels, draws = labels[kept], draws[kept]
    if rows is None:
        raise PylinearError(NO_ROWS.format(path))
    if not len(labels):
        raise PylinearError(f"{path} has no labels, which the picture needs")
    return rows, labels


def _map[Result](
    model: Model, path: str, function: Callable[[Batch], Result], zero_based: bool
) -> Iterator[Result]:
    """Refuses a file that seems to count its indices otherwise than the training rows did."""
    first, last = model.index_range
    # The columns of an array were numbered from 1, but the file's first index is theirs to take.
    shift = zero_based and first == 1 and model.training.get("from_arrays") is True
    parts = map_rows(
        path,
        model.feature_ids - shift,
        lambda batch: (batch.index_range, function(batch)),
        refuse_index_zero=first != 0 and not zero_based,
        measure_unseen=model.heeds_unseen,
        chunk_bytes=_chunk_bytes(model),
    )
    has_zero, greatest = False, -1
    for (low, high), result in parts:
        has_zero, greatest = has_zero or low == 0, max(greatest, high)
        yield result
    if first == 0 and not zero_based and not has_zero and greatest == last + 1:
        raise PylinearError(
            f"the model's indices run from 0 to {last}, but {path} never uses index 0 and reaches "
            f"{greatest}, so it seems to count from 1; renumber it, or pass --zero-based if it "
            "does count from 0"
        )


def _chunk_bytes(model: Model) -> int:
    """Each chunk of text reads the whole mapping, so a large mapping needs large chunks."""
    size = sum(array.nbytes for array in model.mapping.arrays().values()) if model.mapping else 0
    return min(max(size // MAPPING_BYTES_PER_TEXT_BYTE, CHUNK_BYTES), MAX_CHUNK_BYTES)


def _header(model: Model, columns: Columns) -> bytes:
    if columns is Columns.NONE:
        return b""
    labels = [1] if model.problem.task is Task.ONE_CLASS else model.labels
    return " ".join(["labels", *map(str, labels)]).encode() + b"\n"


def _lines(rule: Rule, scores: Array, columns: Columns) -> bytes:
    if rule.problem.task is Task.REGRESSION:
        return format_rows(scores, 17)
    return format_rows(*_values(rule, scores, columns), labels=rule.decide(scores))


def _values(rule: Rule, scores: Array, columns: Columns) -> tuple[Array, int]:
    """What follows the predictions, and its digits."""
    if columns is Columns.PROBABILITIES:
        return rule.probabilities(scores), 6
    return (rule.class_scores(scores), 17) if columns is Columns.SCORES else (scores[:, :0], 6)


def _top_lines(
    rule: Rule, scores: Array, columns: Columns, count: int, spelling: Spelling | None
) -> bytes:
    """Each label and its value is written as a line of its own, and then a row's are joined."""
    places, (values, digits) = rule.ranking(scores)[:, :count], _values(rule, scores, columns)
    values = np.take_along_axis(values, places, axis=1).reshape(-1, 1)
    pairs = format_rows(values, digits, labels=rule.labels[places].ravel())
    text = np.frombuffer(spelling.lines(pairs) if spelling else pairs, np.uint8).copy()
    ends = np.flatnonzero(text == ord("\n")).reshape(places.shape)
    text[ends[:, :-1]] = ord(spelling.separator if spelling else " ")
    return text.tobytes()

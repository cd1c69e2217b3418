"""LIBLINEAR's text model: a header, then a row of weights for every index from 1 up."""

import math
from collections.abc import Callable

import numpy as np

from pylinear.arrays import Array
from pylinear.formats.diagnosis import quote
from pylinear.formats.growing import GrowingArray
from pylinear.formats.numbers import format_rows, read_numbers
from pylinear.formats.output import Writable
from pylinear.formats.source import Source
from pylinear.model import Model
from pylinear.parallel import stream
from pylinear.problems import SOLVERS, Task

DIGITS = 17
BLOCK_WEIGHTS = 1 << 16  # about a megabyte of text
MAX_HEADER_BYTES = 1 << 24  # over a million labels
KEYS = ("solver_type", "nr_class", "label", "nr_feature", "bias", "rho")


def write(model: Model, file: Writable) -> None:
    model = _without_offsets(model)
    n_features, n_targets = model.index_range[1], model.weights.shape[1]
    step = BLOCK_WEIGHTS // n_targets + 1

    def format_block(first: int) -> bytes:
        block = np.zeros((min(step, n_features + 1 - first), n_targets))
        present = slice(*np.searchsorted(model.feature_ids, [first, first + step]))
        block[model.feature_ids[present] - first] = model.weights[present]
        return format_rows(block, DIGITS, trailing_space=True)

    file.write(_header(model).encode())
    for text in stream(format_block, range(1, n_features + 1, step)):
        file.write(text)
    if model.bias >= 0:
        file.write(format_rows(model.bias_weights[np.newaxis], DIGITS, trailing_space=True))


def read(source: Source) -> Model:
    """Raises ValueError, with the cause, unless the model is whole and consistent."""
    header, n_header_lines = _read_header(source)
    solver = _single(header, "solver_type", _solver_named)
    problem = SOLVERS[solver]
    n_features = _single(header, "nr_feature", _count)
    bias = _single(header, "bias", _real)
    is_classifier = problem.task is Task.CLASSIFICATION
    labels = _read_labels(header) if is_classifier else np.empty(0, np.int64)
    n_targets = problem.n_targets(len(labels))
    rows = _read_weights(source, n_features + (bias >= 0), n_targets, n_header_lines)
    return Model(
        solver=solver,
        weights=rows[:n_features],
        feature_ids=np.arange(1, n_features + 1, dtype=np.int64),
        index_range=(1, n_features),
        bias=bias,
        bias_weights=rows[n_features] if bias >= 0 else np.zeros(n_targets),
        offsets=np.zeros(n_targets),
        rho=_single(header, "rho", _real) if problem.task is Task.ONE_CLASS else 0.0,
        labels=labels,
        training={"C": None},
    )


def _without_offsets(model: Model) -> Model:
    """The same scores, with the offsets moved to where the format has room for them."""
    if not model.offsets.any():
        return model
    if model.problem.task is Task.ONE_CLASS:
        return model._replace(rho=model.rho - model.offsets[0])
    bias = model.bias if model.bias > 0 else 1.0
    return model._replace(bias=bias, bias_weights=model.intercepts / bias)


def _header(model: Model) -> str:
    lines = [f"solver_type {model.problem.name}", f"nr_class {len(model.labels) or 2}"]
    if len(model.labels):
        lines.append(" ".join(["label", *map(str, model.labels.tolist())]))
    lines += [f"nr_feature {model.index_range[1]}", f"bias {model.bias:.{DIGITS}g}"]
    if model.problem.task is Task.ONE_CLASS:
        lines.append(f"rho {model.rho:.{DIGITS}g}")
    return "\n".join([*lines, "w\n"])


def _read_header(source: Source) -> tuple[dict[str, list[str]], int]:
    """The words that follow each key, and the number of lines up to the weights."""
    header: dict[str, list[str]] = {}
    values = None
    room, n_lines = MAX_HEADER_BYTES, 0
    while line := source.read_line(room):
        room, n_lines = room - len(line), n_lines + 1
        words = line.decode("utf-8-sig", "replace").split()
        if words and values is None and words[0] not in KEYS:
            raise ValueError(_not_a_model(words[0]))
        for position, word in enumerate(words, 1):
            if word == "w" and position == len(words):
                return header, n_lines
            if word in KEYS:
                values = header[word] = []
            elif values is None or (position == 1 and values and word[0].isalpha()):
                raise ValueError(f"unknown text in model file: [{quote(word)[1:-1]}]")
            else:
                values.append(word)
    raise ValueError("it ends before its weights begin" if n_lines else "it is empty")


def _not_a_model(first_word: str) -> str:
    if first_word == "svm_type":
        return "it is a LIBSVM model, which only svm-predict reads"
    return (
        "it is neither an .npz model nor LIBLINEAR's text; check the order of the file names, "
        "and that it is not compressed"
    )


def _single[Value](
    header: dict[str, list[str]], key: str, convert: Callable[[str], Value]
) -> Value:
    if len(header.get(key, [])) != 1:
        raise ValueError(f"its header needs one value for {key}")
    try:
        return convert(header[key][0])
    except KeyError, ValueError:
        raise ValueError(f"{quote(header[key][0])} is not a valid {key}") from None


def _solver_named(name: str) -> int:
    return {problem.name: solver for solver, problem in SOLVERS.items()}[name]


def _count(word: str) -> int:
    if not 0 <= (count := int(word)) < 2**31:
        raise ValueError
    return count


def _real(word: str) -> float:
    if not math.isfinite(value := float(word)):
        raise ValueError
    return value


def _read_labels(header: dict[str, list[str]]) -> Array:
    n_classes = _single(header, "nr_class", _count)
    try:
        labels = np.array([int(word) for word in header.get("label", [])], np.int64)
    except OverflowError, ValueError:
        raise ValueError("a label is not a whole number") from None
    if n_classes == 0:
        raise ValueError("it has no classes, as it was trained on an empty file")
    if not n_classes == len(labels) == len(set(labels.tolist())):
        raise ValueError(f"its header needs {n_classes} distinct labels")
    return labels


def _read_weights(source: Source, n_rows: int, n_targets: int, n_header_lines: int) -> Array:
    claimed = n_rows * n_targets
    weights = GrowingArray(np.float64, min(claimed, source.size // len("0 ")))
    for part in read_numbers(source, lambda line, cause: f"line {n_header_lines + line}: {cause}"):
        if weights.length + len(part) > claimed:
            raise ValueError(f"it holds more than the {claimed:,} weights that its header claims")
        weights.append(part)
    if weights.length < claimed:
        raise ValueError(
            f"its header claims {claimed:,} weights but it holds {weights.length:,}, "
            "so it is cut off or damaged"
        )
    if claimed and not source.last_byte.isspace():
        raise ValueError("its last line has no line end, so it may be cut off inside a weight")
    return weights.finish().reshape(n_rows, n_targets)

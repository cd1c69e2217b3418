"""A test set's results, as LIBLINEAR's lines, as a report and as JSON."""

import math
from typing import Any

from pylinear.cli.common import number, word
from pylinear.model import Model
from pylinear.problems import Task
from pylinear.workflow import metrics
from pylinear.workflow.metrics import METRICS, Tally

MAX_MATRIX_CLASSES = 50  # a wider confusion matrix is listed by its cells that are not 0
RATIOS = ("precision", "recall", "f1", "auc")


def result_lines(model: Model, tally: Tally) -> list[str]:
    if model.problem.task is not Task.REGRESSION:
        return [f"Accuracy = {number(metrics.accuracy(tally))}% ({tally.n_correct}/{tally.n})"]
    correlation = metrics.squared_correlation(tally)
    return [
        f"Mean squared error = {number(metrics.mean_squared_error(tally))} (regression)",
        f"Squared correlation coefficient = {number(correlation)} (regression)",
    ]


def fields(model: Model, tally: Tally, report: bool) -> dict[str, Any]:
    if not tally.n:
        return {}
    if model.problem.task is Task.REGRESSION:
        errors = {name: METRICS[name].measure(tally) for name in ("mse", "mae")}
        return errors | {"squared_correlation": metrics.squared_correlation(tally)}
    results = {"accuracy": metrics.accuracy(tally), "correct": tally.n_correct, "total": tally.n}
    if not report:
        return results
    labels = tally.labels
    matrix = [[tally.pairs[true, given] for given in labels] for true in labels]
    return results | _by_class(model, tally) | {"confusion_matrix": matrix}


def choice_fields(
    model: Model, tally: Tally, threshold: float | None, top: int | None
) -> dict[str, Any]:
    """Of --threshold or --top."""
    if threshold is not None:
        return {"threshold": threshold, "threshold_label": model.label_name(model.labels.max())}
    return {"top": top, "top_accuracy": tally.n_in_top / tally.n * 100} if top and tally.n else {}


def choice_lines(model: Model, tally: Tally, threshold: float | None, top: int | None) -> list[str]:
    facts = choice_fields(model, tally, threshold, top)
    if "threshold" in facts:
        kind = "probability" if model.rule.has_probabilities else "score"
        return [
            f"Predicting {word(facts['threshold_label'])} where its {kind} exceeds {threshold:g}"
        ]
    if "top" in facts:
        return [f"Top-{top} accuracy = {facts['top_accuracy']:g}% ({tally.n_in_top}/{tally.n})"]
    return []


def report_lines(model: Model, tally: Tally) -> list[str]:
    if not tally.n:
        return []
    if model.problem.task is Task.REGRESSION:
        return [f"Mean absolute error = {number(metrics.mean_absolute_error(tally))} (regression)"]
    results = _by_class(model, tally)
    rows = [
        [word(row["label"]), *(f"{row[name]:.4f}" for name in RATIOS), row["support"]]
        for row in results["classes"]
    ]
    return [
        f"Balanced accuracy = {results['balanced_accuracy']:g}%",
        f"F1 = {results['f1']:g}",
        f"AUC = {results['auc']:g}",
        "",
        *_aligned([["class", "precision", "recall", "F1", "AUC", "support"], *rows]),
        "",
        "Confusion matrix",
        *_aligned(_confusion(model, tally)),
    ]


def _by_class(model: Model, tally: Tally) -> dict[str, Any]:
    aucs, label = metrics.class_aucs(tally), model.label_name
    return {
        "balanced_accuracy": metrics.balanced_accuracy(tally),
        "f1": metrics.f1(tally),
        "auc": metrics.mean(aucs.values()),
        "classes": [
            row._asdict() | {"label": label(row.label), "auc": aucs.get(row.label, math.nan)}
            for row in metrics.class_reports(tally)
        ],
    }


def _confusion(model: Model, tally: Tally) -> list[list[Any]]:
    labels = tally.labels

    def label(value: float) -> str:
        return word(model.label_name(value))

    if len(labels) > MAX_MATRIX_CLASSES:
        cells = ([label(true), label(given), n] for (true, given), n in sorted(tally.pairs.items()))
        return [["true", "predicted", "rows"], *cells]
    rows = ([label(true), *(tally.pairs[true, given] for given in labels)] for true in labels)
    return [["true\\predicted", *map(label, labels)], *rows]


def _aligned(rows: list[list[Any]]) -> list[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, map(str, row), widths, strict=False)) for row in rows]

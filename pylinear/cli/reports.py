"""A test set's results, as LIBLINEAR's lines, as a report and as JSON."""

from typing import Any

from pylinear.cli.common import label, number
from pylinear.model import Model
from pylinear.problems import Task
from pylinear.workflow import metrics
from pylinear.workflow.metrics import METRICS, Tally

MAX_MATRIX_CLASSES = 50  # a wider confusion matrix is listed by its cells that are not 0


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
    classes = [
        row._asdict() | {"label": label(row.label), "auc": metrics.class_auc(tally, row.label)}
        for row in metrics.class_reports(tally)
    ]
    aucs = [row["auc"] for row in classes if row["support"]]
    labels = tally.labels
    return results | {
        "balanced_accuracy": metrics.balanced_accuracy(tally),
        "f1": metrics.f1(tally),
        "auc": sum(aucs) / len(aucs),
        "classes": classes,
        "confusion_matrix": [[tally.pairs[true, given] for given in labels] for true in labels],
    }


def report_lines(model: Model, tally: Tally) -> list[str]:
    if not (results := fields(model, tally, report=True)):
        return []
    if model.problem.task is Task.REGRESSION:
        return [f"Mean absolute error = {number(results['mae'])} (regression)"]
    rows = [
        [
            row["label"],
            *(f"{row[k]:.4f}" for k in ("precision", "recall", "f1", "auc")),
            row["support"],
        ]
        for row in results["classes"]
    ]
    labels = [row[0] for row in rows]
    if len(labels) <= MAX_MATRIX_CLASSES:
        counts = zip(labels, results["confusion_matrix"], strict=True)
        confusion: list[list[Any]] = [
            ["true\\predicted", *labels],
            *([name, *row] for name, row in counts),
        ]
    else:
        cells = ([label(true), label(given), n] for (true, given), n in sorted(tally.pairs.items()))
        confusion = [["true", "predicted", "rows"], *cells]
    return [
        f"Balanced accuracy = {results['balanced_accuracy']:g}%",
        f"F1 = {results['f1']:g}",
        f"AUC = {results['auc']:g}",
        "",
        *aligned([["class", "precision", "recall", "F1", "AUC", "support"], *rows]),
        "",
        "Confusion matrix",
        *aligned(confusion),
    ]


def aligned(rows: list[list[Any]]) -> list[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, map(str, row), widths)) for row in rows]

"""`predict` and `evaluations`."""

from typing import Any

import numpy as np

from pylinear import parallel
from pylinear.cli import predict_command
from pylinear.liblinearutil.models import model
from pylinear.liblinearutil.options import parsed
from pylinear.liblinearutil.rows import labels_of, matrix_of
from pylinear.python import api
from pylinear.workflow import metrics
from pylinear.workflow.prediction import deciding_rule

type Evaluations = tuple[float, float, float]


def predict(
    y: Any, x: Any, m: model, options: str | list[str] = ""
) -> tuple[list[float], Evaluations, list[list[float]]]:
    """The predictions, their `evaluations`, and each row's scores or, with -b 1, probabilities.

    Two classes have one score. An empty `y` stands for zeros.
    """
    given, (rows, first_index) = parsed(predict_command.command, options, 3), matrix_of(x)
    truth, rule = labels_of(y), deciding_rule(m.inner, given["threshold"])
    if given["probabilities"] and not rule.has_probabilities:
        raise TypeError("probability output is only supported for logistic regression")
    with parallel.threads(given["threads"] or m.threads):
        scores = api.scores_of(m.inner, rows, first_index)
    if given["probabilities"]:
        values = rule.probabilities(scores)
    else:
        values = rule.class_scores(scores) if len(rule.labels) > 2 else scores[:, :1]
    predicted = rule.decide(scores).astype(np.float64)
    accuracy, error, correlation = results = evaluations(
        truth if len(truth) else np.zeros(len(predicted)), predicted
    )
    if not given["quiet"] and m.is_regression_model():
        print(f"Mean squared error = {error:g} (regression)")
        print(f"Squared correlation coefficient = {correlation:g} (regression)")
    elif not given["quiet"]:
        counts = (
            f"{round(accuracy * len(predicted) / 100 if len(predicted) else 0)}/{len(predicted)}"
        )
        print(f"Accuracy = {accuracy:g}% ({counts}) (classification)")
    return predicted.tolist(), results, values.tolist()


def evaluations(ty: Any, pv: Any, useScipy: bool = True) -> Evaluations:
    """Accuracy in percent, mean squared error and squared correlation; `ty` is the truth."""
    truth, predicted = np.asarray(ty, np.float64), np.asarray(pv, np.float64)
    if truth.shape != predicted.shape or truth.ndim != 1:
        raise ValueError("len(ty) must be equal to len(pv)")
    (counted,) = metrics.tally_errors(truth, predicted[:, None], metrics.Detail.MOMENTS)
    counted = counted._replace(n_correct=int(np.count_nonzero(truth == predicted)))
    error, correlation = metrics.mean_squared_error(counted), metrics.squared_correlation(counted)
    return metrics.accuracy(counted), error, correlation

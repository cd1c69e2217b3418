"""Cross validation and searches as whole jobs, for the commands and for Python alike."""

import math
from typing import NamedTuple

from pylinear.errors import PylinearError
from pylinear.settings import Settings
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.defaults import with_defaults
from pylinear.workflow.metrics import Tally, squared_correlation
from pylinear.workflow.search import Trial, best_of, search
from pylinear.workflow.space import Space
from pylinear.workflow.validation import Validation, cross_validate
lazy from pylinear.workflow.auto.nested import cross_validate_choice


class CrossValidation(NamedTuple):
    metric: str
    score: float  # over all folds; accuracies are in percent
    fold_scores: list[float]
    squared_correlation: float | None  # in regression


def validate(
    data: Dataset, settings: Settings, validation: Validation, auto: bool
) -> CrossValidation:
    """With `auto`, each fold chooses its own settings."""
    tallies = (cross_validate_choice if auto else cross_validate)(data, settings, validation)
    name, metric = validation.named_metric(settings), validation.metric(settings)
    require_defined(score := metric.of_folds(tallies), name)
    correlation = squared_correlation(sum(tallies, Tally())) if metric.regression else None
    return CrossValidation(name, score, list(map(metric.measure, tallies)), correlation)


def find_best(
    data: Dataset, settings: Settings, validation: Validation, space: Space
) -> tuple[Trial, list[Trial]]:
    """The best trial, and all."""
    trials = search(data, with_defaults(data, settings), validation, space)
    best = best_of(trials, validation.metric(settings))
    require_defined(best.score, validation.named_metric(settings))
    return best, trials


def trial_fields(trial: Trial, searched: list[str]) -> dict[str, float]:
    mean, spread = trial.mean_and_spread
    values = {name: getattr(trial.settings, name) for name in searched}
    return values | {"score": trial.score, "mean": mean, "spread": spread}


def require_defined(score: float, metric_name: str) -> None:
    if math.isnan(score):
        raise PylinearError(
            f"--metric {metric_name} is not defined on these rows; if each fold holds "
            "only one class, use fewer folds or --stratify"
        )

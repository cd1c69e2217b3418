"""The lines that -v, -C and --grid print."""

import math
from collections.abc import Iterator

from pylinear.cli.common import number
from pylinear.problems import Task
from pylinear.workflow.metrics import METRICS
from pylinear.workflow.search import Trial
from pylinear.workflow.tuning import CrossValidation


def validation(result: CrossValidation) -> Iterator[str]:
    metric, correlation = METRICS[result.metric], result.squared_correlation
    yield f"Cross Validation {metric.title} = {number(result.score)}{metric.unit}"
    if correlation is not None:
        yield f"Cross Validation Squared correlation coefficient = {number(correlation)}"


def tried(trials: list[Trial], searched: list[str], metric_name: str, swept: bool) -> Iterator[str]:
    return sweep(trials, searched, metric_name) if swept else table(trials, searched)


def sweep(trials: list[Trial], searched: list[str], metric_name: str) -> Iterator[str]:
    """LIBLINEAR's lines, led by σ where that varies too."""
    name = {"accuracy": "rate", "mse": METRICS["mse"].title}.get(metric_name, metric_name)
    for trial in trials:
        settings = trial.settings
        sigma = f"sigma={settings.sigma:g}\t" if "sigma" in searched else ""
        p = f"p={settings.p:7.2f}\t" if "p" in searched else ""
        yield f"{sigma}log2c={math.log2(settings.C):7.2f}\t{p}{name}={number(trial.score)}"
        if trial.at_limit:
            yield "WARNING: maximum C reached."


def table(trials: list[Trial], searched: list[str]) -> Iterator[str]:
    yield "".join(f"{name:>12}" for name in (*searched, "mean", "spread"))
    for trial in trials:
        values = (getattr(trial.settings, name) for name in searched)
        yield "".join(f" {value:>11g}" for value in (*values, *trial.mean_and_spread))


def verdict(best: Trial, searched: list[str], metric_name: str) -> Iterator[str]:
    settings, metric = best.settings, METRICS[metric_name]
    if "sigma" in searched:
        yield f"Best sigma = {settings.sigma:g}"
    chosen = {
        Task.CLASSIFICATION: f"Best C = {settings.C:g}",
        Task.REGRESSION: f"Best C = {settings.C:g} Best p = {settings.p:g}",
        Task.ONE_CLASS: f"Best nu = {settings.nu:g}",
    }[settings.problem.task]
    name = metric_name.upper() if metric.regression else metric_name
    yield f"{chosen}  CV {name} = {number(best.score)}{metric.unit}"

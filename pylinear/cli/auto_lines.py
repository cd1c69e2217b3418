"""What `--auto` prints, and its part of `--json`."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from pylinear.cli.common import number
from pylinear.cli.words import chosen_words
from pylinear.settings import ALL_ROWS, Settings
from pylinear.workflow.auto.choice import Choice
from pylinear.workflow.auto.trials import Trial
from pylinear.workflow.metrics import Metric


def table(choice: Choice, metric: Metric) -> Iterator[str]:
    """A line for each model and σ, with the best of the values of C that it tried."""
    if choice.trials:
        yield f"{'rows':>8} {metric.title:>19}  options"
    for _, group in groupby(choice.trials, lambda t: (t.n_rows, t.settings._replace(C=0))):
        best = min(group, key=lambda trial: trial.error)
        yield f"{best.n_rows:>8} {number(best.score):>19}  {' '.join(_words(best.settings))}"


def verdict(choice: Choice, metric: Metric) -> Iterator[str]:
    yield f"Chosen options: {' '.join(_words(choice.settings))}"
    if winner := choice.winner:
        rows = f"on {len(winner.losses)} held-out rows, after training on {winner.n_rows}"
        yield f"Validation {metric.title} = {number(winner.score)}{metric.unit}, {rows}"
    else:
        yield "There are too few rows or classes to validate, so these are the defaults."


def fields(choice: Choice) -> dict[str, Any]:
    best = choice.winner and _trial_fields(choice.winner)
    return {"best": best, "trials": list(map(_trial_fields, choice.trials))}


def _trial_fields(trial: Trial) -> dict[str, Any]:
    return {"options": _words(trial.settings), "rows": trial.n_rows, "score": trial.score}


def _words(settings: Settings) -> list[str]:
    components = "all" if settings.components == ALL_ROWS else settings.components
    return chosen_words(settings._asdict() | {"components": components})

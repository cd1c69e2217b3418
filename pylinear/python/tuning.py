"""`-v`, `-C` and `--grid`, on arrays and DataFrames."""

from collections.abc import Iterable, Mapping
from operator import index
from typing import NamedTuple, Unpack

lazy from numpy.typing import ArrayLike

from pylinear import parallel
from pylinear.errors import PylinearError
from pylinear.problems import Task
from pylinear.python import api
from pylinear.python.keywords import Keywords, given_settings, settings_of
from pylinear.settings import DEFAULT_FOLDS
from pylinear.workflow.space import Space
from pylinear.workflow.tuning import CrossValidation, find_best, trial_fields, validate
from pylinear.workflow.validation import Validation
lazy from pylinear.workflow.auto.choice import require_choosable

SEARCHABLE = ("C", "sigma", "p", "nu")


class Search(NamedTuple):
    metric: str
    best: dict[str, float]  # the values that were searched, as keywords of `train`
    score: float
    trials: list[dict[str, float]]  # those values, "score", and the folds' "mean" and "spread"
    model: api.Model | None  # with the best values, on all rows


def cross_validate(
    X: api.MatrixLike,
    y: ArrayLike | None = None,
    *,
    folds: int = DEFAULT_FOLDS,
    metric: str | None = None,
    stratify: bool = False,
    auto: bool = False,
    **keywords: Unpack[Keywords],
) -> CrossValidation:
    """As `pylinear-train -v` does, on the same folds. The other keywords are those of `train`."""
    settings = settings_of(keywords, auto, metric)
    if auto:
        require_choosable(settings)
    validation = Validation(index(folds), stratify, metric).validated(settings)
    with parallel.threads(settings.threads):
        data, settings = api.training_rows(X, y, settings, keywords, is_scored=True)
        return validate(data, settings, validation, auto)


def search(
    X: api.MatrixLike,
    y: ArrayLike | None = None,
    *,
    grid: Mapping[str, Iterable[float]] | None = None,
    folds: int = DEFAULT_FOLDS,
    metric: str | None = None,
    stratify: bool = False,
    refit: bool = True,
    **keywords: Unpack[Keywords],
) -> Search:
    """Try the values of C, sigma, p or nu in `grid`, as `--grid` does.

    `-C` chooses the rest, unless the grid has C or goes with a `C` keyword.
    """
    settings, given = settings_of(keywords, False, metric), given_settings(keywords)
    values = {name: tuple(map(float, numbers)) for name, numbers in (grid or {}).items()}
    for name in values:
        if name not in SEARCHABLE or not values[name]:
            raise PylinearError(f"grid must map some of {', '.join(SEARCHABLE)} to lists of values")
        if name in given:
            raise PylinearError(f"{name} is set both by grid and by its keyword; leave one out")
    if "sigma" in values:  # a σ that is given leaves the other defaults as they are
        settings = settings._replace(unset=frozenset())
    has_C = "C" in values or "C" in given or settings.problem.task is Task.ONE_CLASS
    space = Space(values, not (values and has_C), given.get("C"), given.get("p"))
    searched = space.validated(settings).searched(settings)
    validation = Validation(index(folds), stratify, metric).validated(settings)
    with parallel.threads(settings.threads):
        data, settings = api.training_rows(X, y, settings, keywords, is_scored=True)
        best, trials = find_best(data, settings, validation, space)
        model = api.Model(api.reviewed(data, best.settings), settings.threads) if refit else None
    chosen = {name: getattr(best.settings, name) for name in searched}
    fields = [trial_fields(trial, searched) for trial in trials]
    return Search(validation.named_metric(settings), chosen, best.score, fields, model)

"""`train`, which also cross-validates and searches."""

from typing import Any

from pylinear import parallel
from pylinear.cli import auto_lines, search_lines, train_command
from pylinear.cli.train_options import Job
from pylinear.cli.tuning import space_of, validation_of
from pylinear.formats.libsvm import read_row_weights
from pylinear.formats.models import load_model
from pylinear.liblinearutil.models import model
from pylinear.liblinearutil.options import parameter
from pylinear.liblinearutil.rows import problem
from pylinear.problems import Task
from pylinear.python import api
from pylinear.settings import Settings
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.review import review_inputs
from pylinear.workflow.tuning import find_best, validate
lazy from pylinear.workflow.auto.choice import choose, require_choosable


def train(arg1: Any, arg2: Any = None, arg3: Any = None) -> Any:
    """`train(y, x, options)` or `train(problem, options)`; options are a string or a `parameter`.

    It gives a model; with -v the accuracy or the mean squared error; and with -C or --grid the
    best C, the best p (−1 if there is none) and their score, where an accuracy is out of 1.
    """
    if isinstance(arg1, problem) and arg3 is None:
        rows, options = arg1, arg2
    elif arg2 is not None:
        rows, options = problem(arg1, arg2), arg3
    else:
        raise TypeError("Wrong types for the arguments")
    options = options if isinstance(options, parameter) else parameter(options)
    settings, job = options.interpreted()
    if job.auto:
        require_choosable(settings)
    rows.set_bias(settings.bias)
    with parallel.threads(settings.threads):
        weights = read_row_weights(job.row_weights) if job.row_weights else None
        data = api.dataset_of(
            rows.rows, rows.y, weights, settings, rows.first_index, is_scored=True
        )
        review_inputs(data, settings)
        if job.searches:
            return _search(data, settings, job)
        if job.validates:
            result = validate(data, settings, validation_of(job, settings), job.auto)
            print(*search_lines.validation(result), sep="\n")
            return result.score
        if job.auto:
            metric = validation_of(job, settings).metric(settings)
            settings = (choice := choose(data, settings, metric)).settings
            print(*auto_lines.verdict(choice, metric), sep="\n")
        fitted = api.reviewed(data, settings, load_model(job.start) if job.start else None)
    if not job.quiet:
        print(train_command.summary(fitted, settings))
    return model(fitted, settings.threads)


def _search(data: Dataset, settings: Settings, job: Job) -> tuple[float, float, float]:
    validation, space = validation_of(job, settings), space_of(job, settings)
    best, trials = find_best(data, settings, validation, space)
    searched, name = space.searched(settings), validation.named_metric(settings)
    if not job.quiet:
        print(*search_lines.tried(trials, searched, name, job.automatic), sep="\n")
    print(*search_lines.verdict(best, searched, name), "", sep="\n")
    p = best.settings.p if settings.problem.task is Task.REGRESSION else -1.0
    return best.settings.C, p, best.score / (100 if validation.metric(settings).unit else 1)

"""The part of `pylinear-train` that runs -v, -C, --grid and --auto."""

import os
from contextlib import ExitStack
from typing import Any

import click

from pylinear import extras, parallel
from pylinear.cli import search_lines
from pylinear.cli.common import stage
from pylinear.cli.train_options import Job
from pylinear.errors import PylinearError, warn
from pylinear.formats.output import CANNOT_WRITE, open_output
from pylinear.settings import DEFAULT_FOLDS, Settings
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.space import Space
from pylinear.workflow.tuning import find_best, require_defined, trial_fields, validate
from pylinear.workflow.validation import Validation
lazy from pylinear.cli import auto_lines
lazy from pylinear.pictures import canvas
lazy from pylinear.pictures import search as pictures
lazy from pylinear.workflow.auto.choice import choose, require_choosable


def validation_of(job: Job, settings: Settings) -> Validation:
    n_folds = DEFAULT_FOLDS if job.n_folds is None else job.n_folds
    return Validation(n_folds, job.stratify, job.metric).validated(settings)


def space_of(job: Job, settings: Settings) -> Space:
    first_C, largest_p = (getattr(settings, n) if n in job.given else None for n in ("C", "p"))
    return Space(job.grid, job.automatic, first_C, largest_p).validated(settings)


class Tuning:
    def __init__(self, settings: Settings, job: Job, stack: ExitStack) -> None:
        """Check the options, and open the plot's file on `stack`."""
        self.settings, self.job = settings, job
        if job.auto:
            require_choosable(settings)
        self.only_plain = job.format == "liblinear" and not (job.validates or job.table)
        self.validation = validation_of(job, settings)
        self.metric = self.validation.metric(settings)
        self.metric_name = self.validation.named_metric(settings)
        self.space = space_of(job, settings)
        self.searched = self.space.searched(settings)
        if job.plot is not None:
            extras.require("plot", "--plot")
            self.plot_format = canvas.format_of(job.plot)
            taken = [*job.inputs, *([job.model_path] if job.model_path else [])]
            if job.model_path and os.path.realpath(job.plot) == os.path.realpath(job.model_path):
                raise PylinearError("--plot and the model file have the same name")
            opened = open_output(job.plot, inputs=taken, failure=CANNOT_WRITE)
            self.plot = stack.enter_context(opened)
        if job.auto and job.model_file is not None and job.model_path is None:
            warn(f"-v only validates, so {job.model_file} is not written; leave out -v to save it")
        if job.automatic and "solver" not in job.given:
            click.echo("Solver not specified. Using -s 2", err=True)

    def run(self, data: Dataset, settings: Settings) -> tuple[Settings, dict[str, Any]]:
        """Return the best settings, and the results for --json."""
        self.settings = settings  # as the data has completed them
        if self.job.auto and not self.job.validates:
            return self._choose(data)
        results = {"metric": self.metric_name, "folds": self.validation.n_folds}
        if not self.job.searches:
            return self.settings, results | self._validate(data)
        self._say(f"Doing parameter search with {self.validation.n_folds}-fold cross validation.")
        with stage("searching", self.job.quiet):
            best, trials = parallel.interruptible(
                lambda: find_best(data, settings, self.validation, self.space)
            )
        if not self.job.quiet:
            self._say(
                *search_lines.tried(trials, self.searched, self.metric_name, self.job.automatic)
            )
        self._say(*search_lines.verdict(best, self.searched, self.metric_name))
        if self.job.plot is not None:
            figure = pictures.draw(trials, best, self.searched, self.metric)
            self.plot.write(canvas.render(figure, self.plot_format))
        if not self.job.as_json:
            return best.settings, {}
        fields = [trial_fields(trial, self.searched) for trial in (best, *trials)]
        details = {"best": fields[0], "trials": fields[1:]}
        return best.settings, results | details

    def _choose(self, data: Dataset) -> tuple[Settings, dict[str, Any]]:
        with stage("choosing", self.job.quiet):
            choice = parallel.interruptible(
                lambda: choose(data, self.settings, self.metric, self.only_plain)
            )
        if choice.winner:
            require_defined(choice.winner.score, self.metric_name)
        if not self.job.quiet and choice.trials:
            self._say(*auto_lines.table(choice, self.metric))
        self._say(*auto_lines.verdict(choice, self.metric))
        details = auto_lines.fields(choice) if self.job.as_json else {}
        return choice.settings, {"metric": self.metric_name} | details

    def _validate(self, data: Dataset) -> dict[str, Any]:
        with stage("validating", self.job.quiet):
            result = parallel.interruptible(
                lambda: validate(data, self.settings, self.validation, self.job.auto)
            )
        self._say(*search_lines.validation(result))
        return {name: value for name, value in result._asdict().items() if value is not None}

    def _say(self, *lines: str) -> None:
        if not self.job.as_json:
            click.echo("\n".join(lines), err=self.job.model_path == "-")

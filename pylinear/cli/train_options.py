"""The options of `pylinear-train`, and the job that they describe."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import click

from pylinear import memory
from pylinear.cli.common import Command, File, json_option, threads_option, version_option
from pylinear.errors import PylinearError
from pylinear.problems import SOLVERS
from pylinear.settings import MAPPINGS, METRIC_NAMES, SCALINGS, Settings

GRID_NAMES = {"c": "C", "sigma": "sigma", "p": "p", "nu": "nu"}
SOLVER_HELP = "\n".join(f"{s:>3} {problem.description}" for s, problem in SOLVERS.items())


class Job(NamedTuple):
    """What is asked for besides the settings of the model."""

    training_set_file: str
    model_file: str | None
    n_folds: int | None
    automatic: bool
    grid: dict[str, tuple[float, ...]]
    metric: str | None
    stratify: bool
    plot: str | None
    row_weights: str | None
    start: str | None
    format: str
    cluster: str | None
    quiet: bool
    as_json: bool
    given: frozenset[str]  # the settings that the command line names

    @property
    def searches(self) -> bool:
        return self.automatic or bool(self.grid)

    @property
    def validates(self) -> bool:
        return self.searches or self.n_folds is not None

    @property
    def inputs(self) -> list[str]:
        return [path for path in (self.training_set_file, self.row_weights, self.start) if path]

    @property
    def model_path(self) -> str | None:
        """Where the model goes, if there is to be one."""
        if self.validates:
            return self.model_file if self.searches else None
        if self.model_file is not None:
            return self.model_file
        name = self.training_set_file
        if name == "-" or re.match(r"/dev/(stdin|fd/)|/proc/self/fd/", name):
            raise PylinearError("training from standard input or a pipe needs a model file name")
        return f"{os.path.basename(name)}.model"


class TrainCommand(Command):
    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        """Part the label from `-w1`, since click's options have fixed names."""
        valued = {name for p in self.params if not getattr(p, "is_flag", 1) for name in p.opts}
        words, rest = [], iter(args)
        for word in rest:
            if word == "--":
                words += [word, *rest]
            elif word.startswith("-w"):
                if not re.fullmatch(r"-w[-+]?\d+", word):
                    raise PylinearError(f"{word} needs a whole label joined to it, as in -w1 5")
                words += ["-wi", word[2:]]
            else:
                words.append(word)
                if word in valued and (value := next(rest, None)) is not None:
                    words.append(value)
        return super().parse_args(context, words)


def _grid(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    grid: dict[str, tuple[float, ...]] = {}
    for text in texts:
        key, _equals, values = text.partition("=")
        try:
            name = GRID_NAMES[key.lower()]
            grid[name] = (*grid.get(name, ()), *map(float, values.split(",")))
        except (KeyError, ValueError):
            names = ", ".join(GRID_NAMES)
            raise click.BadParameter(
                f"{text!r} is not like c=0.1,1,10; names are {names}"
            ) from None
    return grid


def _option(*names: str, value: tuple[str, Any] | None = None, help: str, **more: Any) -> Any:
    kind = {"metavar": value[0], "type": value[1]} if value else {"is_flag": True}
    return click.option(*names, help=help, **kind, **more)


def _choice(values: tuple[str, ...]) -> tuple[str, Any]:
    return "NAME", click.Choice(values)


# fmt: off
OPTIONS = [
    _option("-s", "solver", value=("type", int), help=f"\b\nThe problem (default 1, or 2 with -C):\n{SOLVER_HELP}"),
    _option("-c", "C", value=("cost", float), help="The parameter C (default 1)."),
    _option("-p", "p", value=("epsilon", float), help="Half-width of regression's loss-free band (default 0.1)."),
    _option("-n", "nu", value=("nu", float), help="The one-class SVM's share of outliers (default 0.5)."),
    _option("-e", "eps", value=("epsilon", float), help="Tolerance. At LIBLINEAR's default for the solver, the objective is within 0.1% of the optimum."),
    _option("-B", "bias", value=("bias", float), help="If bias >= 0, x becomes [x; bias] (default -1)."),
    _option("-R", "free_bias", help="Do not regularise the bias; needs -B 1."),
    _option("-wi", "class_weights", value=("weight", (int, float)), multiple=True, help="Multiply C by weight for class i, as in -w1 5 or -w-1 2."),
    _option("-W", "row_weights", value=("FILE", File), help="Row weights, one per line."),
    _option("-i", "start", value=("MODEL", File), help="Start from this model."),
    _option("-v", "n_folds", value=("n", int), help="n-fold cross validation; writes no model."),
    _option("-C", "automatic", help="Find C, and p or sigma where they apply; saves the best model if a model file is named."),
    threads_option,
    _option("-q", "quiet", help="Print only results and warnings."),
    _option("--rff", help="Map with random Fourier features."),
    _option("--orf", help="Map with orthogonal random features."),
    _option("--sorf", help="Map with structured orthogonal random features."),
    _option("--nystroem", help="Map with the kernel at sampled rows."),
    _option("--fixed-norm", help="With --orf, give all frequencies one length."),
    _option("--components", value=("D", int), help="Frequencies or landmarks (default 512 to 2048, by the number of features)."),
    _option("--sigma", value=("S", float), help="The kernel's width (default: from the data)."),
    _option("-g", "gamma", value=("G", float), help="The same as LIBSVM gives it: G = 1/(2 S^2)."),
    _option("--seed", value=("N", int), help="Seed of every random choice (default 0)."),
    _option("--scale", value=_choice(SCALINGS), help=f"Scale each feature: {', '.join(SCALINGS)}."),
    _option("--balanced", help="Weigh classes inversely to their size."),
    _option("--calibrate", help="Fit probabilities, so that predict -b 1 works for an SVM."),
    _option("--grid", value=("NAME=A,B", str), multiple=True, callback=_grid, help="Try these values of c, sigma, p or nu; repeatable."),
    _option("--metric", value=_choice(METRIC_NAMES), help=f"What -v, -C and --grid measure: {', '.join(METRIC_NAMES)}."),
    _option("--stratify", help="Give each fold the same share of each class."),
    _option("--plot", value=("FILE", File), help="Draw the search."),
    _option("--format", value=_choice(("npz", "liblinear")), default="npz", envvar="PYLINEAR_FORMAT", help="Of the model: npz, or liblinear for text (default: $PYLINEAR_FORMAT, or npz)."),
    _option("--memory", value=("SIZE", str), help="Stream what does not fit in this, such as 500M (default: what is free)."),
    _option("--cluster", value=("ADDRESS", str), help="Train on a Dask cluster, or on N workers started here with local:N."),
    json_option,
    version_option,
    click.argument("training_set_file", type=File, metavar="training_set_file"),
    click.argument("model_file", type=File, required=False, metavar="[model_file]"),
]
# fmt: on


def with_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(OPTIONS):
        function = option(function)
    return function


def interpret(options: dict[str, Any]) -> tuple[Settings, Job]:
    mappings = [name for name in MAPPINGS if options[name]]
    if len(mappings) > 1:
        raise PylinearError(f"--{mappings[0]} and --{mappings[1]} are both mappings; choose one")
    options = options | {"mapping": mappings[0] if mappings else None}
    if (gamma := options["gamma"]) is not None:
        if options["sigma"] is not None or not mappings or not 0 < gamma < float("inf"):
            raise PylinearError("-g must be positive, needs a mapping, and replaces --sigma")
        options["sigma"] = (2 * gamma) ** -0.5
    if options["memory"] is not None:
        options["memory"] = memory.parse_size(options["memory"])
    given = {name: options[name] for name in Settings._fields if options[name] is not None}
    job = Job._make(frozenset(given) if n == "given" else options[n] for n in Job._fields)
    settings = Settings(**{"solver": 2 if job.automatic else 1} | given)
    _refuse_idle_options(job)
    return settings.validated(), job


def _refuse_idle_options(job: Job) -> None:
    for name in ("metric", "stratify"):
        if getattr(job, name) and not job.validates:
            raise PylinearError(f"--{name} has no effect without -v, -C or --grid")
    if job.plot is not None and not job.searches:
        raise PylinearError("--plot has no effect without -C or --grid; see `pylinear plot`")
    if job.start and job.validates:
        raise PylinearError("-i cannot be used with -v, -C or --grid")
    for name in job.grid.keys() & job.given:
        raise PylinearError(f"{name} is set both by --grid and by its own option; leave one out")
    if job.inputs.count("-") > 1:
        raise PylinearError("only one input can come from standard input")

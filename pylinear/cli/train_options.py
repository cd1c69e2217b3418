"""The options of `pylinear-train`, and the job that they describe."""

import os
import re
from operator import length_hint
from typing import Any, NamedTuple

import click

from pylinear import memory
from pylinear.cli.common import (
    File,
    json_option,
    require_one_standard_input,
    threads_option,
    version_option,
)
from pylinear.cli.help import GroupedCommand, Groups
from pylinear.cli.libsvm_flags import GAMMA_ALONE, refuse_libsvm_flag
from pylinear.cli.table_options import (
    TABLE_OPTIONS,
    class_weight_option,
    numbered_weights,
    roles_of,
)
from pylinear.cli.words import ARGUMENTS
from pylinear.errors import PylinearError
from pylinear.problems import SOLVERS
from pylinear.settings import (
    ALL_ROWS,
    CHOOSABLE,
    FORMATS,
    MAPPINGS,
    METRIC_NAMES,
    SCALINGS,
    Settings,
    sigma_of,
)
from pylinear.tables.roles import Roles, with_table_defaults

GRID_NAMES = {"c": "C", "sigma": "sigma", "p": "p", "nu": "nu"}
SOLVER_HELP = "\n".join(f"{s:>3} {problem.description}" for s, problem in SOLVERS.items())


class Job(NamedTuple):
    """What is asked for besides the settings of the model."""

    training_set_file: str
    model_file: str | None
    n_folds: int | None
    automatic: bool  # -C
    auto: bool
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
    table: Roles | None
    encoding: str | None
    named_weights: tuple[tuple[str, float], ...]  # of classes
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


class TrainCommand(GroupedCommand):
    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        """Part the label from `-w1`, since click's options have fixed names."""
        valued = {name for p in self.params if not getattr(p, "is_flag", 1) for name in p.opts}
        words, rest = [], iter(args)
        for word in rest:
            if not context.resilient_parsing:
                refuse_libsvm_flag(word, args[len(args) - length_hint(rest) :])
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
        context.meta[ARGUMENTS] = tuple(words)
        return super().parse_args(context, words)


def _grid(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    grid: dict[str, tuple[float, ...]] = {}
    for text in texts:
        key, _equals, values = text.partition("=")
        try:
            name = GRID_NAMES[key.lower()]
            grid[name] = (*grid.get(name, ()), *map(float, values.split(",")))
        except KeyError, ValueError:
            fault = f"{text!r} is not like c=0.1,1,10; names are {', '.join(GRID_NAMES)}"
            raise click.BadParameter(fault) from None
    return grid


def _components(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    return ALL_ROWS if text == "all" else int(click.INT(text, option, context))


def _flag(*names: str, help: str) -> Any:
    return click.option(*names, is_flag=True, help=help)


def _valued(usage: str, name: str, kind: Any, help: str, **more: Any) -> Any:
    """`usage` is the option and a word for its value; a tuple of names is a choice."""
    option, metavar = usage.split()
    if isinstance(kind, tuple) and isinstance(kind[0], str):
        kind, help = click.Choice(kind), help.format(", ".join(kind))
    return click.option(option, name, type=kind, metavar=metavar, help=help, **more)


OPTIONS: Groups = {
    "Problem": [
        _valued(
            "-s type", "solver", int, f"\b\nThe problem (default 1, or 2 with -C):\n{SOLVER_HELP}"
        ),
        _valued(
            "-c cost",
            "C",
            float,
            "A larger C fits the rows more closely (default 1, or more if sigma is automatic).",
        ),
        _valued(
            "-p epsilon", "p", float, "Regression errors up to this size are free (default 0.1)."
        ),
        _valued("-n nu", "nu", float, "The one-class SVM's share of outliers (default 0.5)."),
        _valued(
            "-e epsilon",
            "eps",
            float,
            "Tolerance; LIBLINEAR's default stops within 0.1% of the optimum.",
        ),
        _valued(
            "-B bias",
            "bias",
            float,
            "If bias >= 0, x becomes [x; bias], which gives an intercept (default -1).",
        ),
        _flag("-R", "free_bias", help="Do not penalise the intercept; needs -B 1."),
        _flag("--softmax", help="With -s 0, 6 or 7: multinomial logistic regression."),
        _valued(
            "--l1-ratio R",
            "l1_ratio",
            float,
            "With -s 0, 2 or 11: the L1 share of the penalty (elastic net).",
        ),
        _flag("--calibrate", help="Fit probabilities, so that predict -b 1 works for an SVM."),
        _valued("-i MODEL", "start", File, "Start from this model's weights."),
    ],
    "Tables": TABLE_OPTIONS,
    "Tuning and validation": [
        _flag("--auto", help="Choose every setting that is not given, by validation."),
        _valued("-v n", "n_folds", int, "n-fold cross validation; alone, it writes no model."),
        _flag(
            "-C", "automatic", help="Search C, and p or sigma; save the best model if one is named."
        ),
        _valued(
            "--grid NAME=A,B",
            "grid",
            str,
            "Try these values of c, sigma, p or nu; repeatable.",
            multiple=True,
            callback=_grid,
        ),
        _valued(
            "--metric NAME", "metric", METRIC_NAMES, "What -v, -C, --grid and --auto measure: {}."
        ),
        _flag("--stratify", help="Give each fold the same share of each class."),
        _valued("--plot FILE", "plot", File, "Draw the search of -C or --grid."),
    ],
    "Weights": [
        _flag("--balanced", help="Weigh classes inversely to their size."),
        _valued(
            "-wi weight",
            "class_weights",
            (int, float),
            "Multiply C by weight for class i, as in -w1 5 or -w-1 2.",
            multiple=True,
        ),
        class_weight_option,
        _valued("-W FILE", "row_weights", File, "Row weights, one per line."),
    ],
    "Scaling, mappings and non-linear models": [
        _valued("--scale NAME", "scale", SCALINGS, "Scale each feature: {}."),
        _flag(
            "--orf",
            help="Approximate the Gaussian kernel by orthogonal random features.",
        ),
        _flag("--rff", help="The same by plain random Fourier features."),
        _flag("--sorf", help="The same by structured ones, for many dense features."),
        _flag("--nystroem", help="The same by the kernel at sampled rows (landmarks)."),
        _valued(
            "--components D",
            "components",
            str,
            "Frequencies or landmarks (default 512 to 2048); all, with --nystroem, is exact.",
            callback=_components,
        ),
        _valued("--sigma S", "sigma", float, "The kernel's width (default: from the data)."),
        _valued("-g G", "gamma", float, "The width as LIBSVM gives it: G = 1/(2 S^2)."),
        _flag("--fixed-norm", help="With --orf, give all frequencies one length."),
        _valued("--bits N", "bits", int, "Hold each Fourier feature in 8 bits, or 32 (default)."),
        _flag("--one-vs-one", help="Train a model for each pair of classes; they vote."),
        _valued(
            "--cells N", "cells", int, "Cluster the rows into N cells, each with its own model."
        ),
        _valued("--seed N", "seed", int, "Seed of every random choice (default 0)."),
    ],
    "Resources": [
        threads_option,
        _valued(
            "--memory SIZE", "memory", str, "A budget such as 500M; what does not fit is streamed."
        ),
        _valued(
            "--cluster ADDRESS", "cluster", str, "Train on Dask; local:N starts N workers here."
        ),
    ],
    "Output": [
        _valued(
            "--format NAME",
            "format",
            FORMATS,
            "The model's format: {} (default: $PYLINEAR_FORMAT, or npz).",
            default="npz",
            envvar="PYLINEAR_FORMAT",
        ),
        _flag("-q", "quiet", help="Print only results and warnings."),
        json_option,
        version_option,
    ],
}


def interpret(options: dict[str, Any]) -> tuple[Settings, Job]:
    for name in ("row_weights", "start", "cluster", "plot"):
        if options[name] == "":  # as an unset variable gives
            raise PylinearError("-W, -i, --cluster and --plot each need a name, but one is empty")
    mappings = [name for name in MAPPINGS if options[name]]
    if len(mappings) > 1:
        raise PylinearError(f"--{mappings[0]} and --{mappings[1]} are both mappings; choose one")
    options = options | {"mapping": mappings[0] if mappings else None}
    if (gamma := options["gamma"]) is not None:
        if not mappings:
            raise PylinearError(GAMMA_ALONE)
        if options["sigma"] is not None or not 0 < gamma < float("inf"):
            raise PylinearError("-g must be positive, and replaces --sigma")
        options["sigma"] = sigma_of(gamma)
    if options["memory"] is not None:
        options["memory"] = memory.parse_size(options["memory"])
    options["table"] = roles_of(options)
    if options["table"] is None:
        options["class_weights"] += numbered_weights(options["named_weights"])
    given = {name: options[name] for name in Settings._fields if options.get(name) is not None}
    options["given"] = frozenset(given)
    job = Job(**{name: options[name] for name in Job._fields})
    settings = Settings(solver=2 if job.automatic else 1)._replace(**given)
    if job.auto and "solver" not in given:
        settings = settings.for_auto(job.metric)
    if "sigma" not in job.grid:
        settings = settings._replace(unset=CHOOSABLE - job.given)
    _refuse_idle_options(job, settings.calibrate)
    require_one_standard_input(*job.inputs)
    if job.table:
        settings = with_table_defaults(settings, given)
    return settings.validated(), job


def _refuse_idle_options(job: Job, calibrate: bool) -> None:
    for name in ("metric", "stratify"):
        if getattr(job, name) and not job.validates and not (job.auto and name == "metric"):
            more = ", --grid or --auto" if name == "metric" else " or --grid"
            raise PylinearError(f"--{name} has no effect without -v, -C{more}")
    if job.auto and (job.searches or job.start):
        raise PylinearError("--auto makes its own search, so it cannot go with -C, --grid or -i")
    if job.plot is not None and not job.searches:
        raise PylinearError("--plot has no effect without -C or --grid; see `pylinear plot`")
    only_validates = job.validates and job.model_path is None
    if calibrate and only_validates and job.metric in ("auc", "average-precision"):
        raise PylinearError(
            f"--calibrate has no effect on --metric {job.metric} without a saved model"
        )
    if job.start and job.validates:
        raise PylinearError("-i cannot be used with -v, -C or --grid")
    for name in job.grid.keys() & job.given:
        raise PylinearError(f"{name} is set both by --grid and by its own option; leave one out")

"""`pylinear-train`"""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

import click

from pylinear import parallel
from pylinear.cli import table_options
from pylinear.cli.common import CONTEXT, File, echo_json, stage
from pylinear.cli.train_options import OPTIONS, Job, TrainCommand, interpret
from pylinear.cli.words import chosen_words, repeating_words
from pylinear.errors import PylinearError
from pylinear.settings import Settings
lazy from pylinear import extras
lazy from pylinear.backends.cluster import Cluster, connect
lazy from pylinear.cli.description import structure
lazy from pylinear.cli.tuning import Tuning
lazy from pylinear.formats.libsvm import read_row_weights
lazy from pylinear.formats.models import CANNOT_SAVE, load_model, text_format_obstacle, write_model
lazy from pylinear.formats.output import open_output
lazy from pylinear.model import Model
lazy from pylinear.tables.files import advice_on, open_table
lazy from pylinear.tables.source import Source
lazy from pylinear.workflow.budget import budget_of
lazy from pylinear.workflow.classes import find_classes
lazy from pylinear.workflow.dataset import Dataset
lazy from pylinear.workflow.loading import load, load_onto
lazy from pylinear.workflow.review import review_inputs, review_model
lazy from pylinear.workflow.tables import load_table, with_class_weights
lazy from pylinear.workflow.training import require_startable, train

EXAMPLES = {
    "A linear SVM, saved as train.svm.model": "train.svm",
    "The best model that validation finds, linear or not": "--auto train.svm model.npz",
    "Logistic regression on a table": "-s 0 --label Status loans.csv loans.npz",
    "5-fold cross validation of a regression": "-s 11 -v 5 train.svm",
}


@click.command(
    "train",
    TrainCommand,
    short_help="Train, validate or tune a model.",
    context_settings=CONTEXT,
    examples=EXAMPLES,
    groups=OPTIONS,
)
@click.argument("training_set_file", type=File, metavar="training_set_file")
@click.argument("model_file", type=File, required=False, metavar="[model_file]")
def command(**options: Any) -> None:
    """Train a model on a libsvm file, as LIBLINEAR's train does, or with --label on a table.

    The file may be - for standard input, or end in .gz, .bz2, .xz or .zst. The default model file
    is its base name plus .model.
    """
    settings, job = interpret(options)
    with ExitStack() as stack:
        # All that can be refused is, before any work starts.
        tuning = None
        if job.validates or job.auto:
            tuning = Tuning(settings, job, stack)
        _check_format(
            job,
            table=bool(job.table),
            mapped=bool(settings.mapping),
            divided=bool(settings.one_vs_one or settings.cells),
            calibrated=settings.calibrate,
        )
        if (path := job.model_path) is not None:
            output = stack.enter_context(open_output(path, inputs=job.inputs, failure=CANNOT_SAVE))
        stack.enter_context(parallel.threads(settings.threads))
        start = _start(job.start, settings) if job.start else None
        cluster = stack.enter_context(_connect(job.cluster, settings)) if job.cluster else None

        with stage("reading", job.quiet), _opened_table(job, settings) as table:
            data = parallel.interruptible(lambda: _read(job, settings, cluster, table))
            if data.encoding:
                settings = with_class_weights(settings, job.named_weights, data.encoding)
            parallel.interruptible(lambda: review_inputs(data, settings))
        results: dict[str, Any] = {"table": data.encoding.facts()} if data.encoding else {}
        if data.encoding and not job.quiet and not job.as_json:
            click.echo(
                "\n".join(table_options.summary(data.encoding, data.n_rows)), err=path == "-"
            )
        if tuning:
            settings, tuned = tuning.run(data, settings)
            results |= tuned
        if path is not None:
            with stage("training", job.quiet):
                model = parallel.interruptible(lambda: train(data, settings, start))
                parallel.interruptible(lambda: review_model(data, settings, model))
            del data
            write_model(model, output, job.format)
            facts = model.facts()
            results |= {"model": path} | facts
            if job.as_json:
                results["options"] = repeating_words(facts)
        # Printing comes before the files take their names, so a failure here leaves the old ones.
        if job.as_json:
            echo_json(results, err=path == "-")
        elif path is not None and not job.quiet and not tuning:
            click.echo(summary(model, settings), err=path == "-")


def _check_format(job: Job, **facts: Any) -> None:
    if job.format == "liblinear" and job.model_path and (obstacle := text_format_obstacle(**facts)):
        raise PylinearError(obstacle)


def _start(path: str, settings: Settings) -> Model:
    require_startable(settings)
    return load_model(path)


def _connect(address: str, settings: Settings) -> Any:
    extras.require("dask", "--cluster")
    return connect(address, settings.threads)


def _opened_table(job: Job, settings: Settings) -> AbstractContextManager[Source | None]:
    if job.table is None:
        return nullcontext()
    return open_table(job.training_set_file, job.table.names, job.encoding, budget_of(settings))


def _read(job: Job, settings: Settings, cluster: Cluster | None, table: Source | None) -> Dataset:
    weights = read_row_weights(job.row_weights) if job.row_weights else None
    path = job.training_set_file
    if table and job.table:
        return load_table(table, job.table, settings, weights)
    try:
        data = load_onto(cluster, path, settings) if cluster else load(path, settings)
    except PylinearError as error:
        where, _, _ = str(error).partition(": ")
        if where.startswith("Wrong input format") and (advice := advice_on(path)):
            raise type(error)(f"{where}: {advice}") from None
        raise
    if job.format == "liblinear":
        labels = find_classes(data, settings).labels
        _check_format(job, softmax=settings.softmax, index_range=data.index_range, labels=labels)
    return data if weights is None else data.weighted(weights)


def summary(model: Model, given: Settings) -> str:
    lines, facts = [], model.facts()
    if mapping := model.mapping:
        kind = "support vectors" if given.has_exact_kernel else "features"
        scale = f"--scale {facts['scale']}" if model.scaling and facts["scale"] else "no scaling"
        lines.append(
            f"{mapping.name}: {mapping.n_outputs} {kind}, sigma = {mapping.sigma:g} after {scale}"
        )
    if model.one_vs_one or model.cells:
        lines.append(f"models: {structure(model)}")
    if mapping and given.sigma is None:
        lines.append(f"options: {' '.join(chosen_words(facts))}")
    lines.append(f"optimization finished, #iter = {model.training['iterations']}")
    lines.append(f"Objective value = {model.training['objective']:f}")
    return "\n".join(lines)

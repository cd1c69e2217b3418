"""`pylinear-predict`"""

from contextlib import ExitStack

import click

from pylinear import parallel
from pylinear.cli.common import (
    CONTEXT,
    File,
    echo_json,
    json_option,
    require_one_standard_input,
    stage,
    threads_option,
    version_option,
)
from pylinear.cli.help import GroupedCommand, Groups
from pylinear.cli.table_options import decimal_option, encoding_option
from pylinear.errors import PylinearError, warn
from pylinear.problems import Task
lazy from pylinear.cli import reports
lazy from pylinear.formats.models import load_model
lazy from pylinear.formats.output import CANNOT_WRITE, open_output
lazy from pylinear.workflow.metrics import Detail
lazy from pylinear.workflow.prediction import (
    Columns,
    deciding_rule,
    open_rows,
    predict_file,
    require_probabilities,
    require_top,
)

EXAMPLES = {
    "Write a prediction for each row, and print the accuracy": "test.svm model.npz out",
    "Check a model, class by class": "--report test.svm model.npz",
    "Probabilities for a table's rows, as CSV": "-b 1 new.csv loans.npz answers.csv",
}
OPTIONS: Groups = {
    "Predictions": [
        click.option(
            "-b", "probabilities", type=int, metavar="0|1", help="Write probabilities (default 0)."
        ),
        click.option("--scores", is_flag=True, help="Write each class's score (decision value)."),
        click.option(
            "--threshold",
            type=float,
            metavar="T",
            help="Predict the greater of two labels if its probability, or else score, exceeds T.",
        ),
        click.option(
            "--top",
            type=int,
            metavar="K",
            help="Write the K best labels, and print top-K accuracy.",
        ),
    ],
    "Input": [
        click.option(
            "--zero-based", is_flag=True, help="The training and test files count indices from 0."
        ),
        decimal_option,
        encoding_option,
    ],
    "Resources": [
        threads_option,
    ],
    "Output": [
        click.option(
            "--report", is_flag=True, help="Print per-class figures and the confusion matrix."
        ),
        click.option("-q", "quiet", is_flag=True, help="Print no result lines."),
        json_option,
        version_option,
    ],
}


@click.command(
    "predict",
    GroupedCommand,
    short_help="Apply a model to each row of a file.",
    context_settings=CONTEXT,
    examples=EXAMPLES,
    groups=OPTIONS,
)
@click.argument("test_file", type=File, metavar="test_file")
@click.argument("model_file", type=File, metavar="model_file")
@click.argument("output_file", type=File, required=False, metavar="[output_file]")
def command(
    *,
    probabilities: int | None,
    quiet: bool,
    threads: int | None,
    scores: bool,
    threshold: float | None,
    top: int | None,
    report: bool,
    zero_based: bool,
    decimal: str | None,
    encoding: str | None,
    as_json: bool,
    test_file: str,
    model_file: str,
    output_file: str | None,
) -> None:
    """Predict each row of a libsvm file, as LIBLINEAR's predict does.

    The model may be pylinear's or LIBLINEAR's. If it was trained on a table, the test file is one
    too, and an output file named *.csv gets CSV. A file name of - means standard input or output.
    """
    if scores and (probabilities or output_file is None):
        raise PylinearError("--scores needs an output file, and cannot be combined with -b 1")
    if threshold is not None and top is not None:
        raise PylinearError("--threshold picks one label, so it cannot be combined with --top")
    require_one_standard_input(test_file, model_file)
    columns = Columns.PROBABILITIES if probabilities else Columns.SCORES if scores else Columns.NONE
    details = Detail.MOMENTS | (Detail.PAIRS | Detail.SCORED if report else Detail.NONE)
    with ExitStack() as stack:
        stack.enter_context(parallel.threads(threads))
        model, output = load_model(model_file), None
        if probabilities:
            require_probabilities(model)
        rule = deciding_rule(model, threshold)
        if top is not None:
            require_top(model, top)
            has_chances = rule.has_probabilities and not scores and probabilities != 0
            columns = Columns.PROBABILITIES if has_chances else Columns.SCORES
        if scores and model.problem.task is Task.REGRESSION:
            raise PylinearError("--scores has no effect in regression, which predicts scores")
        if output_file is not None:
            opened = open_output(output_file, inputs=(test_file, model_file), failure=CANNOT_WRITE)
            output = stack.enter_context(opened)
        rows = stack.enter_context(open_rows(model, test_file, zero_based, decimal, encoding))
        as_csv = (output_file or "").lower().endswith(".csv")
        with stage("predicting", quiet or output_file == "-"):
            n_rows, tally = predict_file(rows, output, columns, details, as_csv, threshold, top)
        model = rows.model_with_all_labels()
        if not n_rows:
            warn(f"{test_file} has no rows")
        elif not tally.n and (report or not output):
            remedy = "--report needs them" if report else "name an output file for its predictions"
            raise PylinearError(f"{test_file} has no labels; {remedy}")
        to_stderr = output_file == "-"
        if as_json:
            results = {"rows": n_rows} | reports.fields(model, tally, report)
            echo_json(results | reports.choice_fields(model, tally, threshold, top), err=to_stderr)
            return
        lines = [] if quiet or (n_rows and not tally.n) else reports.result_lines(model, tally)
        if report or not quiet:
            lines += reports.choice_lines(model, tally, threshold, top)
        if lines := lines + (reports.report_lines(model, tally) if report else []):
            click.echo("\n".join(lines), err=to_stderr)

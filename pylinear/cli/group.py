"""`pylinear`, and the commands that only it has."""

import click

from pylinear import extras, parallel
from pylinear.cli import predict_command, train_command
from pylinear.cli.common import (
    CONTEXT,
    Command,
    File,
    echo_json,
    json_option,
    require_one_standard_input,
    version_option,
)
from pylinear.cli.table_options import decimal_option, encoding_option
from pylinear.settings import FORMATS
lazy from pylinear.cli import description
lazy from pylinear.formats.models import CANNOT_SAVE, load_model, write_model
lazy from pylinear.formats.output import CANNOT_WRITE, open_output
lazy from pylinear.pictures import boundary, canvas
lazy from pylinear.workflow.prediction import open_rows, sample_rows


@click.group(context_settings=CONTEXT, invoke_without_command=True)
@version_option
@click.pass_context
def command(context: click.Context) -> None:
    """Linear models as LIBLINEAR defines them, with random features for kernel accuracy."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help())
        raise SystemExit(1)


command.add_command(train_command.command)
command.add_command(predict_command.command)


@command.command(cls=Command, short_help="Describe a model.")
@json_option
@click.argument("model_file", type=File)
def show(model_file: str, as_json: bool) -> None:
    """Print a model's settings, convergence, size and heaviest features."""
    with parallel.threads():
        model = load_model(model_file)
    if as_json:
        echo_json(model.facts() | {"heaviest": description.heaviest(model)})
    else:
        click.echo("\n".join(description.lines(model)))


@command.command(cls=Command)
@click.option(
    "--format",
    type=click.Choice(FORMATS),
    required=True,
    envvar="PYLINEAR_FORMAT",
    help="The format to write.",
)
@click.argument("source", type=File)
@click.argument("target", type=File)
def convert(source: str, target: str, format: str) -> None:
    """Write a model again, as npz or as LIBLINEAR's text."""
    with parallel.threads():
        model = load_model(source)
        with open_output(target, inputs=[source], failure=CANNOT_SAVE) as output:
            write_model(model, output, format)


@command.command(cls=Command, short_help="Draw a model's boundary over some rows.")
@click.option("--zero-based", is_flag=True, help="The training and data files count from index 0.")
@decimal_option
@encoding_option
@click.argument("data_file", type=File)
@click.argument("model_file", type=File)
@click.argument("picture_file", type=File)
def plot(
    data_file: str,
    model_file: str,
    picture_file: str,
    zero_based: bool,
    decimal: str | None,
    encoding: str | None,
) -> None:
    """Draw the rows with the model's boundary, margins and support vectors."""
    require_one_standard_input(data_file, model_file)
    extras.require("plot", "plot")
    kind, inputs = canvas.format_of(picture_file), [data_file, model_file]
    with (
        parallel.threads(),
        open_output(picture_file, inputs=inputs, failure=CANNOT_WRITE) as output,
    ):
        model = load_model(model_file)
        with open_rows(model, data_file, zero_based, decimal, encoding) as rows:
            X, y = sample_rows(rows, boundary.MAX_POINTS)
        output.write(canvas.render(boundary.draw(rows.model_with_all_labels(), X, y), kind))

"""The options that concern tables, and a table's summary."""

from collections.abc import Callable
from typing import Any
lazy import csv

import click

from pylinear.cli.common import printable
from pylinear.errors import PylinearError
from pylinear.tables.roles import Roles
lazy from pylinear.features.encoding import Encoding

MAX_LEFT_OUT = 10  # columns that a summary names


def _names(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> tuple[str, ...]:
    """As one row of CSV, so that a name with a comma can be put in quotes."""
    return tuple(name for text in texts for name in next(csv.reader([text]), []) if name.strip())


def _weights(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...]
) -> tuple[tuple[str, float], ...]:
    weights = []
    for text in texts:
        label, _equals, weight = text.rpartition("=")
        try:
            weights.append((label, float(weight)))
        except ValueError:
            label = ""
        if not label or not 0 <= weights[-1][1] < float("inf"):
            raise click.BadParameter(f"{text!r} is not like bad=5, with a weight from 0 up")
    return tuple(weights)


def _list_option(name: str, help: str) -> Any:
    return click.option(name, metavar="A,B", multiple=True, callback=_names, help=help)


decimal_option = click.option(
    "--decimal",
    type=click.Choice([".", ","]),
    metavar=".|,",
    help="A table's decimal mark, where its numbers leave that open.",
)
encoding_option = click.option(
    "--encoding", metavar="NAME", help="A table's text encoding (default UTF-8)."
)
TABLE_OPTIONS: list[Callable[..., Any]] = [
    click.option(
        "--label", metavar="NAME", help="Read a CSV or Parquet table; predict this column."
    ),
    _list_option("--ignore", "Leave these columns out."),
    _list_option("--categorical", "Take these columns as text, even if they hold numbers."),
    decimal_option,
    encoding_option,
]
class_weight_option = click.option(
    "--class-weight",
    "named_weights",
    metavar="LABEL=V",
    multiple=True,
    callback=_weights,
    help="Multiply C by V for this class, whose label may be text; repeatable.",
)


def roles_of(options: dict[str, Any]) -> Roles | None:
    if options["label"] is None:
        for name in ("ignore", "categorical", "decimal", "encoding"):
            if options[name]:
                raise PylinearError(f"--{name} is for a table; name its label with --label")
        return None
    if options["cluster"]:
        raise PylinearError(
            "--cluster cannot read a table, as its workers each take a range of a file's bytes; "
            "--memory streams one of any size"
        )
    return Roles(*(options[name] for name in Roles._fields))


def numbered_weights(named: tuple[tuple[str, float], ...]) -> tuple[tuple[int, float], ...]:
    try:
        return tuple((int(label), weight) for label, weight in named)
    except ValueError:
        raise PylinearError("--class-weight needs a whole label, unless --label is given") from None


def columns(encoding: Encoding) -> str:
    n_dates = sum(column.is_date for column in encoding.numbers)
    kinds = {
        "number": len(encoding.numbers) - n_dates,
        "date": n_dates,
        "text": len(encoding.texts),
    }
    return ", ".join(_counted(count, f"{kind} column") for kind, count in kinds.items() if count)


def summary(encoding: Encoding, n_rows: int) -> list[str]:
    features = _counted(encoding.n_features, "feature")
    lines = [f"table: {_counted(n_rows, 'row')}; {features}, from {columns(encoding)}"]
    left_out = list(encoding.left_out.items())
    lines += [f"left out: column {name}, as {why}" for name, why in left_out[:MAX_LEFT_OUT]]
    if len(left_out) > MAX_LEFT_OUT:
        lines.append(f"left out: {len(left_out) - MAX_LEFT_OUT} more columns, which --json lists")
    if count := encoding.n_unlabelled:
        lines.append(f"left out: {_counted(count, 'row')} without a label")
    return list(map(printable, lines))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"

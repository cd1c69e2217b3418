"""What the commands share: settings for click, JSON results and the progress bar."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
lazy import json

import click

from pylinear import __version__, progress
from pylinear.cli.bar import bar
from pylinear.errors import PylinearError
lazy from pylinear.tables.output import shell_word

CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
CLOSED_PIPE = 141  # as a shell reports a process that SIGPIPE ended
REDRAW_SECONDS = 0.1

version_option = click.version_option(__version__, message="pylinear %(version)s")
threads_option = click.option(
    "-m", "threads", type=click.IntRange(1), metavar="N", help="Threads (default: every core)."
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the results as one JSON object."
)
File = click.Path(readable=False)  # completes file names; the readers word their own errors


class Command(click.Command):
    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        if not args and not context.resilient_parsing:  # as LIBLINEAR does
            click.echo(context.get_help())
            raise SystemExit(1)
        return super().parse_args(context, args)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:  # which click would turn into status 1
            raise SystemExit(CLOSED_PIPE) from None


def require_one_standard_input(*inputs: str) -> None:
    if inputs.count("-") > 1:
        raise PylinearError("only one input can come from standard input")


def echo_json(results: dict[str, Any], *, err: bool = False) -> None:
    click.echo(json.dumps(_with_nulls(results)), err=err)


def _with_nulls(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _with_nulls(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_nulls(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def number(value: float) -> str:
    """As C's %g prints it on x86, where 0/0 has a sign."""
    return "-nan" if math.isnan(value) else f"{value:g}"


def printable(text: str) -> str:
    """A user's text, with whatever a terminal would obey shown as an escape."""
    return "".join(
        c if c.isprintable() or c == "\N{ZERO WIDTH JOINER}" else repr(c)[1:-1] for c in text
    )


def word(label: float | str) -> str:
    """A label among other fields."""
    return printable(shell_word(label)) if isinstance(label, str) else str(label)


@contextmanager
def stage(name: str, quiet: bool) -> Iterator[None]:
    """Show the enclosed work's progress on a terminal, and leave no trace of it."""
    start = time.monotonic()
    done, next_draw, width = 0.0, start + REDRAW_SECONDS, 0

    def draw(text: str) -> None:
        nonlocal width
        width = max(width, len(text))
        click.echo(f"{text:{width}}\r", nl=False, err=True)

    def advance(fraction: float) -> None:
        nonlocal done, next_draw
        done, now = min(done + fraction, 1), time.monotonic()
        if now >= next_draw:
            next_draw = now + REDRAW_SECONDS
            draw(bar(progress.stage() or name, done, now - start))

    try:
        with progress.reported_to(advance if not quiet and sys.stderr.isatty() else None):
            yield
    finally:
        next_draw = math.inf
        if width:
            draw("")

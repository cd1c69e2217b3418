"""`--help` for a command with many options: examples first, then the options in titled groups."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from pylinear.cli.common import Command

# A title, and the options listed under it. An option is what `click.option(...)` returns.
type Groups = Mapping[str, Sequence[Callable[..., Any]]]


class GroupedCommand(Command):
    def __init__(
        self, *args: Any, examples: Mapping[str, str], groups: Groups, **kwargs: Any
    ) -> None:
        """`examples` gives the arguments for each purpose. `groups` declares every option."""
        super().__init__(*args, **kwargs)
        self.options_metavar = "[options]"
        self.examples = examples
        self.groups: dict[str, list[click.Parameter]] = {}
        for title, options in groups.items():
            first = len(self.params)
            for add_to in options:
                add_to(self)
            self.groups[title] = self.params[first:]

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for purpose, arguments in self.examples.items():
                # Unwrapped, so that a line can be copied.
                formatter.write(f"  # {purpose}\n  {context.command_path} {arguments}\n")
        groups = list(self.groups.items())
        # Click's own --help follows the last group's options.
        last_title, last = groups.pop()
        own = self.get_params(context)[len(self.params) :]
        for title, options in (*groups, (last_title, last + own)):
            with formatter.section(title):
                formatter.write_dl(filter(None, (o.get_help_record(context) for o in options)))

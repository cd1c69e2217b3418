"""Option strings, read by the commands' own parsers."""

import shlex
from enum import IntEnum
from typing import Any

import click

from pylinear.cli import train_command
from pylinear.cli.train_options import Job, interpret
from pylinear.problems import SOLVERS
from pylinear.settings import DEFAULT_FOLDS, Settings

solver_names = IntEnum("solver_names", {problem.name: s for s, problem in SOLVERS.items()})  # type: ignore[misc]

# Options that concern files or what a command prints.
OF_COMMANDS = {
    "format", "cluster", "as_json", "plot", "label", "ignore", "categorical", "decimal", "encoding",
    "report", "zero_based", "top", "scores",
}  # fmt: skip


def parsed(command: click.Command, options: Any, n_files: int) -> dict[str, Any]:
    """The command's parameters; it has no use for the names of its files."""
    if options is not None and not isinstance(options, str | list):
        raise TypeError("arg 1 should be a list or a str.")
    if isinstance(options, str):
        lexer = shlex.shlex(options, posix=True)
        lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""  # for Windows' paths
        options = list(lexer)
    words = [*map(str, options or ()), "--", *["?"] * n_files]
    try:
        context = command.make_context(command.name, words, help_option_names=[])
    except click.ClickException as error:
        raise ValueError(f"Wrong options: {error.format_message()}") from None
    except click.exceptions.Exit:  # as --version asks for
        raise ValueError("Wrong options") from None
    for option in command.params:
        source = context.get_parameter_source(option.name or "")
        if option.name in OF_COMMANDS and source is click.ParameterSource.COMMANDLINE:
            raise ValueError(f"Wrong options: {option.opts[0]} is only for the command line")
    return context.params


def _setting(name: str) -> Any:
    def read(self: parameter) -> Any:
        return getattr(self.interpreted()[0], name)

    def write(self: parameter, value: Any) -> None:
        self._options[name] = value

    return property(read, write)


class parameter:
    """The options of `train`. LIBLINEAR's attributes can be read, and the settings assigned."""

    __slots__ = ("_options",)  # so that assigning any other attribute fails, and is not ignored
    _FIELDS = (
        "solver_type", "eps", "C", "nr_weight", "weight_label", "weight", "p", "nu",
        "regularize_bias", "bias", "flag_cross_validation", "flag_C_specified", "flag_p_specified",
        "flag_solver_specified", "flag_find_parameters", "nr_fold",
    )  # fmt: skip

    solver_type, C, p, nu, bias = map(_setting, ("solver", "C", "p", "nu", "bias"))
    nr_weight = property(lambda self: len(self.weight))
    weight_label = property(lambda self: [c for c, _ in self.interpreted()[0].class_weights])
    weight = property(lambda self: [value for _, value in self.interpreted()[0].class_weights])
    flag_C_specified = property(lambda self: self._options["C"] is not None)
    flag_p_specified = property(lambda self: self._options["p"] is not None)
    flag_find_parameters = property(lambda self: self._options["automatic"])
    flag_cross_validation = property(lambda self: self._options["n_folds"] is not None)
    flag_solver_specified = property(
        lambda self: self._options["solver"] is not None or self.flag_find_parameters
    )

    def __init__(self, options: str | list[str] | None = None) -> None:
        self.parse_options(options)

    def __str__(self) -> str:
        return "\n ".join(f"{name}: {getattr(self, name)}" for name in self._FIELDS)

    def parse_options(self, options: str | list[str] | None) -> None:
        self._options = parsed(train_command.command, options, 2) | {"format": "npz"}
        if self.interpreted()[1].n_folds is not None and self.nr_fold < 2:
            raise ValueError("n-fold cross validation: n must >= 2")

    def set_to_default_values(self) -> None:
        self.parse_options(None)

    def interpreted(self) -> tuple[Settings, Job]:
        solver = self._options["solver"]  # which may be one of `solver_names`
        return interpret(self._options | {"solver": solver if solver is None else int(solver)})

    @property
    def eps(self) -> float:
        settings = self.interpreted()[0]
        return settings.eps or settings.problem.default_eps

    @eps.setter
    def eps(self, value: float) -> None:
        self._options["eps"] = value

    @property
    def regularize_bias(self) -> int:
        return int(not self._options["free_bias"])

    @regularize_bias.setter
    def regularize_bias(self, value: int) -> None:
        self._options["free_bias"] = not value

    @property
    def nr_fold(self) -> int:
        return int(self._options["n_folds"] or DEFAULT_FOLDS * self.flag_find_parameters)

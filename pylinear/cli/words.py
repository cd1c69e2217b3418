"""The options that train a model again, with nothing left to choose."""

from collections.abc import Iterator, Mapping
from typing import Any

import click

from pylinear.problems import SOLVERS, Task
from pylinear.settings import MAPPINGS

ARGUMENTS = "pylinear.arguments"  # in the context's `meta`: the command line as click parsed it
# What `chosen_words` spells out, and what has no bearing on the model once that is chosen.
CHOSEN = (
    "solver", "C", "p", "nu", "bias", "free_bias", "scale", *MAPPINGS, "components", "bits",
    "sigma", "gamma", "one_vs_one", "cells",
)  # fmt: skip
PASSING = ("n_folds", "automatic", "auto", "grid", "metric", "stratify", "plot", "quiet", "as_json")


def chosen_words(facts: Mapping[str, Any]) -> list[str]:
    """From a model's facts, or from settings by name."""
    task = SOLVERS[facts["solver"]].task
    values = {
        "-s": facts["solver"],
        "-c": facts["C"] if task is not Task.ONE_CLASS else None,
        "-p": facts["p"] if task is Task.REGRESSION else None,
        "-n": facts["nu"] if task is Task.ONE_CLASS else None,
        "-B": facts["bias"],
        "-R": facts["free_bias"],
        "--scale": facts["scale"] or "none",
        f"--{facts['mapping']}": facts["mapping"] is not None,
        "--components": facts["components"],
        "--bits": facts["bits"],
        "--sigma": facts["sigma"],
        "--one-vs-one": facts["one_vs_one"],
        "--cells": facts["cells"],
    }
    words = []
    for option, value in values.items():
        if value is not None and value is not False:
            words += [option] if value is True else [option, str(value).removesuffix(".0")]
    return words


def repeating_words(facts: Mapping[str, Any]) -> list[str]:
    """The chosen options, and the others of this command line that shape the model."""
    return [*chosen_words(facts), *_given_words(click.get_current_context())]


def _given_words(context: click.Context) -> Iterator[str]:
    texts, _, given = context.command.make_parser(context).parse_args(list(context.meta[ARGUMENTS]))
    for option in dict.fromkeys(given):
        if not isinstance(option, click.Option) or option.name in (*CHOSEN, *PASSING):
            continue
        text, name = texts[option.name], option.opts[0]
        for value in text if option.multiple else [text]:
            if name == "-wi":
                yield from (f"-w{value[0]}", value[1])
            else:
                yield from [name] if option.is_flag else [name, value]

"""The commands: the only code that prints or chooses an exit status.

Start-up is part of every job, so a command imports what it needs when it needs it.
"""

from pylinear.cli.process import run


def train() -> None:
    run("pylinear.cli.train_command")


def predict() -> None:
    run("pylinear.cli.predict_command")


def pylinear() -> None:
    run("pylinear.cli.group")

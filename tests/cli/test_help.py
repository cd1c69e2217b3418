import re

import pytest

from pylinear.cli import predict_command, train_command

COMMANDS = {"pylinear-train": train_command.command, "pylinear-predict": predict_command.command}


@pytest.mark.parametrize("program", COMMANDS)
def test_help_has_examples_and_then_each_option_once_in_a_group(program, shell):
    done = shell(f"PYTHONPROFILEIMPORTTIME=1 {program} --help")
    titles = re.findall(r"^(\w[\w ,-]*):$", done.stdout, re.M)
    assert titles[0] == "Examples"
    assert "Resources" in titles
    listed = re.findall(r"^  (-[-\w]+)", done.stdout, re.M)
    accepted = [option.opts[0] for option in COMMANDS[program].params] + ["-h"]
    assert sorted(listed) == sorted(name for name in accepted if name.startswith("-"))
    assert "numpy" not in done.stderr


def test_the_examples_run(shell):
    shell("head -100 data/pendigits | tee train.svm > test.svm")
    shell("head -100 data/loans.csv > loans.csv; cp data/loans-new.csv new.csv")
    examples = re.findall(
        r"^  (pylinear.*)", shell("pylinear train -h; pylinear predict -h").stdout, re.M
    )
    output = shell("\n".join([*examples, "head -1 answers.csv"])).stdout
    assert "Cross Validation Mean squared error" in output
    assert output.endswith("Status,repaid,defaulted\n")


def test_the_list_of_commands_cuts_no_description_short(shell):
    commands = shell("pylinear --help").stdout.partition("Commands:")[2]
    assert "convert" in commands
    assert "..." not in commands

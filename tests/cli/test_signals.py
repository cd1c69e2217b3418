"""How a command ends when it is told to."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from signal import SIGHUP, SIGINT, SIGKILL, SIGTERM

import pytest

COMMAND = """
import os, signal, time, click
from pylinear.cli import process, signals

def stop():
    signal.raise_signal(signal.SIGTERM)

class Finalised:
    def __del__(self):
        stop()

def in_a_finaliser():
    Finalised()

def swallowed():
    try:
        stop()
    except BaseException:
        pass

def turned_into(kind):
    try:
        stop()
    except BaseException:
        raise kind("could not import") from None

def twice():
    try:
        stop()
    finally:
        stop()
        time.sleep(0.2)
        print("cleaned", flush=True)

def with_a_cleanup_that_hangs():
    signals.CLEANUP_SECONDS = 0.1
    try:
        stop()
    finally:
        time.sleep(20)
        print("waited", flush=True)

@click.command()
@click.argument("step")
def command(step):
    eval(step)
    time.sleep(20)
    print("went on", flush=True)

process.run("__main__")
"""


def start(command, **options):
    """Returns once the job, with its output open, waits for rows."""
    os.mkfifo("rows")
    job = subprocess.Popen(["bash", "-c", command], stderr=subprocess.PIPE, **options)
    return job, open("rows", "w")


@pytest.fixture(autouse=True)
def ctrl_c_is_not_ignored():
    """It is when the tests run in the background of a script."""
    before = signal.signal(SIGINT, signal.default_int_handler)
    yield
    signal.signal(SIGINT, before)


@pytest.mark.parametrize("number", [SIGINT, SIGTERM, SIGKILL])
def test_a_command_dies_by_the_signal_and_leaves_only_the_old_model(number, shell):
    Path("m").write_text("old")
    job, rows = start("exec pylinear-train rows m")
    with rows:
        job.send_signal(number)
        assert not job.communicate(timeout=30)[1]
    assert job.returncode == -number
    assert sorted(os.listdir()) == ["data", "m", "rows"]
    assert Path("m").read_text() == "old"


def test_ctrl_c_stops_the_calling_script(shell):
    job, rows = start("pylinear-train rows m; touch went_on", start_new_session=True)
    with rows:
        os.killpg(job.pid, SIGINT)
        job.communicate(timeout=30)
    assert not os.path.exists("went_on")


def test_nohup_keeps_its_effect(shell):
    job, rows = start("trap '' HUP; exec pylinear-train -q rows m")
    with rows:
        job.send_signal(SIGHUP)
        rows.write("1 1:1\n2 1:-1\n")
    job.communicate(timeout=30)
    assert job.returncode == 0


@pytest.mark.parametrize(
    "step",
    [
        "in_a_finaliser()",
        "swallowed()",
        "turned_into(ImportError)",
        "turned_into(OSError)",
        "twice()",
        "with_a_cleanup_that_hangs()",
    ],
)
def test_a_signal_is_never_lost(step):
    done = subprocess.run([sys.executable, "-c", COMMAND, step], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (-SIGTERM, "")
    assert done.stdout == ("cleaned\n" if step == "twice()" else "")

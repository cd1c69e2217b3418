"""Ctrl-C, SIGTERM and SIGHUP: clean up, then die by the signal.

A shell stops its loop or script only if the command really died by Ctrl-C; an exit status of 130
says that the command dealt with it.
"""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

STOPPING_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]
SIGNAL_STATUS = 128  # plus the signal's number, as a shell reports it
RETRY_SECONDS = 0.05
CLEANUP_SECONDS = 5  # half of the time for which Docker waits before it kills

received: int | None = None
_deadline = 0.0
_job_is_running = False


class _Stop(BaseException):
    """Unwinds the job, so that its files are removed and its workers are closed."""


@contextmanager
def unwinding() -> Iterator[None]:
    """Let a stopping signal end the enclosed job. One that is ignored, as by nohup, stays so."""
    global _job_is_running
    _job_is_running = True
    try:
        for number in STOPPING_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, _on_signal)
        yield
    except BaseException:
        if not received:
            raise
    finally:
        _job_is_running = False


def end_process(status: int) -> NoReturn:
    if received:
        status = SIGNAL_STATUS + received  # for Windows, and for a container's first process
        if os.name == "posix":
            signal.signal(received, signal.SIG_DFL)
            signal.raise_signal(received)
    os._exit(status)


def _on_signal(number: int, _frame: object) -> None:
    global received, _deadline
    if received:  # `timeout` and systemd send two signals, which must not cut the cleanup short
        return
    received, _deadline = number, time.monotonic() + CLEANUP_SECONDS
    sys.unraisablehook = lambda _: None
    if hasattr(signal, "setitimer"):
        signal.signal(signal.SIGALRM, _insist)
        signal.setitimer(signal.ITIMER_REAL, RETRY_SECONDS, RETRY_SECONDS)
    if _job_is_running:
        raise _Stop


def _insist(_number: int, _frame: object) -> None:
    """Raise again if the exception was lost: finalisers and modules being imported swallow it."""
    if time.monotonic() > _deadline:
        end_process(1)
    if _job_is_running and sys.exception() is None:
        raise _Stop

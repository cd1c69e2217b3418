"""A command's life as a process: signals, one-line failures and the exit status."""

import atexit
import gc
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any

lazy import click

from pylinear import parallel
from pylinear.cli import signals
from pylinear.errors import BareError, PylinearError, PylinearWarning


def run(module: str) -> None:
    """Run the `command` of this module, and exit."""
    # Collecting finds nothing among imports and arrays, and tearing the interpreter down frees
    # nothing that the system would not. Registered first, this exit runs after every other handler.
    gc.set_threshold(200_000)
    status = [1]
    atexit.register(lambda: signals.end_process(status[0]))
    parallel.load_blas_serially()
    warnings.simplefilter("once", PylinearWarning)
    warnings.showwarning = _show_warning
    with signals.unwinding():
        status[0] = _outcome(module)
    sys.exit(status[0])


def _outcome(module: str) -> int:
    try:
        try:
            import_module(module).command.main(standalone_mode=False)
        except click.NoSuchOption as error:
            return _fail(f"unknown option: {error.option_name}; --help lists the options")
        except click.ClickException as error:
            return _fail(f"ERROR: {error.format_message()}")
    except SystemExit as stop:
        return int(stop.code or 0)
    except BareError as error:
        return _fail(str(error))
    except MemoryError as error:
        return _fail(f"ERROR: out of memory; a smaller --memory streams the rows. {error}")
    except (PylinearError, OSError) as error:
        return _fail(f"ERROR: {error}")
    return 0


def _fail(message: str) -> int:
    _to_stderr(message)
    return 1


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _to_stderr(f"WARNING: {message}")


def _to_stderr(message: str) -> None:
    if signals.received:  # a library may have turned the stop into an error of its own
        return
    with suppress(OSError):
        print(" ".join(message.strip().splitlines()), file=sys.stderr, flush=True)

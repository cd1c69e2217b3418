"""The one writer. A regular file appears whole or not at all; anything else is written in place."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from typing import Protocol

from pylinear.errors import BareError
from pylinear.formats.source import STDIN

STDOUT, STDERR = 1, 2
CANNOT_WRITE = "can't open output file"
MAX_WRITE_BYTES = 1 << 24  # Ctrl-C is noticed between writes


class Writable(Protocol):
    def write(self, data: bytes | memoryview, /) -> int: ...


class Output:
    """An unbuffered file that reports its failures under its own name."""

    def __init__(self, file: FileIO, context: str) -> None:
        self._file, self._context = file, context

    def write(self, data: bytes | memoryview, /) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        with _reporting(self._context):
            while rest:
                rest = rest[os.write(self._file.fileno(), rest[:MAX_WRITE_BYTES]) :]
        return size


@contextmanager
def open_output(path: str, *, inputs: Iterable[str], failure: str) -> Iterator[Output]:
    """Open `path` for writing, or standard output for `-`. Errors start with `failure`."""
    context = f"{failure} {'standard output' if path == '-' else path}"
    with _reporting(context):
        old = os.fstat(STDOUT) if path == "-" else _status_if_present(path)
    if old and stat.S_ISREG(old.st_mode):
        for name in inputs:
            if _is_same_file(old, STDIN if name == "-" else name):
                raise BareError(f"{context}: it is also an input; choose another name")

    stream = STDOUT if path == "-" else _standard_stream(old)
    if stream:  # opening it again would lose the shell's position, and with that `>>`
        opened = _in_place(stream, context)
    elif old and not _is_replaceable(path, old):
        opened = _in_place(path, context)
    else:
        opened = _replacing(path, old, context)
    with opened as file:
        yield Output(file, context)


@contextmanager
def _in_place(target: str | int, context: str) -> Iterator[FileIO]:
    with _reporting(context):
        file = FileIO(target, "w", closefd=isinstance(target, str))
    with file:
        yield file
        with _reporting(context):
            file.close()


@contextmanager
def _replacing(path: str, old: os.stat_result | None, context: str) -> Iterator[FileIO]:
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".pylinear-{os.urandom(8).hex()}.tmp")
    try:
        with _reporting(context):
            if not os.path.basename(path):
                raise OSError(errno.EISDIR, "the name is empty or ends like a directory's")
            if old and not os.access(target, os.W_OK):  # a rename would not ask
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
            file = FileIO(draft, "x")
        with file:
            if old:
                with suppress(OSError):  # some file systems have no permissions
                    os.chmod(draft, old.st_mode & 0o777)
            yield file
            with _reporting(context):
                file.close()
                os.replace(draft, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise


@contextmanager
def _reporting(context: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has seen enough, which is no failure
    except OSError as error:
        raise BareError(f"{context}: {error.strerror}") from None


def _status_if_present(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def _is_same_file(status: os.stat_result, other: str | int) -> bool:
    try:
        return os.path.samestat(status, os.stat(other))
    except OSError:
        return False


def _is_replaceable(path: str, status: os.stat_result) -> bool:
    """A regular file that has a name; a deleted one may still be open as /dev/fd/N."""
    return stat.S_ISREG(status.st_mode) and _is_same_file(status, os.path.realpath(path))


def _standard_stream(status: os.stat_result | None) -> int | None:
    return next((fd for fd in (STDOUT, STDERR) if status and _is_same_file(status, fd)), None)

"""The one writer. A regular file appears whole or not at all; anything else is written in place."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from typing import Protocol
lazy import select
lazy import shutil
lazy import tempfile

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
                try:
                    rest = rest[os.write(self._file.fileno(), rest[:MAX_WRITE_BYTES]) :]
                except BlockingIOError:  # a full pipe that the caller has made non-blocking
                    select.select([], [self._file], [])
        return size

    def flush(self) -> None:
        """Nothing is held back."""


@contextmanager
def open_output(path: str, *, inputs: Iterable[str], failure: str) -> Iterator[Output]:
    """Open `path` for writing, or standard output for `-`. Errors start with `failure`."""
    context = f"{failure} {'standard output' if path == '-' else path}"
    with _reporting(context):
        old = os.fstat(STDOUT) if path == "-" else _status_if_present(path)
    if old and stat.S_ISREG(old.st_mode):
        for name in inputs:
            if _is_input(path, old, name):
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
    """Write to a file without a name, of which even a killed job leaves nothing behind."""
    target = os.path.realpath(path)
    with _reporting(context):
        if not os.path.basename(path):
            raise OSError(errno.EISDIR, "the name is empty or ends like a directory's")
        if old and not os.access(target, os.W_OK):  # a rename would not ask
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        file = _unnamed_file(os.path.dirname(target))
    # Only a rename replaces a file in one step, so the finished file needs a name for a moment.
    draft = os.path.join(os.path.dirname(target), f".pylinear-{os.urandom(8).hex()}.tmp")
    try:
        with file:
            yield file
            with _reporting(context):
                _give_name(file, draft, old.st_mode & 0o777 if old else None)
                file.close()
                os.replace(draft, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise


def _unnamed_file(folder: str) -> FileIO:
    with suppress(AttributeError, OSError):  # only Linux has O_TMPFILE, and NFS lacks it
        return FileIO(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+")
    return tempfile.TemporaryFile(dir=folder, buffering=0)


def _give_name(file: FileIO, name: str, permissions: int | None) -> None:
    """Link the file if it was opened with O_TMPFILE, as open(2) describes, or else copy it."""
    _set_permissions(file.fileno(), permissions)
    try:
        os.link(f"/proc/self/fd/{file.fileno()}", name, follow_symlinks=True)
    except OSError, NotImplementedError:
        file.seek(0)
        with open(name, "xb") as copy:
            _set_permissions(copy.fileno(), permissions)
            shutil.copyfileobj(file, copy)


def _set_permissions(descriptor: int, permissions: int | None) -> None:
    if permissions is not None:
        with suppress(OSError):  # some file systems have no permissions
            os.fchmod(descriptor, permissions)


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


def _is_input(path: str, status: os.stat_result, name: str) -> bool:
    if not status.st_ino:  # some of Windows's network drives do not number their files
        return os.path.realpath(path) == os.path.realpath(name)
    return _is_same_file(status, STDIN if name == "-" else name)


def _is_replaceable(path: str, status: os.stat_result) -> bool:
    """A regular file that has a name; a deleted one may still be open as /dev/fd/N."""
    return stat.S_ISREG(status.st_mode) and _is_same_file(status, os.path.realpath(path))


def _standard_stream(status: os.stat_result | None) -> int | None:
    if not status or not status.st_ino:  # on Windows, NUL, the console and pipes all have number 0
        return None
    return next((fd for fd in (STDOUT, STDERR) if _is_same_file(status, fd)), None)

"""Input files of every kind: plain, compressed, a pipe, or `-` for standard input."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from io import BufferedIOBase, BufferedReader

from pylinear.errors import BareError

STDIN = 0
ARCHIVE_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstd"}


class Source:
    """Bytes that are read once, from start to end."""

    def __init__(self, name: str, file: BufferedReader, decompressor: BufferedIOBase | None):
        self.name = name
        self.file = file
        self._decompressor = decompressor
        status = os.fstat(file.fileno())
        self._size_on_disk = status.st_size if stat.S_ISREG(status.st_mode) else 0
        self._skipped = 0
        self._stop: int | None = None

    @property
    def size(self) -> int:
        """How many bytes to expect, or 0 if that is unknown."""
        if self._stop is not None:
            return self._stop - self._skipped
        return 0 if self._decompressor else self._size_on_disk

    @property
    def skipped(self) -> int:
        return self._skipped

    def fraction_read(self) -> float:
        """0 if that is unknown."""
        return min(self.file.tell() / self._size_on_disk, 1) if self._size_on_disk else 0

    def restrict(self, start: int, stop: int) -> None:
        """Read only this range of a plain file."""
        self._skipped, self._stop = self.file.seek(start), stop

    def fill(self, buffer: memoryview) -> int:
        """Read until the buffer is full or the input ends; return the bytes read."""
        if self._stop is not None:
            buffer = buffer[: self._stop - self.file.tell()]
        try:
            return (self._decompressor or self.file).readinto(buffer)
        except MemoryError:
            raise
        except Exception as error:  # each decompressor has exceptions of its own
            raise BareError(f"can't read {self.name}: {_read_failure(error)}") from None


@contextmanager
def open_source(path: str, failure: str, *, decompress: bool = True) -> Iterator[Source]:
    """Open a file, or raise an error that starts with `failure`."""
    name = "standard input" if path == "-" else path
    try:
        file = open(STDIN if path == "-" else path, "rb", closefd=path != "-")  # noqa: SIM115
    except OSError as error:
        raise BareError(f"{failure} {name}: {error.strerror}") from None
    module = ARCHIVE_MODULES.get(os.path.splitext(path)[1].lower()) if decompress else None
    with file:
        unpacked = import_module(f"compression.{module}").open(file) if module else None
        yield Source(name, file, unpacked)


def _read_failure(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, EOFError):
        return "the archive is cut off; copy or download it again"
    return f"the archive is damaged, or is not what its suffix says ({error})"

"""Input files of every kind: plain, compressed, a pipe, or `-` for standard input."""

import os
import re
import stat
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader, FileIO
lazy from select import select

from pylinear.errors import BareError
lazy from pylinear.formats.packed import open_packed

STDIN = 0
PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")


class _WaitingFile(FileIO):
    """Waits for input where a pipe that does not block would seem to have ended."""

    def readinto(self, buffer: Buffer, /) -> int:
        while (count := super().readinto(buffer)) is None:
            select([self], [], [])
        return count


class Source:
    """Bytes that are read once, from start to end."""

    def __init__(self, name: str, file: BufferedReader, decompressor: BufferedIOBase | None):
        self.name = name
        self.file = file
        self._decompressor = decompressor
        status = os.fstat(file.fileno())
        self._size_on_disk = status.st_size if stat.S_ISREG(status.st_mode) else 0
        self.last_byte = b""  # that was read into a buffer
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
        return self._read((self._decompressor or self.file).readinto, buffer)

    @property
    def can_run_dry(self) -> bool:
        """Whether `has_more` and `read_some` apply. Windows cannot `select` a pipe."""
        return not self._size_on_disk and not self._decompressor and os.name == "posix"

    def has_more(self, seconds: float) -> bool:
        """Whether bytes, or the end of the input, arrive within this time."""
        return bool(select([self.file], [], [], seconds)[0])

    def read_some(self, buffer: memoryview) -> int:
        """Read what has arrived, or wait for the first bytes. Do not mix it with other reads."""
        return self._read(self.file.raw.readinto, buffer)

    def read_line(self, limit: int) -> bytes:
        """A line of a plain file with its LF, CRLF or CR, or its first `limit` bytes."""
        line = bytearray()
        while len(line) < limit and (ahead := self.file.peek()[: limit - len(line)]):
            end = re.search(rb"[\n\r]", ahead)
            line += self.file.read(end.end() if end else len(ahead))
            if end:
                break
        if line.endswith(b"\r") and self.file.peek().startswith(b"\n"):
            line += self.file.read(1)
        return bytes(line)

    def _read(self, read_into: Callable[[memoryview], int | None], buffer: memoryview) -> int:
        try:
            if count := read_into(buffer) or 0:
                self.last_byte = bytes(buffer[count - 1 : count])
            return count
        except MemoryError:
            raise
        except Exception as error:  # each decompressor has exceptions of its own
            raise BareError(f"can't read {self.name}: {_read_failure(error)}") from None


@contextmanager
def open_source(path: str, failure: str, *, decompress: bool = True) -> Iterator[Source]:
    """Open a file, or raise an error that starts with `failure`."""
    name = "standard input" if path == "-" else path
    try:
        file: BufferedReader = BufferedReader(
            _WaitingFile(STDIN if path == "-" else path, closefd=path != "-")
        )
    except OSError as error:
        raise BareError(f"{failure} {name}: {error.strerror}") from None
    suffix = os.path.splitext(path)[1].lower()
    with file:
        unpacked = open_packed(file, suffix) if decompress and suffix in PACKED_SUFFIXES else None
        yield Source(name, file, unpacked)


def _read_failure(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, EOFError):
        return "the archive is cut off; copy or download it again"
    return f"the archive is damaged, or is not what its suffix says ({error})"

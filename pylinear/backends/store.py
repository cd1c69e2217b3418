"""Room in memory for pieces, with temporary files behind it.

The files have no names, so they vanish however the process ends. Pickles here are written and read
by one process; nothing that a user supplies is ever unpickled.
"""

import mmap
import os
import pickle
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import IO, Any

from pylinear.errors import PylinearError

ALIGNMENT = 64
RECOMPUTABLE_SHARE = 0.7  # of the room; the rest is for what would otherwise go to disk


def free_disk() -> int:
    """Bytes that the temporary folder has free; none if its files would take up memory."""
    folder = tempfile.gettempdir()
    with suppress(OSError), open("/proc/self/mountinfo", "rb") as mounts:
        device = os.stat(folder).st_dev
        if re.search(rb" %d:%d .* - tmpfs " % (os.major(device), os.minor(device)), mounts.read()):
            return 0
    return shutil.disk_usage(folder).free


class Store:
    def __init__(self, room: float) -> None:
        self.room = room
        self._sizes: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._lock = Lock()

    def shelf(self) -> Shelf:
        return Shelf(self)

    def remembering[Piece](self, compute: Callable[[], Piece]) -> Callable[[], Piece]:
        """`compute`, but its result is kept if there is room at the time."""
        held: list[Callable[[], Piece]] = []

        def fetch() -> Piece:
            if held:
                return held[0]()
            piece = compute()
            if holder := self.hold(piece, RECOMPUTABLE_SHARE):
                held.append(holder)
            return piece

        return fetch

    def hold[Piece](self, piece: Piece, share: float = 1.0) -> Callable[[], Piece] | None:
        """A function that returns `piece`, and takes up room for as long as it lives."""
        size = sum(buffer.nbytes for buffer in _serialise(piece)[1])
        with self._lock:
            if sum(self._sizes.values()) + size > share * self.room:
                return None

            def holder() -> Piece:
                return piece

            self._sizes[holder] = size
            return holder


class Shelf:
    """Pieces that are dropped together, and so can share a file."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, Lock()
        self._file: IO[bytes] | None = None

    def put[Piece](self, piece: Piece) -> Callable[[], Piece]:
        return self._store.hold(piece) or self.write(piece)

    def write[Piece](self, piece: Piece) -> Callable[[], Piece]:
        skeleton, buffers = _serialise(piece)
        try:
            start, spans = self._append(buffers)
        except OSError as error:
            raise PylinearError(
                f"can't write the cache in {tempfile.gettempdir()}: {error.strerror}; "
                "set TMPDIR to a disk with more space, or raise --memory"
            ) from error

        def fetch() -> Piece:
            # Mapped pages leave this process's memory as soon as the piece is dropped.
            assert self._file is not None
            length = spans[-1].stop + 1 if spans else 1
            pages = mmap.mmap(self._file.fileno(), length, access=mmap.ACCESS_READ, offset=start)
            piece: Piece = pickle.loads(skeleton, buffers=[memoryview(pages)[s] for s in spans])
            return piece

        return fetch

    def _append(self, buffers: list[memoryview]) -> tuple[int, list[slice]]:
        with self._lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, _discard, self._file)
            file, spans = self._file, []
            file.write(bytes(-file.tell() % mmap.ALLOCATIONGRANULARITY))
            start = file.tell()
            for buffer in buffers:
                file.write(bytes(-file.tell() % ALIGNMENT))
                spans.append(slice(file.tell() - start, file.tell() - start + buffer.nbytes))
                file.write(buffer)
            file.write(b"\0")  # a mapping cannot be empty
            file.flush()
            return start, spans


def _serialise(piece: object) -> tuple[bytes, list[memoryview]]:
    """The piece without its arrays' contents, and those contents, uncopied."""
    buffers: list[pickle.PickleBuffer] = []
    skeleton = pickle.dumps(piece, protocol=5, buffer_callback=buffers.append)
    return skeleton, [buffer.raw() for buffer in buffers]


def _discard(file: Any) -> None:
    file.raw.close()  # without flushing, which would fail again on a full disk

"""Compressed files, to their very end.

Parallel compressors and `cat` write several streams into one file. The standard library's readers
of bzip2 and xz take a damaged or padded later stream for the end of the file, and say nothing.
"""

from collections.abc import Buffer, Callable
from io import BufferedIOBase, BufferedReader, RawIOBase
from typing import Any
lazy from compression import bz2, gzip, lzma, zstd

BLOCK_BYTES = 1 << 17


def open_packed(file: BufferedReader, suffix: str) -> BufferedIOBase:
    match suffix:
        case ".gz":
            return gzip.open(file)
        case ".bz2":
            return BufferedReader(_Streams(file, bz2.BZ2Decompressor))
        case ".xz":
            return BufferedReader(_Streams(file, lzma.LZMADecompressor))
    return BufferedReader(_Streams(file, zstd.ZstdDecompressor))


class _Streams(RawIOBase):
    """Streams one after another. Zeros may pad them; any other byte must begin a whole stream."""

    def __init__(self, file: BufferedReader, new_decompressor: Callable[[], Any]) -> None:
        self._file, self._new_decompressor = file, new_decompressor
        self._decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer, /) -> int:
        view, text = memoryview(buffer), b""
        while not text:
            packed = b""
            if self._decompressor.eof:
                if not (packed := self._start_of_next_stream()):
                    return 0
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input and not (packed := self._file.read(BLOCK_BYTES)):
                raise EOFError
            text = self._decompressor.decompress(packed, len(view))
        view[: len(text)] = text
        return len(text)

    def _start_of_next_stream(self) -> bytes:
        packed: bytes = self._decompressor.unused_data.lstrip(b"\0")
        while not packed and (block := self._file.read(BLOCK_BYTES)):
            packed = block.lstrip(b"\0")
        return packed

"""Named arrays in a zip archive: NumPy's `.npz`."""

import io
import math
import zipfile
import zlib
from typing import IO, cast

import numpy as np
from numpy.lib import format as npy

from pylinear import memory, parallel
from pylinear.arrays import Array
from pylinear.formats.output import Writable
from pylinear.formats.source import Source

DAMAGED = "it is cut off or damaged; copy it again, or train again"
MAX_EXTRA_BYTES = 45  # less than an entry of the directory, which a damaged length could swallow
PIECE_BYTES = 1 << 21  # stays in the cache from its checksum to its copy


class _Refusal(ValueError):
    """A fault that is known by its cause."""


def write_arrays(arrays: dict[str, Array], file: Writable) -> None:
    """As `np.savez` does, which needs a file that can be read too."""
    with zipfile.ZipFile(cast(IO[bytes], file), "w") as archive:
        for name, array in arrays.items():
            array = np.require(array, requirements="C")
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(array))
                member.write(array.reshape(-1).view(np.uint8))


def read_arrays(source: Source) -> dict[str, Array]:
    """Raises ValueError if they are unsound. Nothing is unpickled."""
    file = source.file if source.size else io.BytesIO(source.file.read())
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            stored = sum(info.file_size for info in members if not info.compress_type)
            longest_extra = max((len(info.extra + info.comment) for info in members), default=0)
            if stored > file.seek(0, io.SEEK_END) or longest_extra > MAX_EXTRA_BYTES:
                raise _Refusal(DAMAGED)
            size = sum(info.file_size for info in members) - stored
            if size and size > memory.available():
                raise _Refusal(f"it would unpack to {memory.describe(size)}, more than is free")
            return {info.filename.removesuffix(".npy"): _read(archive, info) for info in members}
    except _Refusal, MemoryError:
        raise
    except Exception as error:  # zipfile, its codecs and NumPy's header parser have many kinds
        raise ValueError(DAMAGED) from error


def _read(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Array:
    """The header is checked first, since NumPy allocates whatever size it claims."""
    with archive.open(info) as member:
        npy.read_magic(member)
        shape, is_fortran, dtype = npy.read_array_header_1_0(member)
        if dtype.kind not in "biufU":
            raise _Refusal(f"{info.filename!r} is not an array of plain numbers or text")
        if math.prod(shape) * dtype.itemsize != info.file_size - member.tell():
            raise _Refusal(f"the header of {info.filename!r} claims another size than it holds")
        first = member.tell()
        member.seek(0)
        checksum = zlib.crc32(member.read(first))
    content = np.empty(info.file_size - first, np.uint8)

    def place(piece: tuple[int, bytes]) -> tuple[int, int]:
        start, data = piece
        content[start : start + PIECE_BYTES] = np.frombuffer(data, np.uint8)
        return zlib.crc32(data), len(data)

    with archive.open(info) as member:
        member.seek(first)  # zipfile then leaves the checksum to us, and so to every thread
        pieces = (
            (start, member.read(PIECE_BYTES)) for start in range(0, len(content), PIECE_BYTES)
        )
        for part in parallel.stream(place, pieces):
            checksum = zlib.crc32_combine(checksum, *part)
    if checksum != info.CRC:
        raise _Refusal(DAMAGED)
    array = content.view(dtype).reshape(shape, order="F" if is_fortran else "C")
    return np.require(array, dtype.newbyteorder("="), "C")

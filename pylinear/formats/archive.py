"""Named arrays in a zip archive: NumPy's `.npz`, written plain and read plain or deflated.

`np.savez` and `np.load` copy every byte twice, take checksums on one thread and need a file that
can seek, and importing `zipfile` takes longer than a small job. The layout is that of PKWARE's
APPNOTE, always with 64-bit sizes, and with nothing in it that depends on the time or the machine.
"""

import math
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from operator import call
from struct import Struct
from struct import error as StructError
from typing import NamedTuple

import numpy as np

from pylinear import memory
from pylinear.arrays import Array
from pylinear.formats.growing import GrowingArray
from pylinear.formats.output import Writable
from pylinear.formats.source import Source
from pylinear.parallel import MIN_TASK_WORK, checkpoint, each

BLOCK_BYTES = 1 << 24  # Ctrl-C is noticed between blocks
ALIGNMENT = 64  # of each array within the file, so that it can be used where it was read

_LOCAL, _LOCAL_MARK = Struct("<4s5H3I2H"), b"PK\3\4"
_DESCRIPTOR, _DESCRIPTOR_MARK = Struct("<4sI2Q"), b"PK\7\x08"
_CENTRAL, _CENTRAL_MARK = Struct("<4s6H3I5H2I"), b"PK\1\2"
_END64, _END64_MARK = Struct("<4sQ2H2I4Q"), b"PK\6\6"
_LOCATOR, _LOCATOR_MARK = Struct("<4sIQI"), b"PK\6\7"
_END, _END_MARK = Struct("<4s4H2IH"), b"PK\5\6"
_LOCAL_SIZES, _CENTRAL_SIZES, _SIZES_TAG = Struct("<2H2Q"), Struct("<2H3Q"), 1
_SEE_SIZES = 0xFFFFFFFF
_VERSION = 45
_STORED, _DEFLATED = 0, 8
# Version, flags (the checksum follows the data), method (stored), time and date (1980-01-01).
_FIXED_FIELDS = (_VERSION, 8, 0, 0, 0x21)

_NPY_MARK, _NPY_LENGTH = b"\x93NUMPY\1\0", Struct("<H")
_NPY_HEADER = (
    rb"\{'descr': '([<>|][biufU]\d{1,8})', 'fortran_order': (True|False), "
    rb"'shape': \(((?:\d{1,18},? ?){0,8})\), \} *\n"
)
_DAMAGED = "it is cut off or damaged; copy it again, or train again"


def write_arrays(arrays: dict[str, Array], file: Writable) -> None:
    directory, position = b"", 0
    for key, array in arrays.items():
        name = f"{key}.npy".encode()
        local = _LOCAL.pack(
            _LOCAL_MARK, *_FIXED_FIELDS, 0, _SEE_SIZES, _SEE_SIZES, len(name), _LOCAL_SIZES.size
        )
        local += name + _LOCAL_SIZES.pack(_SIZES_TAG, _LOCAL_SIZES.size - 4, 0, 0)
        header = _npy_header(array, position + len(local))
        file.write(local + header)
        crc = _write_with_checksum(np.ravel(array).view(np.uint8).data, zlib.crc32(header), file)
        size = len(header) + array.nbytes
        file.write(_DESCRIPTOR.pack(_DESCRIPTOR_MARK, crc, size, size))
        directory += _directory_entry(name, crc, size, position)
        position += len(local) + size + _DESCRIPTOR.size
    file.write(directory + _ending(len(arrays), len(directory), position))


def read_arrays(source: Source) -> dict[str, Array]:
    """The arrays, as views of one buffer unless deflated; raises ValueError if they are unsound."""
    content = _read_all(source)
    try:
        members = list(_members(content.data))
    except StructError, OverflowError:
        raise ValueError(_DAMAGED) from None
    if sum(len(member.data) for member in members) > len(content):
        raise ValueError(_DAMAGED)
    needed = sum(member.inflated_size or 0 for member in members)
    if needed and needed > memory.available():
        raise ValueError(f"it would unpack to {memory.describe(needed)}, more memory than is free")
    return {member.name.removesuffix(".npy"): member.array() for member in members}


class _Member(NamedTuple):
    name: str
    data: memoryview
    crc: int
    inflated_size: int | None  # None if it is not deflated

    def array(self) -> Array:
        data = self.data
        if self.inflated_size is not None:
            try:
                data = memoryview(_inflated(data, self.inflated_size))
            except zlib.error:
                raise ValueError(_DAMAGED) from None
        if _checksum(data) != self.crc:
            raise ValueError(_DAMAGED)
        return _npy_array(self.name, data)


def _inflated(data: memoryview, size: int) -> bytearray:
    """A byte more than `size` at most, so that a wrong size fails the checksum or the shape."""
    return bytearray(zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, size + 1))


def _write_with_checksum(data: memoryview, crc: int, file: Writable) -> int:
    steps: list[Callable[[], int]] = [partial(_checksum, data, crc), partial(file.write, data)]
    crc, _ = each(call, steps) if len(data) > MIN_TASK_WORK else map(call, steps)
    return crc


def _checksum(data: memoryview, crc: int = 0) -> int:
    for start in range(0, len(data), BLOCK_BYTES):
        checkpoint()
        crc = zlib.crc32(data[start : start + BLOCK_BYTES], crc)
    return crc


def _directory_entry(name: bytes, crc: int, size: int, position: int) -> bytes:
    sizes = _CENTRAL_SIZES.pack(_SIZES_TAG, _CENTRAL_SIZES.size - 4, size, size, position)
    fields = (crc, _SEE_SIZES, _SEE_SIZES, len(name), len(sizes), 0, 0, 0, 0, _SEE_SIZES)
    return _CENTRAL.pack(_CENTRAL_MARK, _VERSION, *_FIXED_FIELDS, *fields) + name + sizes


def _ending(count: int, size: int, position: int) -> bytes:
    """The records that say where the directory is."""
    fields = (0, 0, count, count, size)
    return (
        _END64.pack(_END64_MARK, _END64.size - 12, _VERSION, _VERSION, *fields, position)
        + _LOCATOR.pack(_LOCATOR_MARK, 0, position + size, 1)
        + _END.pack(_END_MARK, *fields, min(position, _SEE_SIZES), 0)
    )


def _npy_header(array: Array, position: int) -> bytes:
    fields = f"{{'descr': '{array.dtype.str}', 'fortran_order': False, 'shape': {array.shape}, }}"
    padding = -(position + len(_NPY_MARK) + _NPY_LENGTH.size + len(fields) + 1) % ALIGNMENT
    text = fields.encode() + b" " * padding + b"\n"
    return _NPY_MARK + _NPY_LENGTH.pack(len(text)) + text


def _read_all(source: Source) -> Array:
    content = GrowingArray(np.uint8, source.size + BLOCK_BYTES)
    while (count := source.fill(content.extend(BLOCK_BYTES).data)) == BLOCK_BYTES:
        pass
    content.length -= BLOCK_BYTES - count
    return content.finish()


def _members(content: memoryview) -> Iterator[_Member]:
    count, at = _find_directory(content)
    for _ in range(count):
        fields = _CENTRAL.unpack_from(content, at)
        mark, method, crc, position = fields[0], fields[4], fields[7], fields[16]
        stored_size, size, name_length, extra_length, comment_length = fields[8:13]
        if mark != _CENTRAL_MARK:
            raise ValueError(_DAMAGED)
        if method not in (_STORED, _DEFLATED):
            raise ValueError("its arrays are compressed, but not by NumPy; save them with np.savez")
        at += _CENTRAL.size + name_length
        name = content[at - name_length : at]
        extra = content[at : at + extra_length]
        size, stored_size, position = _widen([size, stored_size, position], extra)
        at += extra_length + comment_length

        *_, name_length, extra_length = _LOCAL.unpack_from(content, position)
        start = position + _LOCAL.size + name_length + extra_length
        if content[position + _LOCAL.size : start - extra_length] != name:
            raise ValueError(_DAMAGED)
        data = content[start : start + stored_size]
        yield _Member(str(name, "ascii", "replace"), data, crc, size if method else None)


def _find_directory(content: memoryview) -> tuple[int, int]:
    """How many members there are, and where their list starts."""
    end = len(content) - _END.size
    mark, *_, count, _, position, _ = _END.unpack_from(content, end)
    if mark != _END_MARK:
        raise ValueError(_DAMAGED)
    if position == _SEE_SIZES:
        position = _END64.unpack_from(content, end - _LOCATOR.size - _END64.size)[-1]
    return count, position


def _widen(fields: list[int], extra: memoryview) -> list[int]:
    """Fields too large for 32 bits follow in order, after the extra field's tag and length."""
    wide = Struct(f"<4x{fields.count(_SEE_SIZES)}Q")
    values = iter(wide.unpack_from(extra) if _SEE_SIZES in fields else ())
    return [next(values) if field == _SEE_SIZES else field for field in fields]


def _npy_array(name: str, data: memoryview) -> Array:
    """Only plain numbers and text match the pattern, so nothing is evaluated or unpickled."""
    start = len(_NPY_MARK) + _NPY_LENGTH.size
    stop = start + int.from_bytes(data[len(_NPY_MARK) : start], "little")
    header = re.fullmatch(_NPY_HEADER, bytes(data[start:stop]))
    if data[: len(_NPY_MARK)] != _NPY_MARK or not header:
        raise ValueError(f"{name!r} is not an array of plain numbers or text")
    try:
        dtype = np.dtype(header[1].decode())
    except TypeError:
        raise ValueError(f"{name!r} has an unknown type") from None
    shape = [int(length) for length in re.findall(rb"\d+", header[3])]
    if math.prod(shape) * dtype.itemsize != len(data) - stop:
        raise ValueError(f"the header of {name!r} claims another size than the file holds")
    array = np.frombuffer(data[stop:], dtype).reshape(
        shape, order="F" if header[2] == b"True" else "C"
    )
    return np.require(array, dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])

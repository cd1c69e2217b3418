"""Opening a table's file, which DuckDB must be able to read more than once."""

import codecs
import glob
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
lazy import tempfile

from pylinear import extras
from pylinear.errors import PylinearError
from pylinear.formats import source as bytes_source
from pylinear.formats.libsvm import CANNOT_OPEN
from pylinear.tables.delimited import Delimited, find_layout
from pylinear.tables.source import Parquet, Source, listed

PARQUET = b"PAR1"
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods are zip files; .xls is not
COPY_BYTES = 1 << 20
_LIBSVM_ENTRY = re.compile(r"(^|\s)(\d+|qid):\S")


@contextmanager
def open_table(
    path: str,
    wanted: Sequence[str],
    encoding: str | None,
    budget: float,
    is_positional: bool | None = None,
) -> Iterator[Source]:
    """`wanted` are columns that it should have: by number if `is_positional`, and else by name."""
    extras.require("tables", "a table")
    with _plain_file(path, encoding) as (title, plain):
        start, pattern = _start_of(plain), glob.escape(plain)
        if start in WORKBOOKS:
            raise PylinearError(f"{title} is a workbook or a zip file; save the table as CSV")
        if start == PARQUET:
            yield Parquet(title, pattern, budget)
        else:
            layout = find_layout(title, plain, wanted, is_positional)
            yield Delimited(title, plain, pattern, layout, budget)


def advice_on(path: str) -> str | None:
    """What to say of a file that is not in LIBSVM's format, if it is a table."""
    with suppress(PylinearError):
        if not os.path.isfile(path):
            return None
        with _plain_file(path, None, COPY_BYTES) as (title, plain):
            advice = (
                "it is a table, such as CSV or Parquet; name the column to predict with --label"
            )
            if _start_of(plain) == PARQUET:
                names = (
                    []
                    if extras.missing("tables")
                    else Parquet(title, glob.escape(plain), math.inf).names
                )
                return f"{advice}. Its columns are {listed(names)}" if names else advice
            layout = find_layout(title, plain, ())
            with open(plain, errors="replace") as file:
                is_libsvm = _LIBSVM_ENTRY.search(file.readline(COPY_BYTES))
            if layout.is_regular and not is_libsvm:
                return f"{advice}. Its columns are {listed(layout.names)}"
    return None


@contextmanager
def _plain_file(
    path: str, encoding: str | None, limit: float = math.inf
) -> Iterator[tuple[str, str]]:
    """A title, and the absolute path of the file, or of a copy that is unpacked and in UTF-8.

    DuckDB could unpack some files itself, but it reads one that is cut off without a word.
    """
    with ExitStack() as stack:
        source = stack.enter_context(bytes_source.open_source(path, CANNOT_OPEN))
        absolute = os.path.realpath(path)
        # DuckDB takes a path as UTF-8, and a backslash in a pattern as a folder's end.
        is_nameable = absolute.isprintable() and (os.sep == "\\" or "\\" not in absolute)
        is_plain = path != "-" and source.size and os.path.isfile(absolute) and is_nameable
        if not is_plain or (encoding and _start_of(absolute) != PARQUET):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="pylinear-"))
            _copy(source, absolute := os.path.join(folder, "table"), encoding, limit)
        yield source.name, absolute


def _copy(source: bytes_source.Source, target: str, encoding: str | None, limit: float) -> None:
    buffer = memoryview(bytearray(COPY_BYTES))
    blocks: Iterator[bytes] = iter(lambda: bytes(buffer[: source.fill(buffer)]), b"")
    first = next(blocks, b"")
    blocks = chain([first], blocks)
    try:
        if encoding and not first.startswith(PARQUET):
            "".encode(encoding)  # which, unlike a decoder, refuses such codecs as `hex`
            blocks = map(str.encode, codecs.iterdecode(blocks, encoding))
        with open(target, "wb") as file:
            for block in blocks:
                if file.write(block) and file.tell() >= limit:
                    break
    except LookupError:
        raise PylinearError(
            f"--encoding {encoding} is unknown; cp1252 and utf-16 are two"
        ) from None
    except UnicodeError as error:
        raise PylinearError(f"{source.name} is not in --encoding {encoding}: {error}") from None
    except OSError as error:
        raise PylinearError(
            f"can't copy {source.name} to {tempfile.gettempdir()}: {error.strerror}; "
            "set TMPDIR to a disk with more space"
        ) from None


def _start_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(len(PARQUET))

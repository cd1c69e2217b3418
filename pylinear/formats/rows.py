"""LIBSVM text parsed into rows that still carry the file's own indices."""

import re
from collections.abc import Callable, Iterator
from enum import Enum
from functools import partial
from typing import NamedTuple

import numpy as np

from pylinear import progress
from pylinear._loops.parsing import ERROR_VALUES, parse_rows
from pylinear.arrays import Array
from pylinear.formats.chunks import CHUNK_BYTES, BadLine, Chunk, Cutting, parse_chunks
from pylinear.formats.source import Source
lazy from pylinear.formats.diagnosis import explain_row

_ERROR_VALUE = rb"(?:%b)(?![A-Za-z])" % b"|".join(map(re.escape, ERROR_VALUES.split()))
_FIRST_WORD = rb"(?:\A|[\r\n])(?:\xef\xbb\xbf)*+[ \t]*+([^ \t\r\n#]+|%b)" % _ERROR_VALUE


class Labels(Enum):
    """What a file's labels may be."""

    WHOLE = "whole"  # classes: whole numbers up to 2⁵³
    REAL = "real"
    OPTIONAL = "optional"  # real or unknown (NaN) on every row, or missing from every row


class ParsedRows(NamedTuple):
    """The rows of one chunk, sorted and without zeros; row i stops at entry `ends[i]`."""

    labels: Array | None
    ends: Array
    indices: Array
    values: Array
    least_index: int  # these two count explicit zeros; with no entries, the greatest is -1
    greatest_index: int
    n_bytes: int
    release: Callable[[], None]  # lets another chunk overwrite the arrays


class _Scratch(NamedTuple):
    labels: Array
    ends: Array
    indices: Array
    values: Array


class RowReader:
    """Parses a source on threads, into a few sets of arrays that it uses again and again."""

    def __init__(self, source: Source, labels: Labels, *, refuse_index_zero: bool = False) -> None:
        self._source = source
        self._rule = labels
        self._labelled = None if labels is Labels.OPTIONAL else True
        self._least_allowed = int(refuse_index_zero)
        self._spare: list[_Scratch] = []
        self.found_rows = False

    def map[Result](
        self, function: Callable[[ParsedRows], Result], cutting: Cutting
    ) -> Iterator[Result]:
        """Yield `function(rows)` for each chunk with rows, in order; the calls run on threads."""

        def parse(chunk: Chunk) -> tuple[int, list[Result]]:
            n_lines, rows = self._parse(chunk)
            return n_lines, [function(rows)] if len(rows.ends) else []

        for results in parse_chunks(
            self._source,
            parse,
            partial(wrong_format, self._source),
            cutting=cutting,
            preview=self._look_for_labels,
        ):
            self.found_rows |= bool(results)
            yield from results
            progress.reach(self._source.fraction_read())

    def _look_for_labels(self, chunk: Chunk) -> None:
        """The first row decides for all."""
        if self._labelled is None:
            first_word = re.compile(_FIRST_WORD).search(chunk.text, 0, chunk.size)
            self._labelled = b":" not in first_word[1] if first_word else None

    def _scratch_for(self, chunk: Chunk) -> _Scratch:
        """Room for the most that the chunk could hold, since the loop checks no bounds."""
        if chunk.size <= 2 * CHUNK_BYTES:
            n_rows, n_entries = chunk.size // len("1\n"), chunk.size // len("1:1 ")
        else:
            n_rows = sum(chunk.text.count(end, 0, chunk.size) for end in b"\n\r")
            n_entries = chunk.text.count(b":", 0, chunk.size)
        try:
            scratch = self._spare.pop()
            if len(scratch.ends) > n_rows and len(scratch.values) > n_entries:
                return scratch
        except IndexError:  # asking first would race with the other threads
            pass
        n_rows, n_entries = n_rows * 9 // 8 + 1, n_entries * 9 // 8 + 1  # for longer chunks to come
        return _Scratch(
            np.empty(n_rows),
            np.empty(n_rows, np.int64),
            np.empty(n_entries, np.int64),
            np.empty(n_entries),
        )

    def _parse(self, chunk: Chunk) -> tuple[int, ParsedRows]:
        scratch, labelled = self._scratch_for(chunk), bool(self._labelled)
        whole, optional = self._rule is Labels.WHOLE, self._rule is Labels.OPTIONAL
        position, n_lines, n_rows, least, greatest, repeated = parse_rows(
            *chunk, labelled, whole, optional, self._least_allowed, *scratch
        )
        if repeated >= 0:
            raise BadLine(n_lines, f"index {repeated} appears twice; give each feature one value")
        if position < chunk.size:
            cause = explain_row(*chunk.line_around(position), labelled=labelled, optional=optional)
            raise BadLine(n_lines, cause)
        n_entries = scratch.ends[n_rows - 1] if n_rows else 0
        return n_lines, ParsedRows(
            scratch.labels[:n_rows] if labelled else None,
            scratch.ends[:n_rows],
            scratch.indices[:n_entries],
            scratch.values[:n_entries],
            least,
            greatest,
            chunk.size,
            partial(self._spare.append, scratch),
        )


def wrong_format(source: Source, line: int, cause: str) -> str:
    return f"Wrong input format at line {line} of {source.name}: {cause}"

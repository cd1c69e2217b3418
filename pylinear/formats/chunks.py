"""Text cut at line ends into chunks, which threads parse while the next ones are read.

A line ends with LF, CRLF or CR. A chunk is parsed without knowing where it lies in the file, so
lines are numbered only as the results are taken, in order; the earliest error thus wins.
"""

from collections.abc import Callable, Iterator
from itertools import chain, takewhile
from typing import NamedTuple

from pylinear import memory
from pylinear._loops.parsing import PADDING
from pylinear.errors import BareError, PylinearError
from pylinear.formats.source import Source
from pylinear.parallel import stream, thread_count

CHUNK_BYTES = 1 << 20  # with its parsed rows, stays in the cache until they are copied out
MAX_LINE_BYTES = 1 << 28  # ten million entries at full precision
_PROBE_BYTES = 1 << 16
# A writer that has sent half of a pipe's usual capacity without a break is not waiting for answers.
# It gets a moment to send more, since small chunks would leave the threads idle.
BULK_BYTES, BULK_PATIENCE = 1 << 15, 0.002


class Cutting(NamedTuple):
    """How text is cut into chunks."""

    chunk_bytes: int | None = None
    max_line_bytes: int | None = None  # what a memory budget allows
    promptly: bool = False  # when a pipe runs dry, parse the lines so far before waiting for more


class Chunk(NamedTuple):
    """Whole lines in `text[:size]`, followed by the padding that the loops need."""

    text: bytearray
    size: int

    def line_around(self, position: int) -> tuple[bytes, bytes]:
        """The line that holds a position, in two parts: before the position, and from it."""
        start = max(self.text.rfind(end, 0, position) for end in b"\n\r") + 1
        rest = self.text[position : self.size].partition(b"\n")[0].partition(b"\r")[0]
        return bytes(self.text[start:position]), bytes(rest)


class BadLine(Exception):
    """The fault in the line that follows `n_lines` good ones of a chunk."""

    def __init__(self, n_lines: int, cause: str) -> None:
        self.n_lines, self.cause = n_lines, cause


def parse_chunks[Result](
    source: Source,
    parse: Callable[[Chunk], tuple[int, Result]],
    describe: Callable[[int, str], str],
    *,
    cutting: Cutting | None = None,
    preview: Callable[[Chunk], None] | None = None,
) -> Iterator[Result]:
    """Yield the results of `parse`, which returns a count of lines and a result.

    `describe` words an error from its line number and cause. `preview` sees the chunks in order,
    each before it is parsed. The text is overwritten once `parse` returns.
    """
    spare: list[bytearray] = []

    def chunks_then_failure() -> Iterator[Chunk | Exception | None]:
        try:
            for chunk in _cut(source, cutting or Cutting(), spare):
                if preview and chunk:
                    preview(chunk)
                yield chunk
        except (BadLine, PylinearError) as failure:
            yield failure  # it waits its turn behind the chunks that are still being parsed

    def parse_and_recycle(chunk: Chunk | Exception | None) -> tuple[int, Result]:
        if isinstance(chunk, Exception):
            raise chunk
        assert chunk
        outcome = parse(chunk)
        spare.append(chunk.text)
        return outcome

    lines_read, chunks = 0, chunks_then_failure()
    try:
        for first in filter(None, chunks):
            run = chain([first], takewhile(bool, chunks))
            for n_lines, result in stream(parse_and_recycle, run):
                lines_read += n_lines
                yield result
    except BadLine as fault:
        line = _lines_before(source) + lines_read + fault.n_lines + 1
        raise BareError(describe(line, fault.cause)) from None


def restrict_to_lines(source: Source, start: int, stop: int) -> None:
    """Read only the lines that start within this range of bytes."""
    if not source.size:
        raise PylinearError(f"{source.name} is empty or compressed; --cluster needs plain text")
    source.restrict(_next_line_start(source, start), _next_line_start(source, max(start, stop)))


def _cut(source: Source, cutting: Cutting, spare: list[bytearray]) -> Iterator[Chunk | None]:
    """None asks that all chunks so far be dealt with before more is read."""
    chunk_bytes = cutting.chunk_bytes or CHUNK_BYTES
    chunk_bytes = min(chunk_bytes, source.size + 1) if source.size else chunk_bytes
    longest = min(cutting.max_line_bytes or MAX_LINE_BYTES, MAX_LINE_BYTES)
    most_in_flight = max(longest // thread_count(), 2 * CHUNK_BYTES)  # for each thread
    promptly = cutting.promptly and source.can_run_dry
    unfinished = bytearray()
    at_end = in_bulk = ran_dry = False
    while not at_end:
        text, filled = spare.pop() if spare else bytearray(), len(unfinished)
        wanted = filled + max(chunk_bytes, min(filled, longest - filled))
        if len(text) <= wanted + PADDING:
            text = bytearray(wanted + wanted // 16 + PADDING + 1)
        text[:filled] = unfinished
        if promptly:
            filled, ran_dry = _fill_until_dry(source, text, filled, wanted, in_bulk)
            in_bulk = not ran_dry
        else:
            filled += source.fill(memoryview(text)[filled:wanted])
        at_end = filled < wanted and not ran_dry
        if at_end and filled and text[filled - 1] not in b"\n\r":
            text[filled] = ord("\n")
            filled += 1
        size = filled if at_end else _last_line_start(text, filled)
        unfinished = text[size:filled]
        if size:
            text[size : size + PADDING] = bytes(PADDING)
            yield Chunk(text, size)
        else:
            _check_unfinished(unfinished, longest)
        if ran_dry or size > most_in_flight:
            yield None


def _fill_until_dry(
    source: Source, text: bytearray, filled: int, wanted: int, in_bulk: bool
) -> tuple[int, bool]:
    """Read on from `filled`; return how far, and whether the pipe ran dry with answers due."""
    answers_due = in_bulk
    while filled < wanted:
        patience = BULK_PATIENCE if in_bulk or filled >= BULK_BYTES else 0
        if answers_due and not source.has_more(patience):
            return filled, True
        if not (count := source.read_some(memoryview(text)[filled:wanted])):
            break
        answers_due = answers_due or text.find(b"\n", filled, filled + count) >= 0
        filled += count
    return filled, False


def _last_line_start(text: bytearray, size: int) -> int:
    """A CR at the very end does not count, since its LF may be yet to come."""
    after_feed = text.rfind(b"\n", 0, size) + 1
    return max(after_feed, text.rfind(b"\r", after_feed, max(size - 1, 0)) + 1)


def _check_unfinished(line: bytearray, longest: int) -> None:
    if len(line) >= CHUNK_BYTES and 0 in line:
        raise BadLine(0, "this is binary data, not text")
    if len(line) >= MAX_LINE_BYTES:
        raise BadLine(0, f"the line is longer than {MAX_LINE_BYTES >> 20} MB; put a row on each")
    if len(line) >= longest:
        limit = memory.describe(longest)
        raise BadLine(
            0, f"the line is longer than {limit}, for which memory is short; see --memory"
        )


def _next_line_start(source: Source, position: int) -> int:
    """The first position from this one at which a line starts or the file ends."""
    if position == 0:
        return 0
    source.file.seek(min(position, source.size) - 1)
    while block := source.file.read(_PROBE_BYTES):
        if block.endswith(b"\r") and source.file.peek(1).startswith(b"\n"):
            block += source.file.read(1)
        line = block.splitlines(keepends=True)[0]
        if line.endswith((b"\n", b"\r")):
            return source.file.tell() - len(block) + len(line)
    return source.file.tell()


def _lines_before(source: Source) -> int:
    if not source.skipped:
        return 0
    source.restrict(0, source.skipped)
    chunks = filter(None, _cut(source, Cutting(), []))
    return sum(len(chunk.text[: chunk.size].splitlines()) for chunk in chunks)

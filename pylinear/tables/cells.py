"""What a cell says: a number, a date, a gap or text.

The compiled loop reads plain numbers and dates. Python reads each other spelling once in a batch.
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pylinear._loops import cells as loops
from pylinear.arrays import Array

# As R, pandas, spreadsheets, databases and the UCI archive write a missing number.
GAP_WORDS = frozenset(["na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null", r"\n", "?"])

_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([,. '’])(?:\d{2,3}\2)*\d{3})(?:(?!\2)([.,])(\d*))?")
_OTHER_DATE = re.compile(
    r"(\d{1,4}([-/.])\d\d?\2\d{4}|\d{4}([-/.])\d\d?\3\d\d?|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    r"|\d\d?[ -][^\W\d]{3,9}[ -]\d{2,4}|[^\W\d]{3,9} \d\d?, \d{4})(,? \d\d?:\d\d.*)?"
)
_AMOUNT = re.compile(
    r"[-+(]?([$€£¥₹]|[A-Z]{3} ) ?[-(]?[\d., ]+\)?"  # after a currency
    r"|[-+]?\d[\d., ]*([%$€£¥₹]|[ °][^\d ]{1,8})"  # before a unit
)
_TYPEWRITTEN = str.maketrans("‘’“”–—", "''\"\"--")
_WHOLE_WITH_MARK = re.compile(r"-?\d+[.,]0")


class Form(IntEnum):
    """How a cell is spelled. `_loops/cells.py` repeats the numbers up to DATE."""

    EMPTY = 0
    PLAIN = 1  # a number that needs no decimal mark
    PADDED = 2  # 007
    POINT = 3  # a number only if the decimal mark is a point: 1.5, or 1,234,567
    COMMA = 4
    POINT_OR_THOUSANDS = 5  # 1.234
    COMMA_OR_THOUSANDS = 6
    TEXT = 7
    DATE = 8  # or a time, as in ISO 8601
    GAP = 9  # NA
    OTHER_DATE = 10  # 01/02/2024
    AMOUNT = 11  # $5, 12% or 3 kg


class Numbers(NamedTuple):
    """Cells read as numbers. A date counts days from 1970; a gap, or text, is NaN."""

    values: Array
    forms: Array


class Texts(NamedTuple):
    """Cell i is `distinct[codes[i]]`."""

    distinct: list[str]
    codes: Array


class Strings(NamedTuple):
    """Cells of UTF-8, as Arrow lays them out: cell i is `text[offsets[i] : offsets[i + 1]]`."""

    text: Array
    offsets: Array

    @classmethod
    def of(cls, cells: Sequence[str]) -> Strings:
        encoded = [cell.encode(errors="replace") for cell in cells]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    @property
    def n_cells(self) -> int:
        return len(self.offsets) - 1

    def head(self, count: int) -> Strings:
        return Strings(self.text, self.offsets[: count + 1])

    def spelling(self, row: int) -> str:
        return self.text[self.offsets[row] : self.offsets[row + 1]].tobytes().decode()

    def numbers(self, out: Numbers | None = None) -> Numbers:
        values, forms = self._plain_numbers(out)
        if len(rest := np.flatnonzero(forms == Form.TEXT.value)):
            distinct, codes = self.texts(rest)
            read = np.array([_read_other(cell) for cell in distinct])
            values[rest], forms[rest] = read[codes].T
        return Numbers(values, forms)

    def texts(self, rows: Array | None = None) -> Texts:
        rows = np.arange(self.n_cells) if rows is None else rows
        slots = np.zeros(2 << len(rows).bit_length(), np.int32)
        codes, firsts = np.empty(len(rows), np.int32), np.empty(len(rows), np.int64)
        firsts = firsts[: loops.number_distinct(*self, rows, slots, codes, firsts)]
        spans = zip(self.offsets[firsts].tolist(), self.offsets[firsts + 1].tolist(), strict=True)
        text = self.text.data
        return Texts([str(text[start:stop], "utf-8") for start, stop in spans], codes)

    def hashes(self) -> Array:
        """Of the cells that are not empty."""
        hashes = np.empty(self.n_cells, np.uint64)
        loops.hash_cells(*self, hashes)
        return hashes[np.diff(self.offsets) > 0]

    def _plain_numbers(self, out: Numbers | None = None) -> Numbers:
        read = out or Numbers(np.empty(self.n_cells), np.empty(self.n_cells, np.uint8))
        loops.read_numbers(*self, *read)
        return read


class Typed(NamedTuple):
    """Cells that their source already holds as numbers or dates, with NaN for a gap."""

    values: Array
    form: Form

    def spelling(self, row: int) -> str:
        return "a date" if self.form is Form.DATE else f"{self.values[row]:.15g}"

    def numbers(self, out: Numbers) -> Numbers:
        values, forms = out
        values[:], forms[:] = self.values, self.form
        if not np.isfinite(values).all():
            forms[np.isnan(values)], forms[np.isinf(values)] = Form.EMPTY, Form.TEXT
        return out


type Cells = Strings | Typed


def tidy(cell: str) -> str:
    """A name or a value as it is kept: on one line, and without blanks around it."""
    return " ".join(unicodedata.normalize("NFC", cell).rstrip("\0").strip().splitlines())


def key_of(cell: str) -> str:
    """What the spellings of one value share: programs resave true as TRUE, 1 as 1.0 and ' as ’."""
    key = tidy(cell)
    if not key.isascii():
        key = unicodedata.normalize("NFKC", key).translate(_TYPEWRITTEN)
    if key.lower() in ("true", "false"):
        return key.lower()
    return key[:-2] if _WHOLE_WITH_MARK.fullmatch(key) else key


def _read_other(cell: str) -> tuple[float, int]:
    """The value and form of a cell that is not a plain number."""
    text = unicodedata.normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-")
    if text.lower() in GAP_WORDS:
        return math.nan, Form.GAP
    if grouped := _GROUPED.fullmatch(text):
        whole, separator, mark, decimals = grouped.groups()
        if mark or whole.count(separator) > 1 or separator not in ".,":
            mark = mark or {",": ".", ".": ","}.get(separator)
            value = float(f"{whole.replace(separator, '')}.{decimals or 0}")
            if math.isfinite(value):
                return value, {".": Form.POINT, ",": Form.COMMA, None: Form.PLAIN}[mark]
    if text != cell:
        (value,), (form,) = Strings.of([text])._plain_numbers()
        if form != Form.TEXT:
            return value, form
    if _OTHER_DATE.fullmatch(text):
        return math.nan, Form.OTHER_DATE
    return math.nan, Form.AMOUNT if _AMOUNT.fullmatch(text) else Form.TEXT

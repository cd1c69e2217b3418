"""A table model's predictions as text: labels by name, and CSV if asked."""

import re
import shlex
from collections.abc import Callable

from pylinear.features.encoding import Encoding

FORMULA_STARTS = ("=", "+", "-", "@")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


class Spelling:
    """Rewrites the lines that a model of numbered classes would give."""

    def __init__(self, encoding: Encoding, is_csv: bool) -> None:
        self._is_csv, self._label = is_csv, encoding.label or "prediction"
        self.separator = b"," if is_csv else b" "
        self._names = {b"%d" % code: name for code, name in enumerate(encoding.classes)}
        self._words = self._spelled(csv_field if self._is_csv else shell_word)
        self._lines = self._words if self._is_csv else self._spelled(str)

    def header(self, line: bytes) -> bytes:
        """From the line that starts with `labels`, which is empty if the output has none."""
        labels = [self._words.get(label, label) for label in line.split()[1:]]
        if self._is_csv:
            return b",".join([csv_field(self._label).encode(), *labels]) + b"\n"
        return line and b" ".join([b"labels", *labels]) + b"\n"

    def top_header(self, value: str, count: int) -> bytes:
        """For so many pairs of a label and a value. Only CSV has one."""
        names = (f"{name} {rank}" for rank in range(1, count + 1) for name in (self._label, value))
        return ",".join(map(csv_field, names)).encode() + b"\n" if self._is_csv else b""

    def lines(self, text: bytes) -> bytes:
        """From lines that start with a prediction."""
        separator = self.separator
        text = text.replace(b" ", separator)
        if not self._names:
            return text
        if separator not in text:
            return b"\n".join([*map(self._lines.__getitem__, text.split()), b""])
        parts = (line.partition(separator) for line in text.splitlines(keepends=True))
        return b"".join([self._words[label] + separator + rest for label, _, rest in parts])

    def _spelled(self, spell: Callable[[str], str]) -> dict[bytes, bytes]:
        return {code: spell(name).encode(errors="replace") for code, name in self._names.items()}


def shell_word(label: str) -> str:
    return shlex.quote(label) if re.search(r"""[\s'"\\]""", label) else label


def csv_field(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if text.startswith(FORMULA_STARTS) and not _NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t]', text) else text

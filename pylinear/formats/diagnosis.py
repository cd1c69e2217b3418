"""Why a line was refused, and what to do about it. The loops only say where they stopped."""

import math
import re

from pylinear._loops.parsing import ERROR_VALUES

ROW_FORM = "a row is `label index:value index:value ...`"
AS_IN_CSV = f"as in CSV, but {ROW_FORM}; to train on a table, pass --label"
MAX_QUOTED = 40  # characters
MAX_EXAMINED = 1 << 12  # bytes of the line, past the fault

_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
_WINDOWS_NOT_FINITE = r"1\.#(?:ind|inf|[qs]nan|io|j)[0-9e+]*"
_NOT_FINITE = re.compile(
    rf"[+-]?(?:nan|inf|infinity|{_WINDOWS_NOT_FINITE})|na|n/a|null|none|\?|"
    + "|".join(map(re.escape, ERROR_VALUES.decode().split())),
    re.IGNORECASE,
)
_MODEL = "this is a model, not data; check the order of the file names"
_SIGNATURES = {
    b"\x1f\x8b": "this is gzip data; end the file's name with .gz, or decompress it",
    b"BZh": "this is bzip2 data; end the file's name with .bz2, or decompress it",
    b"\xfd7zXZ": "this is xz data; end the file's name with .xz, or decompress it",
    b"\x28\xb5\x2f\xfd": "this is Zstandard data; end the file's name with .zst, or decompress it",
    b"PK\x03\x04": "this is a model or a zip archive, not data; check the order of the file names",
    b"\x93NUMPY": "this is a NumPy array, not text; write it with sklearn's dump_svmlight_file",
    b"solver_type": _MODEL,
    b"svm_type": _MODEL,
    b"version https://git-lfs": "this is a Git LFS pointer; fetch the data with `git lfs pull`",
}


def explain_row(before: bytes, rest: bytes, *, labelled: bool, optional: bool) -> str:
    """The fault in a row that was read as far as `before`."""
    if cause := explain_bytes(before, rest):
        return cause
    words = _words(rest)
    is_first = not before.replace(b"\xef\xbb\xbf", b"").strip()
    if is_first and labelled:
        return _explain_label(words, optional)
    if is_first and (_NUMBER.fullmatch(words[0]) or _NOT_FINITE.fullmatch(words[0])):
        return "this row has a label, but the first has none; label every row or none"
    return _explain_entry(words)


def explain_number(before: bytes, rest: bytes) -> str:
    """The fault in a line of bare numbers that was read as far as `before`."""
    if cause := explain_bytes(before, rest):
        return cause
    word = _words(rest)[0]
    if not _is_finite_number(word):
        return _explain_value(word)
    if float(word) < 0:
        return f"weight {quote(word)} is negative; weights start at 0"
    return "the line holds more than one word; give one weight per line"


def explain_bytes(before: bytes, rest: bytes) -> str | None:
    """Faults of encoding, which would make any other explanation misleading."""
    rest = rest[:MAX_EXAMINED]
    for signature, cause in _SIGNATURES.items():
        if not before and rest.startswith(signature):
            return cause
    if rest.startswith((b"\xff\xfe", b"\xfe\xff")) or re.match(
        rb"\0?(?:[\t -~]\0)+[\t -~]?$", rest
    ):
        return "the text is UTF-16 or UTF-32; save it as UTF-8"
    if b"\0" in rest.partition(b"#")[0]:
        return "this is binary data or UTF-16, not plain text; save it as UTF-8"
    word = _words(rest)[0]
    if "\xa0" in word or rest.startswith(b"\xa0") or re.match(rb"[!-~]+\xa0", rest):
        return "a non-breaking space stands between words; use ordinary spaces or tabs"
    if "\N{MINUS SIGN}" in word:
        return f"{quote(word)} has a typographic minus sign; use an ordinary hyphen"
    if not word.isprintable():
        return f"{quote(word)} holds an invisible character; separate words by spaces or tabs"
    if re.search("[0-9.]#", word) and not _NOT_FINITE.fullmatch(word.rpartition(":")[2]):
        return f"a # touches the number in {quote(word)}; put a blank before a comment"
    return None


def quote(word: str) -> str:
    return repr(word if len(word) <= MAX_QUOTED else word[:MAX_QUOTED] + "...")


def _words(text: bytes) -> list[str]:
    row = re.split(rb"[ \t]#", text[:MAX_EXAMINED])[0].decode(errors="replace")
    return re.split(r"[ \t]+", row.strip(" \t"))


def _is_finite_number(word: str) -> bool:
    return bool(_NUMBER.fullmatch(word)) and math.isfinite(float(word))


def _explain_label(words: list[str], optional: bool) -> str:
    label = words[0]
    has_entries = any(":" in word for word in words[1:])
    if ";" in label:
        return f"the columns are separated by semicolons, {AS_IN_CSV}"
    if "," in label and has_entries and ":" not in label and not label.endswith(","):
        return (
            f"{quote(label)} is a multi-label list or has a decimal comma; "
            "give each row one label, with a point for decimals"
        )
    if "," in label:
        return f"the columns are separated by commas, {AS_IN_CSV}"
    if ":" in label and optional:
        return "this row has no label, but the first has one; label every row or none"
    if ":" in label:
        return f"the row has no label before {quote(label)}; {ROW_FORM}"
    if _NUMBER.fullmatch(label) and abs(float(label)) < 2**53:
        return f"label {label[:MAX_QUOTED]} is not a whole number; for regression, use -s 11"
    if _is_finite_number(label):
        return f"label {label[:MAX_QUOTED]} is past 2^53; renumber the classes, or use -s 11"
    if _NUMBER.fullmatch(label) or _NOT_FINITE.fullmatch(label):
        return f"label {quote(label)} is not a finite number; remove the row or give it a label"
    if has_entries:
        return f"label {quote(label)} is not a number; number the classes"
    return f"{quote(label)} is not a number; remove a header row or start it with #, as {ROW_FORM}"


def _explain_entry(words: list[str]) -> str:
    word, following = words[0], words[1] if len(words) > 1 else ""
    index, colon, value = word.partition(":")
    if following.startswith(":") and not colon:
        return f"a blank stands before the colon of index {quote(word)}; remove it"
    if not colon and _NUMBER.fullmatch(word):
        return f"value {quote(word)} has no index and colon before it; {ROW_FORM}"
    if not colon:
        return f"{quote(word)} is not index:value; {ROW_FORM}, and a comment starts with #"
    if re.fullmatch(r"[^:,;]+:[^:]+", value):
        return f"{quote(word)} has two colons, as in libffm's field:index:value; drop the field"
    if not re.fullmatch(r"\+?[0-9]+", index):
        return f"index {quote(index)} is not a whole number from 0 up; number the features"
    if int(index) >= 2**63:
        return f"index {quote(index)} is past 2^63 - 1; hash the features to fewer bits"
    if not value and (not following or ":" in following):
        return f"index {index} has no value; give it one, or leave the entry out"
    value = value or following
    if int(index) == 0 and _is_finite_number(value):
        return (
            "index 0 appears here but not in training, so the two files may count differently; "
            "if both count from 0, pass --zero-based"
        )
    return f"at index {index}, {_explain_value(value)}"


def _explain_value(value: str) -> str:
    if _NUMBER.fullmatch(value):
        return f"{quote(value)} is too large for double precision; rescale it"
    if _NOT_FINITE.fullmatch(value):
        return f"{quote(value)} is not a finite number; fill in missing values or leave them out"
    if re.fullmatch(r"[+-]?[0-9]*,[0-9]+(?:[eE][+-]?[0-9]+)?", value):
        return f"{quote(value)} has a decimal comma; use a point"
    if "," in value or ";" in value:
        return f"{quote(value)} holds a comma or semicolon; separate words by spaces or tabs"
    return f"{quote(value)} is not a number; write it like 2, -0.5 or 1e-3"

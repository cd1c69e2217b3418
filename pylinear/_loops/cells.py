# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Loops over a column of a table, where cell i is `text[offsets[i] : offsets[i + 1]]`."""

import cython
from cython.cimports.libc.math import NAN, isinf, isnan
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memcmp
from cython.cimports.pylinear._loops.rounding import convert_long_number
from cython.cimports.pylinear._loops.words import SHORT_DIGITS

Text = cython.typedef(cython.pointer[cython.const[cython.uchar]])

# The members of `tables.cells.Form` that the loop can tell.
EMPTY = cython.declare(cython.uchar, 0)
PLAIN = cython.declare(cython.uchar, 1)
PADDED = cython.declare(cython.uchar, 2)
POINT = cython.declare(cython.uchar, 3)
COMMA = cython.declare(cython.uchar, 4)
POINT_OR_THOUSANDS = cython.declare(cython.uchar, 5)
COMMA_OR_THOUSANDS = cython.declare(cython.uchar, 6)
TEXT = cython.declare(cython.uchar, 7)
DATE = cython.declare(cython.uchar, 8)

POWERS = cython.declare(cython.double[16], [float(10**n) for n in range(16)])
MAX_LENGTH = cython.declare(cython.Py_ssize_t, 400)  # the greatest double has 309 digits
MAX_EXPONENT_DIGITS = cython.declare(cython.Py_ssize_t, 4)
DAYS_BEFORE_MONTH = cython.declare(
    cython.int[13], [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]
)
DAYS_BEFORE_1970 = cython.declare(cython.int, 719_162)  # from the start of year 1


def read_numbers(
    text: cython.const[cython.uchar][::1],
    offsets: cython.const[cython.int][::1],
    values: cython.double[::1],
    forms: cython.uchar[::1],
):
    """Read each ISO date, and each number with at most one point or comma as its decimal mark."""
    i: cython.Py_ssize_t
    base: Text = cython.address(text[0])
    with cython.nogil:
        for i in range(values.shape[0]):
            values[i] = NAN
            forms[i] = read_cell(
                base + offsets[i], base + offsets[i + 1], cython.address(values[i])
            )


def hash_cells(
    text: cython.const[cython.uchar][::1],
    offsets: cython.const[cython.int][::1],
    hashes: uint64_t[::1],
):
    i: cython.Py_ssize_t
    base: Text = cython.address(text[0])
    with cython.nogil:
        for i in range(hashes.shape[0]):
            hashes[i] = hash_of(base + offsets[i], base + offsets[i + 1])


def number_distinct(
    text: cython.const[cython.uchar][::1],
    offsets: cython.const[cython.int][::1],
    rows: cython.const[int64_t][::1],
    slots: cython.int[::1],
    codes: cython.int[::1],
    firsts: int64_t[::1],
):
    """Number the cells of `rows` by first appearance; return how many are distinct.

    `firsts` receives the first row of each. `slots` is a hash table of zeros, whose length is a
    power of two above the number of rows.
    """
    i: cython.Py_ssize_t
    count: cython.int = 0
    mask: uint64_t = slots.shape[0] - 1
    base: Text = cython.address(text[0])
    with cython.nogil:
        for i in range(rows.shape[0]):
            cell: Text = base + offsets[rows[i]]
            length: cython.int = offsets[rows[i] + 1] - offsets[rows[i]]
            slot: uint64_t = hash_of(cell, cell + length) & mask
            while slots[slot]:
                first: int64_t = firsts[slots[slot] - 1]
                is_as_long: cython.bint = offsets[first + 1] - offsets[first] == length
                if is_as_long and memcmp(base + offsets[first], cell, length) == 0:
                    break
                slot = (slot + 1) & mask
            if not slots[slot]:
                firsts[count] = rows[i]
                count += 1
                slots[slot] = count
            codes[i] = slots[slot] - 1
    return count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def hash_of(at: Text, end: Text) -> uint64_t:
    """A multiply and a shift for each byte, so that both the high and the low bits are even."""
    golden: uint64_t = 0x9E3779B97F4A7C15
    state: uint64_t = golden
    while at < end:
        state = (state ^ at[0]) * golden
        state ^= state >> 32
        at += 1
    return state * golden


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_cell(at: Text, end: Text, value: cython.p_double) -> cython.uchar:
    """Return the cell's form, and set `value` if it is a finite number or a date."""
    while at < end and at[0] == ord(" "):
        at += 1
    while at < end and (end - 1)[0] == ord(" "):
        end -= 1
    if at == end:
        return EMPTY
    is_negative: cython.int = at[0] == ord("-")  # kept out of branches, as signs are random
    first: Text = at + is_negative + cython.cast(cython.int, at[0] == ord("+"))
    mantissa: uint64_t = 0
    mark: Text = append_digits(first, end, cython.address(mantissa))
    has_mark: cython.bint = mark < end and (mark[0] == ord(".") or mark[0] == ord(","))
    after: Text = append_digits(mark + 1, end, cython.address(mantissa)) if has_mark else mark
    n_whole: int64_t = mark - first
    n_decimals: int64_t = after - mark - has_mark
    exponent: int64_t = 0
    if after < end and (after[0] == ord("-") or after[0] == ord(":")):
        value[0] = read_days(at, end)
        return TEXT if isnan(value[0]) else DATE
    if n_whole + n_decimals == 0 or end - first > MAX_LENGTH:
        return TEXT
    if after < end and not read_exponent(after, end, cython.address(exponent)):
        return TEXT
    size: cython.double
    if after == end and n_whole + n_decimals <= SHORT_DIGITS:
        size = cython.cast(int64_t, mantissa) / POWERS[n_decimals]
    else:
        size = convert(mantissa, exponent - n_decimals, n_whole + n_decimals, first, end)
        if isinf(size):
            return TEXT
    value[0] = size * (1 - 2 * is_negative)
    if not has_mark:
        return PADDED if n_whole > 1 and at[0] == ord("0") else PLAIN
    if n_decimals == 3 and 1 <= n_whole <= 3 and first[0] != ord("0") and after == end:
        return POINT_OR_THOUSANDS if mark[0] == ord(".") else COMMA_OR_THOUSANDS
    return POINT if mark[0] == ord(".") else COMMA


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def append_digits(at: Text, end: Text, number: cython.pointer[uint64_t]) -> Text:
    while at < end and ord("0") <= at[0] <= ord("9"):
        number[0] = 10 * number[0] + (at[0] - ord("0"))
        at += 1
    return at


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_exponent(at: Text, end: Text, exponent: cython.pointer[int64_t]) -> cython.bint:
    """Whether an exponent is all that remains of the cell."""
    if end - at < 2 or (at[0] != ord("e") and at[0] != ord("E")):
        return False
    first: Text = at + 2 if at[1] == ord("-") or at[1] == ord("+") else at + 1
    size: uint64_t = 0
    if not 1 <= end - first <= MAX_EXPONENT_DIGITS:
        return False
    if append_digits(first, end, cython.address(size)) != end:
        return False
    exponent[0] = -cython.cast(int64_t, size) if at[1] == ord("-") else size
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def convert(
    mantissa: uint64_t, power: int64_t, n_digits: int64_t, first: Text, end: Text
) -> cython.double:
    """By way of a copy whose mark is a point, as `convert_long_number` may read the text."""
    copy = cython.declare(cython.uchar[400])  # MAX_LENGTH
    i: cython.Py_ssize_t
    for i in range(end - first):
        copy[i] = ord(".") if first[i] == ord(",") else first[i]
    return convert_long_number(mantissa, power, n_digits, copy, copy + (end - first))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_days(at: Text, end: Text) -> cython.double:
    """Days from 1970 to `2024-01-31`, to that with a time, or to a time alone; otherwise NaN."""
    if not matches(at, end, b"0000-00-00"):
        return read_seconds(at, end) / 86400
    year: cython.int = 100 * two_digits(at) + two_digits(at + 2)
    month: cython.int = two_digits(at + 5)
    day: cython.int = two_digits(at + 8)
    if year == 0 or not 1 <= month <= 12:
        return NAN
    leap: cython.int = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    before: cython.int = DAYS_BEFORE_MONTH[month - 1] + leap * (month > 2)
    if day == 0 or before + day > DAYS_BEFORE_MONTH[month] + leap * (month >= 2):
        return NAN
    year -= 1
    day += 365 * year + year // 4 - year // 100 + year // 400 + before - 1 - DAYS_BEFORE_1970
    if at + 10 == end:
        return day
    if at[10] != ord("T") and at[10] != ord(" "):
        return NAN
    return (86400.0 * day + read_seconds(at + 11, end)) / 86400


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_seconds(at: Text, end: Text) -> cython.double:
    """From midnight in UTC to `12:30`, `12:30:05.25` or either with a zone; otherwise NaN."""
    if not matches(at, end, b"00:00") or two_digits(at) > 24 or two_digits(at + 3) > 59:
        return NAN
    seconds: cython.double = 3600 * two_digits(at) + 60 * two_digits(at + 3)
    at += 5
    if matches(at, end, b":00"):
        seconds += two_digits(at + 1)
        at += 3
    if matches(at, end, b".0") or matches(at, end, b",0"):
        unit: cython.double = 1
        at += 1
        while matches(at, end, b"0"):
            unit /= 10
            seconds += unit * (at[0] - ord("0"))
            at += 1
    at += matches(at, end, b" ")
    length: cython.Py_ssize_t = end - at
    if (
        length == 0
        or (length == 1 and at[0] == ord("Z"))
        or (length == 3 and matches(at, end, b"UTC"))
    ):
        return seconds
    has_minutes: cython.bint = (length == 5 and matches(at + 3, end, b"00")) or (
        length == 6 and matches(at + 3, end, b":00")
    )
    if not (matches(at, end, b"+00") or matches(at, end, b"-00")) or not (
        has_minutes or length == 3
    ):
        return NAN
    zone: cython.int = 3600 * two_digits(at + 1) + (60 * two_digits(end - 2) if has_minutes else 0)
    return seconds - zone if at[0] == ord("+") else seconds + zone


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def matches(at: Text, end: Text, pattern: cython.p_const_char) -> cython.bint:
    """Whether the text starts with the pattern, in which 0 stands for any digit."""
    while pattern[0]:
        if at >= end:
            return False
        if not (ord("0") <= at[0] <= ord("9") if pattern[0] == ord("0") else at[0] == pattern[0]):
            return False
        at += 1
        pattern += 1
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def two_digits(at: Text) -> cython.int:
    return 10 * (at[0] - ord("0")) + at[1] - ord("0")

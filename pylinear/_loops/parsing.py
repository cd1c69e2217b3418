# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Loops that read text: rows in LIBSVM's format, and bare numbers.

Nothing here checks a bound. Instead `text[:size]` ends with a line end, which stops every scan,
and `PADDING` bytes follow it, so that digits can be loaded eight at a time. A loop stops at the
first word that it cannot take and reports the position; saying why is left to Python.
"""

import cython
from cython.cimports.libc.math import NAN, fabs, floor, isinf
from cython.cimports.libc.stdint import INT64_MAX, int64_t, uint64_t
from cython.cimports.libc.string import strcspn, strlen, strncmp
from cython.cimports.pylinear._loops.rounding import convert_long_number
from cython.cimports.pylinear._loops.sorting import sort_entries
from cython.cimports.pylinear._loops.words import (
    EXACT_DIGITS,
    SHORT_DIGITS,
    bytes_before_flag,
    digit_values,
    flag_non_digits,
    join_digits,
    load_word,
    out_of_line,
)

PADDING = 8
# What Excel, Calc and Google Sheets write in a cell that has no value; in English, then as German,
# French and Spanish differ. Each is followed by a blank.
ERROR_TEXT = cython.declare(
    cython.p_const_char,
    b"#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #FIELD! #BLOCKED! #BUSY! "
    b"#CONNECT! #UNKNOWN! #PYTHON! #GETTING_DATA #ERROR! #NV #WERT! #BEZUG! #ZAHL! #VALEUR! #NOM? "
    b"#NOMBRE! #N/D #\302\241DIV/0! #\302\241VALOR! #\302\241REF! #\302\241NUM! #\302\277NOMBRE? ",
)
ERROR_VALUES = cython.cast(bytes, ERROR_TEXT)

Text = cython.typedef(cython.pointer[cython.const[cython.uchar]])
Row = cython.struct(
    indices=cython.pointer[int64_t],
    values=cython.p_double,
    length=cython.Py_ssize_t,
    is_ascending=cython.bint,
    has_zeros=cython.bint,
)
# mantissa·10^power; the mantissa is kept modulo 2⁶⁴, and leading zeros count as digits.
Decimal = cython.struct(mantissa=uint64_t, power=int64_t, n_digits=int64_t)

WHOLE_POWERS = cython.declare(uint64_t[8], [10**n for n in range(8)])
EXACT_POWERS = cython.declare(cython.double[23], [float(10**n) for n in range(23)])
EXPONENT_CAP = cython.declare(int64_t, 10**12)  # no line has digits enough to make up for more


def parse_rows(
    text: cython.const[cython.uchar][::1],
    size: cython.Py_ssize_t,
    labelled: cython.bint,
    whole_labels: cython.bint,
    unknown_labels: cython.bint,
    least_allowed: int64_t,
    labels: cython.double[::1],
    ends: int64_t[::1],
    indices: int64_t[::1],
    values: cython.double[::1],
):
    """Fill the four arrays with sorted rows, less their zeros; row i stops at entry `ends[i]`.

    With `unknown_labels`, a label may be NaN or a spreadsheet's error value, which is read as NaN.
    An index below `least_allowed` may only have the value 0.

    Returns the position reached, the lines and the rows before it, the least and greatest index
    seen, and the index that a row repeats if that is what stopped it, or else -1.
    """
    at: Text = cython.address(text[0])
    end: Text = at + size
    after: Text
    row = cython.declare(Row)
    n_lines: cython.Py_ssize_t = 0
    n_rows: cython.Py_ssize_t = 0
    n_entries: cython.Py_ssize_t = 0
    least: int64_t = INT64_MAX
    greatest: int64_t = -1
    repeated: int64_t = -1
    with cython.nogil:
        while at < end:
            at = skip_blanks(skip_byte_order_marks(at))
            if holds_data(at):
                if labelled:
                    after = read_label(at, whole_labels, cython.address(labels[n_rows]))
                    if after == cython.NULL and unknown_labels:
                        after, labels[n_rows] = skip_unknown_label(at), NAN
                    if after == cython.NULL:
                        break
                    at = after
                elif at[0] == ord("#"):
                    break
                row.indices = cython.address(indices[n_entries])
                row.values = cython.address(values[n_entries])
                at = read_entries(at, least_allowed, cython.address(row))
                if not ends_row(at[0]):
                    break
                if not row.is_ascending:
                    repeated = sort_entries(row.indices, row.values, row.length)
                    if repeated >= 0:
                        break
                # A lone 0:0 stands for an empty row, and says nothing of how the file counts.
                if row.length > 1 or (row.length and (row.indices[0] or not row.has_zeros)):
                    least = min(least, row.indices[0])
                    greatest = max(greatest, row.indices[row.length - 1])
                n_entries += drop_zeros(row) if row.has_zeros else row.length
                ends[n_rows] = n_entries
                n_rows += 1
            at = next_line(at)
            n_lines += 1
    return size - (end - at), n_lines, n_rows, least, greatest, repeated


def parse_numbers(
    text: cython.const[cython.uchar][::1],
    size: cython.Py_ssize_t,
    one_per_line: cython.bint,
    least_allowed: cython.double,
    values: cython.double[::1],
):
    """Fill `values`; return the position reached, and the lines and the numbers before it."""
    at: Text = cython.address(text[0])
    end: Text = at + size
    after: Text
    n_lines: cython.Py_ssize_t = 0
    count: cython.Py_ssize_t = 0
    starts_line: cython.bint = True
    with cython.nogil:
        while at < end:
            at = skip_blanks(skip_byte_order_marks(at))
            if ends_row(at[0]) and not (starts_line and holds_data(at)):
                at, starts_line = next_line(at), True
                n_lines += 1
                continue
            after = read_number(at, cython.address(values[count]))
            if after == cython.NULL or values[count] < least_allowed:
                break
            if one_per_line and not ends_row(skip_blanks(after)[0]):
                break
            at, starts_line = after, False
            count += 1
    return size - (end - at), n_lines, count


# Rows


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def holds_data(line: Text) -> cython.bint:
    """Whether a line, from its first word on, is neither empty nor a comment."""
    return not ends_row(line[0]) or (line[0] == ord("#") and skip_error_value(line) != cython.NULL)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def skip_error_value(at: Text) -> Text:
    """What follows one of `ERROR_VALUES`, or NULL; `#NVIDIA` only begins like one."""
    name: cython.p_const_char = ERROR_TEXT
    length: cython.size_t
    while name[0]:
        length = strcspn(name, b" ")
        is_match: cython.bint = strncmp(cython.cast(cython.p_const_char, at), name, length) == 0
        if is_match and not ord("a") <= (at[length] | 0x20) <= ord("z"):
            return at + length
        name += length + 1
    return cython.NULL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def skip_unknown_label(at: Text) -> Text:
    after: Text = skip_sign(at)
    if after[0] in b"nN" and after[1] in b"aA" and after[2] in b"nN":
        after += 3
    else:
        after = skip_error_value(at)
    return after if after != cython.NULL and ends_word(after[0]) else cython.NULL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_label(at: Text, whole: cython.bint, label: cython.p_double) -> Text:
    after: Text = read_number(at, label)
    if after == cython.NULL or not whole:
        return after
    if fabs(label[0]) < 2.0**53:
        return after if label[0] == floor(label[0]) else cython.NULL
    # 2⁵³ + 1 rounds to 2⁵³, so only the text can tell them apart.
    is_limit: cython.bint = fabs(label[0]) == 2.0**53
    return after if is_limit and starts_with(skip_sign(at), b"9007199254740992") else cython.NULL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_entries(at: Text, least_allowed: int64_t, row: cython.pointer[Row]) -> Text:
    """Read `index:value` words up to the end of the row, or to the first that is something else."""
    index: int64_t = 0
    value: cython.double = 0
    after: Text
    width: cython.Py_ssize_t
    row.length, row.is_ascending, row.has_zeros = 0, True, False
    while True:
        at = skip_blanks(at)
        after = read_index(at, cython.address(index))
        if after == cython.NULL:
            after = skip_query_id(at)
            if after == cython.NULL:
                return at
            at = after
            continue
        width = after - at - 1
        after = read_number(skip_blanks(after), cython.address(value))
        if after == cython.NULL or (index < least_allowed and value != 0):
            return at
        if row.length and index <= row.indices[row.length - 1]:
            row.is_ascending = False
        if value == 0:
            row.has_zeros = True
        row.indices[row.length], row.values[row.length] = index, value
        row.length += 1
        if after[0] == ord(" ") and width <= 8 and after - at - width <= SHORT_DIGITS:
            read_plain_entries(cython.address(after), width, row)
        at = after


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_plain_entries(
    position: cython.pointer[Text], width: cython.Py_ssize_t, row: cython.pointer[Row]
) -> out_of_line:
    """The short cut that most entries take; it leaves the first that is unusual to the caller.

    A plain entry lies between single spaces, has a short value other than 0, and has an index that
    is greater than the one before and as wide. Guessing the width lets the processor run on to the
    value without waiting for the digits to be counted.
    """
    at: Text = position[0]
    indices: cython.pointer[int64_t] = row.indices
    values: cython.p_double = row.values
    length: cython.Py_ssize_t = row.length
    number = cython.declare(Decimal)
    while at[width + 1] == ord(":"):
        digits: uint64_t = digit_values(load_word(at + 1)) << (64 - 8 * width)
        index: int64_t = join_digits(digits)
        if flag_non_digits(digits) or index <= indices[length - 1]:
            break
        first: Text = at + width + 2
        is_negative: cython.bint = first[0] == ord("-")
        after: Text = read_decimal(first + 1 if is_negative else first, cython.address(number))
        if after[0] != ord(" ") or number.n_digits > SHORT_DIGITS or number.mantissa == 0:
            break
        value: cython.double = convert_short_number(cython.address(number))
        indices[length], values[length] = index, -value if is_negative else value
        length += 1
        at = after
    position[0], row.length = at, length


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_index(at: Text, index: cython.pointer[int64_t]) -> Text:
    """Read an index and its colon; return what follows, or NULL."""
    number: uint64_t = 0
    if at[0] == ord("+"):
        at += 1
    after: Text = append_digits(at, cython.address(number))
    if after == at or after[0] != ord(":"):
        return cython.NULL
    if after - at >= EXACT_DIGITS:
        while at[0] == ord("0"):
            at += 1
        if after - at > EXACT_DIGITS or number >> 63:
            return cython.NULL
    index[0] = number
    return after + 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def skip_query_id(at: Text) -> Text:
    if at[0] != ord("q") or not starts_with(at, b"qid:"):
        return cython.NULL
    at += 4
    while at[0] > ord(" ") and at[0] != ord(":") and at[0] != ord("#"):
        at += 1
    return at if ends_word(at[0]) else cython.NULL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def drop_zeros(row: Row) -> cython.Py_ssize_t:
    i: cython.Py_ssize_t
    kept: cython.Py_ssize_t = 0
    for i in range(row.length):
        row.indices[kept], row.values[kept] = row.indices[i], row.values[i]
        kept += row.values[kept] != 0
    return kept


# Numbers


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_number(at: Text, value: cython.p_double) -> Text:
    """Read a word that is a finite decimal number; return what follows, or NULL."""
    first: Text = skip_sign(at)
    number = cython.declare(Decimal)
    after: Text = read_decimal(first, cython.address(number))
    if number.n_digits == 0:
        return cython.NULL
    if not ends_word(after[0]):
        after = read_exponent(after, cython.address(number))
        if after == cython.NULL:
            return cython.NULL
    size: cython.double
    if number.n_digits <= EXACT_DIGITS and number.mantissa >> 53 == 0 and -22 <= number.power <= 0:
        size = convert_short_number(cython.address(number))
    else:
        size = convert_long_number(number.mantissa, number.power, number.n_digits, first, after)
        if isinf(size):
            return cython.NULL
    value[0] = -size if at[0] == ord("-") else size
    return after


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_decimal(first: Text, number: cython.pointer[Decimal]) -> Text:
    """Read any digits, with a point among them or not; return what follows."""
    at: Text = first
    number.mantissa, number.power = 0, 0
    while is_digit(at[0]):  # mostly one digit, which is quicker taken alone
        number.mantissa = 10 * number.mantissa + (at[0] - ord("0"))
        at += 1
    number.n_digits = at - first
    if at[0] != ord("."):
        return at
    after: Text = append_digits(at + 1, cython.address(number.mantissa))
    number.power = at + 1 - after
    number.n_digits -= number.power
    return after


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def append_digits(at: Text, number: cython.pointer[uint64_t]) -> Text:
    """Extend `number` by a run of digits, modulo 2⁶⁴; return what follows them."""
    digits: uint64_t = digit_values(load_word(at))
    while not flag_non_digits(digits):
        number[0] = number[0] * 100_000_000 + join_digits(digits)
        at += 8
        digits = digit_values(load_word(at))
    count: cython.uint = bytes_before_flag(flag_non_digits(digits))
    number[0] = number[0] * WHOLE_POWERS[count] + join_digits(digits << 8 << (56 - 8 * count))
    return at + count


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_exponent(at: Text, number: cython.pointer[Decimal]) -> Text:
    if at[0] != ord("e") and at[0] != ord("E"):
        return cython.NULL
    after: Text = skip_sign(at + 1)
    if not is_digit(after[0]):
        return cython.NULL
    size: int64_t = 0
    while is_digit(after[0]):
        size = min(10 * size + (after[0] - ord("0")), EXPONENT_CAP)
        after += 1
    number.power += -size if at[1] == ord("-") else size
    return after if ends_word(after[0]) else cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def convert_short_number(number: cython.pointer[Decimal]) -> cython.double:
    """Mantissa and power are exact doubles, so their quotient is rounded right (Clinger 1990)."""
    return cython.cast(int64_t, number.mantissa) / EXACT_POWERS[-number.power]


# Characters


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_digit(byte: cython.uchar) -> cython.bint:
    return ord("0") <= byte <= ord("9")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def ends_row(byte: cython.uchar) -> cython.bint:
    return byte in b"\n\r#"


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def ends_word(byte: cython.uchar) -> cython.bint:
    """Not `#`: in `1.#IND`, which is NaN as Windows prints it, that starts no comment."""
    return byte in b" \t\n\r"


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def starts_with(at: Text, prefix: cython.p_const_char) -> cython.bint:
    return strncmp(cython.cast(cython.p_const_char, at), prefix, strlen(prefix)) == 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def skip_sign(at: Text) -> Text:
    return at + 1 if at[0] in b"+-" else at


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def skip_blanks(at: Text) -> Text:
    while at[0] in b" \t":
        at += 1
    return at


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def skip_byte_order_marks(at: Text) -> Text:
    while at[0] == 0xEF and at[1] == 0xBB and at[2] == 0xBF:
        at += 3
    return at


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def next_line(at: Text) -> Text:
    while at[0] not in b"\n\r":
        at += 1
    return at + 2 if at[0] == ord("\r") and at[1] == ord("\n") else at + 1

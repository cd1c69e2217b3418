# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""The loop that prints numbers, byte for byte as C's `%.*g` does in the C locale."""

import cython
from cython.cimports.libc.math import isfinite, signbit
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.pylinear._loops.words import (
    EXACT_DIGITS,
    EXPONENT_BIAS,
    FRACTION_BITS,
    GREATEST_POWER,
    UNDECIDED,
    Wide,
    leading_zeros,
    round_off,
    times_power,
)

from pylinear._loops import powers

MAX_DIGITS = 17
LABEL_ROOM = 22  # a sign, 19 digits, a space and the line end
NUMBER_ROOM = 8  # besides the digits: a sign, a point, "e-308" and a space

MANTISSAS = cython.declare(cython.const[uint64_t][::1], powers.MANTISSAS)
EXPONENTS = cython.declare(cython.const[cython.int][::1], powers.EXPONENTS)
WHOLE_POWERS = cython.declare(uint64_t[20], [10**n for n in range(20)])
DIGIT_PAIRS = cython.declare(cython.uchar[200], list(b"%02d" * 100 % tuple(range(100))))


def print_rows(
    values: cython.const[cython.double][:, ::1],
    n_digits: cython.int,
    labels: cython.const[int64_t][::1],
    trailing_space: cython.bint,
    text: cython.uchar[::1],
):
    """Print a line per row, led by its label unless `labels` is empty; return the bytes used."""
    first: cython.p_uchar = cython.address(text[0])
    at: cython.p_uchar = first
    line: cython.p_uchar
    labelled: cython.bint = labels.shape[0] > 0
    i: cython.Py_ssize_t
    j: cython.Py_ssize_t
    with cython.nogil:
        for i in range(values.shape[0]):
            line = at
            if labelled:
                at = put(print_integer(at, labels[i]), ord(" "))
            for j in range(values.shape[1]):
                at = put(print_number(at, values[i, j], n_digits), ord(" "))
            if at > line and not trailing_space:
                at -= 1
            at = put(at, ord("\n"))
    return at - first


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def print_number(at: cython.p_uchar, value: cython.double, n_digits: cython.int) -> cython.p_uchar:
    exponent: cython.int = 0
    digits: int64_t = 0
    if value != 0:
        digits = round_to_digits(value, n_digits, cython.address(exponent))
        if digits == UNDECIDED:
            return python_print(at, value, n_digits)
    if signbit(value):
        at = put(at, ord("-"))
    if digits == 0:
        return put(at, ord("0"))
    if exponent < -4 or exponent >= n_digits:
        return print_exponent(print_with_point(at, digits, n_digits, 1), exponent)
    if exponent >= 0:
        return print_with_point(at, digits, n_digits, exponent + 1)
    at = put(put(at, ord("0")), ord("."))
    return trim_fraction(print_digits(at, digits, n_digits - exponent - 1))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def round_to_digits(value: cython.double, n_digits: cython.int, exponent: cython.p_int) -> int64_t:
    """The leading digits of a value other than 0, and the power of ten of the first of them."""
    if not isfinite(value):
        return UNDECIDED
    bits: uint64_t = 0
    memcpy(cython.address(bits), cython.address(value), cython.sizeof(bits))
    stored_exponent: cython.int = bits << 1 >> (FRACTION_BITS + 1)
    mantissa: uint64_t = bits << (64 - FRACTION_BITS) >> 1
    mantissa |= cython.cast(uint64_t, stored_exponent > 0) << 63
    shift: cython.int = leading_zeros(mantissa)
    binary_exponent: cython.int = max(stored_exponent, 1) - EXPONENT_BIAS - shift

    # 78913 / 2¹⁸ is log₁₀2. The estimate may be one short, and rounding may add a digit too.
    exponent[0] = binary_exponent * 78913 >> 18
    while True:
        entry: cython.Py_ssize_t = n_digits - 1 - exponent[0] + GREATEST_POWER
        product: Wide = times_power(mantissa << shift, cython.address(MANTISSAS[2 * entry]))
        surplus: cython.int = -65 - binary_exponent - EXPONENTS[entry]
        digits: int64_t = round_off(product, surplus) if surplus < 64 else UNDECIDED
        if digits < cython.cast(int64_t, WHOLE_POWERS[n_digits]):
            return digits
        exponent[0] += 1


@cython.cfunc
@cython.with_gil
@cython.exceptval(check=False)
def python_print(at: cython.p_uchar, value: cython.double, n_digits: cython.int) -> cython.p_uchar:
    """Always right and, unlike sprintf, blind to the locale."""
    text: bytes = b"%.*g" % (n_digits, value)
    memcpy(at, cython.cast(cython.p_char, text), len(text))
    return at + len(text)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def print_with_point(
    at: cython.p_uchar, digits: uint64_t, n_digits: cython.int, n_whole: cython.int
) -> cython.p_uchar:
    end: cython.p_uchar = print_digits(at + 1, digits, n_digits)
    i: cython.int
    for i in range(n_whole):
        at[i] = at[i + 1]
    at[n_whole] = ord(".")
    return trim_fraction(end)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def trim_fraction(end: cython.p_uchar) -> cython.p_uchar:
    last: cython.p_uchar = end - 1
    while last[0] == ord("0"):
        last -= 1
    return last if last[0] == ord(".") else last + 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def print_exponent(at: cython.p_uchar, exponent: cython.int) -> cython.p_uchar:
    at = put(put(at, ord("e")), ord("-") if exponent < 0 else ord("+"))
    size: cython.int = max(exponent, -exponent)
    return print_digits(at, size, 2 if size < 100 else 3)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def print_integer(at: cython.p_uchar, number: int64_t) -> cython.p_uchar:
    size: uint64_t = number
    if number < 0:
        at = put(at, ord("-"))
        size = 0 - size
    width: cython.int = 1
    while width < EXACT_DIGITS and size >= WHOLE_POWERS[width]:
        width += 1
    return print_digits(at, size, width)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def print_digits(at: cython.p_uchar, number: uint64_t, width: cython.int) -> cython.p_uchar:
    """Print exactly `width` digits, with leading zeros."""
    left: cython.int = width
    while left >= 2:
        left -= 2
        memcpy(at + left, cython.address(DIGIT_PAIRS[2 * (number % 100)]), 2)
        number //= 100
    if left:
        at[0] = ord("0") + number
    return at + width


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def put(at: cython.p_uchar, byte: cython.uchar) -> cython.p_uchar:
    at[0] = byte
    return at + 1

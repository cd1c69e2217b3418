# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""The double nearest to any decimal number, however many its digits or large its power."""

import cython
from cython.cimports.libc.math import NAN, isnan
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

Text = cython.typedef(cython.pointer[cython.const[cython.uchar]])

MANTISSAS = cython.declare(cython.const[uint64_t][::1], powers.MANTISSAS)
EXPONENTS = cython.declare(cython.const[cython.int][::1], powers.EXPONENTS)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def convert_long_number(
    mantissa: uint64_t, power: int64_t, n_digits: int64_t, first: Text, after: Text
) -> cython.double:
    """The text runs from `first` to `after`; `mantissa` holds its `n_digits` modulo 2⁶⁴."""
    at: Text = first
    while n_digits > EXACT_DIGITS and (at[0] == ord("0") or at[0] == ord(".")):
        n_digits -= at[0] == ord("0")
        at += 1
    if n_digits <= EXACT_DIGITS:
        size: cython.double = nearest_double(mantissa, power)
    else:
        # The mantissa overflowed. Its leading digits and their successor enclose the number.
        mantissa = leading_digits(at)
        power += n_digits - EXACT_DIGITS
        size = nearest_double(mantissa, power)
        if size != nearest_double(mantissa + 1, power):
            size = NAN
    return python_float(first, after - first) if isnan(size) else size


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def leading_digits(at: Text) -> uint64_t:
    number: uint64_t = 0
    _: cython.int
    for _ in range(EXACT_DIGITS):
        at += at[0] == ord(".")
        number = 10 * number + (at[0] - ord("0"))
        at += 1
    return number


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def nearest_double(mantissa: uint64_t, power: int64_t) -> cython.double:
    """`mantissa`·10^`power` as in Lemire (2021); NaN near a tie and outside the normal range."""
    if mantissa == 0:
        return 0
    if not -GREATEST_POWER <= power <= GREATEST_POWER:
        return NAN
    entry: cython.Py_ssize_t = power + GREATEST_POWER
    shift: cython.int = leading_zeros(mantissa)
    product: Wide = times_power(mantissa << shift, cython.address(MANTISSAS[2 * entry]))
    surplus: cython.int = 63 - leading_zeros(product.high) - FRACTION_BITS
    rounded: int64_t = round_off(product, surplus)
    exponent: int64_t = EXPONENTS[entry] + 128 - shift + surplus + FRACTION_BITS
    if rounded == UNDECIDED or not -EXPONENT_BIAS < exponent < EXPONENT_BIAS:
        return NAN
    # The leading bit of `rounded` lands in the exponent's field, as does any carry.
    bits: int64_t = ((exponent + EXPONENT_BIAS - 1) << FRACTION_BITS) + rounded
    size: cython.double = 0
    memcpy(cython.address(size), cython.address(bits), cython.sizeof(size))
    return size


@cython.cfunc
@cython.with_gil
@cython.exceptval(check=False)
def python_float(first: Text, length: cython.Py_ssize_t) -> cython.double:
    """Always right and, unlike strtod, blind to the locale."""
    return float(cython.cast(object, first[:length]))

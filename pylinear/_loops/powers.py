"""Powers of ten to 128 bits, for the loops that read and print numbers. Not compiled."""

from array import array

GREATEST_POWER = 343  # covers 19 digits before the least double; words.pxd has the same figure


def _tabulate() -> tuple["array[int]", "array[int]"]:
    mantissas, exponents = array("Q"), array("i")
    scale = 1280  # bits, so that even the least power keeps 128 of them
    numerator, denominator = 1 << scale, 10**GREATEST_POWER
    for _ in range(2 * GREATEST_POWER + 1):
        power = numerator // denominator
        surplus = power.bit_length() - 128
        mantissas.extend(divmod(power >> surplus, 1 << 64))
        exponents.append(surplus - scale)
        if denominator > 1:
            denominator //= 10
        else:
            numerator *= 10
    return mantissas, exponents


# With i = q + GREATEST_POWER, 10^q is (MANTISSAS[2i]·2⁶⁴ + MANTISSAS[2i+1])·2^EXPONENTS[i], rounded
# down, and the top bit of MANTISSAS[2i] is set.
MANTISSAS, EXPONENTS = _tabulate()

# Arithmetic on 64-bit words, shared by the loops that read and print numbers.
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

cdef extern from "Python.h":
    const bint PY_LITTLE_ENDIAN

    # As a return type: void, and the function is not inlined, so it has the registers to itself.
    ctypedef void out_of_line "Py_NO_INLINE void"

cdef extern from *:
    """
    #if defined(__GNUC__)
    #define PYLINEAR_HAS_BIT_SCAN 1
    #define PYLINEAR_LEADING_ZEROS(word) __builtin_clzll(word)
    #define PYLINEAR_TRAILING_ZEROS(word) __builtin_ctzll(word)
    #else
    #define PYLINEAR_HAS_BIT_SCAN 0
    #define PYLINEAR_LEADING_ZEROS(word) 0
    #define PYLINEAR_TRAILING_ZEROS(word) 0
    #endif
    """
    const bint HAS_BIT_SCAN "PYLINEAR_HAS_BIT_SCAN"
    int builtin_leading_zeros "PYLINEAR_LEADING_ZEROS"(uint64_t word) noexcept nogil
    int builtin_trailing_zeros "PYLINEAR_TRAILING_ZEROS"(uint64_t word) noexcept nogil

cdef enum:
    EXACT_DIGITS = 19  # so many decimal digits always fit a word
    SHORT_DIGITS = 15  # and so many always fit a double
    GREATEST_POWER = 343  # the table in powers.py runs from minus this to this
    FRACTION_BITS = 52  # of a double
    EXPONENT_BIAS = 1023
    UNDECIDED = -1

cdef struct Wide:
    uint64_t high
    uint64_t low


cdef inline int leading_zeros(uint64_t word) noexcept nogil:
    """Of a word that is not 0."""
    if HAS_BIT_SCAN:
        return builtin_leading_zeros(word)
    cdef int count = 0
    while not word << count >> 63:
        count += 1
    return count


cdef inline unsigned int bytes_before_flag(uint64_t flags) noexcept nogil:
    """How many bytes lie below the lowest whose top bit is set; there must be one."""
    if HAS_BIT_SCAN:
        return <unsigned int>builtin_trailing_zeros(flags) >> 3
    return (((flags & (0 - flags)) >> 7) * 0x0001020304050607ULL) >> 56


cdef inline uint64_t load_word(const unsigned char *text) noexcept nogil:
    """Eight bytes, the first lowest, in any byte order."""
    cdef uint64_t word = 0
    cdef int i
    if PY_LITTLE_ENDIAN:
        memcpy(&word, text, 8)
    else:
        for i in range(8):
            word |= <uint64_t>text[i] << (8 * i)
    return word


cdef inline uint64_t digit_values(uint64_t word) noexcept nogil:
    """Turn the bytes '0' to '9' into 0 to 9, and any other into something larger."""
    return word ^ 0x3030303030303030ULL


cdef inline uint64_t flag_non_digits(uint64_t values) noexcept nogil:
    """Set the top bit of the lowest byte above 9, and of none below it."""
    return ((values + 0x7676767676767676ULL) | values) & 0x8080808080808080ULL


cdef inline uint64_t join_digits(uint64_t values) noexcept nogil:
    """The number that eight digits spell, the lowest byte first: by pairs, fours, then all."""
    values = (values * (10 << 8 | 1) >> 8) & 0x00FF00FF00FF00FFULL
    values = (values * (100 << 16 | 1) >> 16) & 0x0000FFFF0000FFFFULL
    return values * (10000ULL << 32 | 1) >> 32


cdef inline Wide multiply(uint64_t a, uint64_t b) noexcept nogil:
    cdef uint64_t half = 0xFFFFFFFFULL
    cdef uint64_t lower = (a >> 32) * (b & half) + ((a & half) * (b & half) >> 32)
    cdef uint64_t upper = (a & half) * (b >> 32) + (lower & half)
    return Wide((a >> 32) * (b >> 32) + (lower >> 32) + (upper >> 32), a * b)


cdef inline Wide times_power(uint64_t word, const uint64_t *power) noexcept nogil:
    """The top 128 bits of a word times an entry of the table: less than 2 short of the truth."""
    cdef Wide product = multiply(word, power[0])
    cdef uint64_t low = product.low + multiply(word, power[1]).high
    return Wide(product.high + (low < product.low), low)


cdef inline int64_t round_off(Wide product, int n_bits) noexcept nogil:
    """Drop the low word and `n_bits` more, to the nearest; UNDECIDED if too close to a tie."""
    cdef uint64_t half = 1ULL << (n_bits - 1)
    cdef uint64_t rest = product.high & (2 * half - 1)
    if (rest == half and product.low == 0) or (rest == half - 1 and ~product.low < 2):
        return UNDECIDED
    return <int64_t>(product.high >> n_bits) + (rest >= half)

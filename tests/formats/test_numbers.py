"""Reading against Python's `float`, and printing against its `%`."""

import math
import random
from decimal import Decimal, localcontext

import numpy as np
import pytest

from pylinear.formats.libsvm import Labels, read_table
from pylinear.formats.numbers import format_rows


@pytest.fixture(scope="module")
def doubles():
    rng = np.random.default_rng(0)
    anything = rng.integers(0, 2**64, 3000, np.uint64).view(np.float64)
    landmarks = np.array(
        [float(f"1e{n}") for n in range(-323, 309)] + [2.0**n for n in range(-1074, 1024)]
    )
    return np.concatenate(
        [
            anything[np.isfinite(anything)],
            rng.normal(size=2000),
            rng.integers(-(10**7), 10**7, 2000) / 2.0 ** rng.integers(0, 12, 2000),  # exact ties
            *(np.nextafter(landmarks, toward) for toward in (0, landmarks, math.inf)),
            [0.0, -0.0, 9.5, 9.6, 999999.5, 0.000099999996, 1.7976931348623157e308],
        ]
    ).tolist()


def assert_read_exactly(words, tmp_path):
    words = [word for word in words if math.isfinite(float(word))]
    (tmp_path / "a").write_text("\n".join(words))
    read = read_table(str(tmp_path / "a"), Labels.REAL).y.tolist()
    assert [w for w, value in zip(words, read, strict=True) if value.hex() != float(w).hex()] == []


@pytest.mark.parametrize("form", ["", "g", ".15g", ".16g", ".17g", ".18e", ".19e", ".30E", ".24f"])
def test_printed_doubles_are_read_exactly(doubles, form, tmp_path):
    assert_read_exactly([format(value, form) for value in doubles], tmp_path)


def test_numbers_at_and_near_a_tie_are_read_exactly(doubles, tmp_path):
    with localcontext(prec=800):
        ties = [Decimal(value) + Decimal(math.ulp(value)) / 2 for value in doubles[::3]]
    forms = ["e", ".17e", ".18e", ".19e", ".40e"]
    assert_read_exactly([format(tie, form) for tie in ties for form in forms], tmp_path)


def test_any_run_of_digits_is_read_exactly(tmp_path):
    rng = random.Random(0)

    def digits():
        return "".join(rng.choices(rng.choice(["0123456789", "0001", "9"]), k=rng.randrange(24)))

    words = [f"{digits()}.{digits()}e{rng.randint(-360, 310)}" for _ in range(5000)]
    words += [f"{digits()}.{digits()}" for _ in range(5000)]
    words += [
        "0e" + "9" * 30,
        "1e-" + "9" * 30,
        "0." + "0" * 500 + "1e500",
        str(2**64),
        str(2**53 + 1),
    ]
    assert_read_exactly([word for word in words if word.partition("e")[0] != "."], tmp_path)


@pytest.mark.parametrize("digits", [1, 2, 6, 15, 16, 17])
def test_printing_matches_percent_g(doubles, digits):
    values = [*doubles, math.inf, -math.inf, math.nan]
    printed = format_rows(np.array(values)[:, np.newaxis], digits).splitlines()
    assert [
        v for v, text in zip(values, printed, strict=True) if text != b"%.*g" % (digits, v)
    ] == []


def test_layout():
    values, labels = np.array([[0.5, -2], [1e6, 0]]), np.array([1234567, -(2**63)])
    assert format_rows(values.T, 6) == b"0.5 1e+06\n-2 0\n"
    assert format_rows(values, 6, trailing_space=True) == b"0.5 -2 \n1e+06 0 \n"
    assert (
        format_rows(values, 6, labels=labels) == b"1234567 0.5 -2\n-9223372036854775808 1e+06 0\n"
    )
    assert format_rows(np.empty((3, 0)), 6, labels=np.array([0, 10, -9])) == b"0\n10\n-9\n"
    assert format_rows(np.empty((0, 3)), 6) == b""

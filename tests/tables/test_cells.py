"""Cells against Python's own reading of numbers and dates."""

from datetime import UTC, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pylinear.tables.cells import Form, Strings, key_of
from pylinear.tables.census import Sketch

FLOATS = st.floats(allow_nan=False, allow_infinity=False)


def read(cell):
    (value,), (form,) = Strings.of([cell]).numbers()
    return value, form


@given(FLOATS, st.sampled_from(["{!r}", "{:.4f}", "{:.25e}", " {:+.2E} ", "{:.0f}"]))
def test_a_number_is_the_nearest_double_with_either_mark(number, pattern):
    text = pattern.format(number)
    if np.isfinite(float(text)):
        assert read(text)[0] == read(text.replace(".", ","))[0] == float(text)


@given(st.integers(-(10**14), 10**14), st.sampled_from([",.", ".,", " ,", "\u202f,", "'."]))
def test_thousands_may_be_grouped(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert read(text) == (cents / 100, Form.POINT if marks[1] == "." else Form.COMMA)


@given(st.text("0123456789.,+-eE _x", max_size=8))
def test_nothing_is_a_plain_number_that_python_refuses(text):
    value, form = read(text)
    if form in (Form.PLAIN, Form.PADDED) and " " not in text.strip():
        assert "_" not in text
        assert value == float(text)
    assert np.isnan(value) == (not Form.PLAIN <= form <= Form.COMMA_OR_THOUSANDS)


@pytest.mark.parametrize(
    ("form", "cells"),
    [
        (Form.EMPTY, ["", "  ", "\t"]),
        (Form.PLAIN, ["0", "-12", "1e5", "−3", "１２"]),
        (Form.PADDED, ["007", "00"]),
        (Form.POINT, ["0.123", "1234.567", ".5", "1,234,567", "1,00,000"]),
        (Form.COMMA, ["1,5", "1.234.567", "0,123"]),
        (Form.POINT_OR_THOUSANDS, ["1.234", "-999.000"]),
        (Form.COMMA_OR_THOUSANDS, ["1,234"]),
        (Form.GAP, ["NA", "n/a", "#N/A", "nan", "NULL", "?"]),
        (
            Form.TEXT,
            ["12oo", "1_000", "inf", "1e999", "0x1F", "3+", "-", "1-5", "12:3", "1,2,3", "#DIV/0!"],
        ),
        (Form.OTHER_DATE, ["01/03/24", "1.3.2024", "2024/01/31 10:00", "3 Jan 2024", "2024-13-45"]),
        (Form.DATE, ["2024-02-29", "2024-01-31T10:00Z", "2024-01-31 10:00:00 -0330", "09:30"]),
        (Form.OTHER_DATE, ["2023-02-29", "2024-04-31", "2024-01-31 9:00 PM"]),
        (Form.AMOUNT, ["$1,200", "12%", "3,5 kg", "EUR 5"]),
    ],
)
def test_forms(form, cells):
    assert Strings.of(cells).numbers().forms.tolist() == [form] * len(cells)


@given(st.datetimes(), st.sampled_from([None, UTC, timezone(timedelta(hours=5.5))]))
def test_a_date_counts_days_in_utc(moment, zone):
    days = moment.replace(tzinfo=zone or UTC).timestamp() / 86400
    assert read(moment.replace(tzinfo=zone).isoformat(" ")) == (
        pytest.approx(days, abs=1e-9),
        Form.DATE,
    )


@given(st.lists(st.text("ab é", max_size=3)))
def test_distinct_cells_are_numbered_as_they_first_appear(cells):
    distinct, codes = Strings.of(cells).texts()
    assert distinct == list(dict.fromkeys(cells))
    assert [distinct[code] for code in codes] == cells


def test_spellings_of_one_value_share_a_key():
    for first, *others in (
        ["true", " TRUE"],
        ["1", "1.0", "1,0"],
        ["é", "e\u0301"],
        ["l'a", "l’a"],
    ):
        assert {key_of(other) for other in others} == {first}
    assert len({*map(key_of, ["", "NA", "None", "na", "01", "1", "1,000"])}) == 7


@pytest.mark.parametrize("count", [0, 500, 200_000])
def test_a_sketch_counts_distinct_cells(count):
    sketch, cells = Sketch(), Strings.of(["", *(f"L{n:06}" for n in range(count))])
    for _ in range(2):
        sketch.add(cells.hashes())
    assert sketch.n_cells == 2 * count
    assert sketch.n_distinct == pytest.approx(count, rel=0.03 * (count > 500))

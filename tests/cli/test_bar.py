import sys

import pytest

from pylinear import progress
from pylinear.cli import common
from pylinear.cli.bar import bar


@pytest.mark.parametrize(
    ("done", "seconds", "ending"),
    [
        (0.25, 10, " 25%, about 30 s left"),
        (0.1, 60, " 10%, about 9 min left"),
        (0.04, 300, "  4%, about 2.0 h left"),
        (0.999, 5, " 99%, about 1 s left"),
        (0.5, 0.3, " 50%"),
        (0.001, 20, "  0%"),
        (1, 20, "100%"),
        (0, 20, "reading, 20 s so far"),
    ],
)
def test_the_time_left_assumes_an_even_pace(done, seconds, ending):
    assert bar("reading", done, seconds).endswith(ending)


def test_a_terminal_shows_each_stage_and_is_left_blank(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(common, "REDRAW_SECONDS", 0)
    with common.stage("training", quiet=False), progress.part(0.8, "calibrating"):
        progress.each(progress.reach, [0.5])
    screen, shown = "", []
    for text in capsys.readouterr().err.split("\r"):
        screen = text + screen[len(text) :]
        shown.append(screen.rstrip())
    assert f"calibrating [{'#' * 12}{'-' * 18}]  40%" in shown
    assert f"training [{'#' * 30}] 100%" in shown
    assert not shown[-1]

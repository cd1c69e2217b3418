"""The text of the progress bar."""

WIDTH = 30
# An estimate from less than this would mostly extrapolate a stage's start-up.
MIN_SECONDS, MIN_FRACTION = 1.0, 0.02


def bar(stage: str, done: float, seconds: float) -> str:
    """One line for a stage that has taken `seconds` to do this fraction of its work."""
    if not done:  # as for all of a pipe, whose length is unknown
        return f"{stage}, {_duration(seconds)} so far" if seconds >= MIN_SECONDS else stage
    line = f"{stage} [{'#' * int(done * WIDTH):-<{WIDTH}}] {int(100 * done):3}%"
    if seconds < MIN_SECONDS or not MIN_FRACTION <= done < 1:
        return line
    return f"{line}, about {_duration(seconds * (1 - done) / done)} left"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"

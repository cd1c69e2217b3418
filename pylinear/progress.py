"""How far a job has come, for whoever is listening.

Work reports a fraction of its own share, and need not know what it is a part of.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

from pylinear import parallel

Listener = Callable[[float], None]  # of the fraction of the whole that was just completed


class _Meter:
    def __init__(self, listener: Listener, share: float, stage: str = "") -> None:
        self.listener, self.share, self.stage = listener, share, stage
        self.done = 0.0


_meter: ContextVar[_Meter | None] = ContextVar("meter", default=None)


@contextmanager
def _using(meter: _Meter | None) -> Iterator[None]:
    token = _meter.set(meter)
    try:
        yield
        reach(1)
    finally:
        _meter.reset(token)


@contextmanager
def reported_to(listener: Listener | None) -> Iterator[None]:
    with _using(_Meter(listener, 1) if listener else None):
        reach(0)
        yield


@contextmanager
def part(fraction: float, stage: str = "") -> Iterator[None]:
    """The enclosed work is this fraction of the current share, and may be a stage with a name."""
    if meter := _meter.get():
        fraction = min(fraction, 1 - meter.done)
        meter.done += fraction
    with _using(meter and _Meter(meter.listener, meter.share * fraction, stage or meter.stage)):
        yield


def stage() -> str:
    """For a listener: the name of the innermost part that has one."""
    return meter.stage if (meter := _meter.get()) else ""


def is_reported() -> bool:
    return _meter.get() is not None


def reach(fraction: float) -> None:
    if (meter := _meter.get()) and fraction >= meter.done:
        meter.listener((fraction - meter.done) * meter.share)
        meter.done = fraction


def each[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """As `parallel.each`, with an equal part of the current share for every item."""
    return parallel.each(partial(_tracked, function, 1 / len(items)), items)


def in_turn[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """As `each`, but one item after another."""
    return [_tracked(function, 1 / len(items), item) for item in items]


def _tracked[Item, Result](
    function: Callable[[Item], Result], fraction: float, item: Item
) -> Result:
    with part(fraction):
        return function(item)

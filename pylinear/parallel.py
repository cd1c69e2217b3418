"""The only owner of threads.

BLAS is held to one thread and the work is split here instead, so that pools never compete and a
result depends on the thread count alone. Calls nest: a caller works through its own tasks, and
idle threads help whoever has some waiting.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from queue import SimpleQueue
from threading import Event, Lock, Thread
from typing import Any, NamedTuple

from pylinear import blas, cgroups

# Waking a thread takes about 50 µs, so a task should hold a few times that: this many entries.
MIN_TASK_WORK = 200_000


class _Team(NamedTuple):
    size: int
    abandoned: Event


class _Abandoned(BaseException):
    """Unwinds a helper thread whose caller has failed or been interrupted."""


_team: ContextVar[_Team | None] = ContextVar("team", default=None)
_n_peers: ContextVar[int] = ContextVar("n_peers", default=1)  # tasks that share the team
_inherited_limit: str | None = None  # OMP_NUM_THREADS, if this process has overwritten it


def load_blas_serially() -> None:
    """For a process of pylinear's own, before it imports NumPy."""
    global _inherited_limit
    _inherited_limit = os.environ.get("OMP_NUM_THREADS", "")
    blas.load_serially()


def usable_cores() -> int:
    """The default thread count: what the system grants, or OMP_NUM_THREADS if that is less.

    joblib sets that variable in its workers, so that together they use each core once.
    """
    limit = os.environ.get("OMP_NUM_THREADS", "") if _inherited_limit is None else _inherited_limit
    outermost = limit.partition(",")[0].strip()  # OpenMP takes a count for each level of nesting
    cores = _granted_cores()
    return min(int(outermost) or cores, cores) if outermost.isdecimal() else cores


def _granted_cores() -> int:
    return math.ceil(min(os.process_cpu_count() or 1, cgroups.cpu_quota()))


@contextmanager
def threads(count: int | None = None) -> Iterator[None]:
    """Let the enclosed work use `count` threads, by default one per usable core."""
    team = _Team(min(count, _granted_cores()) if count else usable_cores(), Event())
    with blas.serial(), _team.set(team):
        try:
            yield
        finally:
            team.abandoned.set()


def thread_count() -> int:
    team = _team.get()
    return team.size if team else 1


def own_thread_count() -> int:
    """The threads that this task can count on, if those of the enclosing `each` get as many."""
    return max(thread_count() // _n_peers.get(), 1)


def checkpoint() -> None:
    """Stop here if the job has ended; a long task calls this between its steps."""
    team = _team.get()
    if team and team.abandoned.is_set():
        raise _Abandoned


def stream[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 2
) -> Iterator[Result]:
    """Yield `function(item)` in order, with at most `ahead` items per thread drawn in advance."""
    count = thread_count()
    if count == 1:
        yield from map(function, items)
        return
    tasks: deque[_Task[Result]] = deque()
    try:
        for item in items:
            tasks.append(_Task(function, item))
            _helpers(count - 1, os.getpid()).put(tasks[-1])
            if len(tasks) >= ahead * count:
                yield _finish_first(tasks)
        while tasks:
            yield _finish_first(tasks)
    finally:
        for task in tasks:
            task.claim()


def each[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `function(item)` for every item, in order."""
    checkpoint()
    items = list(items)
    if len(items) == 1:
        return [function(items[0])]
    # The last few tasks, too few to occupy every thread, can each count on several.
    n_last = len(items) % thread_count()

    def call(number: int) -> Result:
        n_peers = n_last if number >= len(items) - n_last else len(items)
        with _n_peers.set(_n_peers.get() * n_peers):
            return function(items[number])

    return list(stream(call, range(len(items)), ahead=len(items)))


def n_parts(length: int, work: float) -> int:
    """How many threads so much work on so many items repays."""
    return int(max(1, min(thread_count(), length, work // MIN_TASK_WORK)))


def over_ranges[Result](
    function: Callable[[int, int], Result], length: int, work: float
) -> list[Result]:
    """Call `function(start, stop)` on equal parts of `range(length)`, as many as `work` repays."""
    parts = n_parts(length, work)
    bounds = [length * part // parts for part in range(parts + 1)]
    return each(lambda span: function(*span), pairwise(bounds))


def interruptible[Result](function: Callable[[], Result]) -> Result:
    """Run `function` on another thread, so that Ctrl-C need not wait for a long library call."""
    task = _Task(lambda _: function(), None)
    Thread(target=task.try_to_run, args=(BaseException,), daemon=True).start()
    return task.result()


class _Task[Result]:
    """One call, run by whichever thread claims it first."""

    def __init__(self, function: Callable[[Any], Result], item: object) -> None:
        self._call: list[Any] = [copy_context(), function, item]
        self._claimed = Lock()
        self._outcome: list[Result] = []
        self.error: BaseException | None = None
        self.running = Lock()
        self.running.acquire()

    def claim(self) -> list[Any]:
        """Take the call out of the task, so that a queued task keeps no arrays alive."""
        if not self._claimed.acquire(blocking=False):
            return []
        call, self._call = self._call, []
        return call

    def try_to_run(self, catching: type[BaseException]) -> None:
        if call := self.claim():
            context, function, item = call
            try:
                with blas.serial():
                    self._outcome.append(context.run(function, item))
            except catching as error:
                self.error = error
            self.running.release()

    def result(self) -> Result:
        # A signal may be delivered to another thread, and then does not end a wait.
        while not self.running.acquire(timeout=0.1):
            pass
        if self.error:
            raise self.error
        return self._outcome.pop()


def _finish_first[Result](tasks: deque[_Task[Result]]) -> Result:
    for task in tasks:
        if not tasks[0].running.locked():
            break
        task.try_to_run(catching=Exception)  # Ctrl-C is not an Exception, and passes at once
    return tasks.popleft().result()


@cache
def _helpers(count: int, _process: int) -> SimpleQueue[_Task[Any]]:
    """The queue that `count` threads serve; a forked process needs threads of its own."""
    queue: SimpleQueue[_Task[Any]] = SimpleQueue()

    def serve() -> None:
        while True:
            queue.get().try_to_run(catching=BaseException)

    for _ in range(count):
        Thread(target=serve, name="pylinear", daemon=True).start()
    return queue

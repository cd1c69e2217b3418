import threading

import pytest

from pylinear import parallel


def test_nested_work_keeps_its_order():
    rows = parallel.each(lambda i: parallel.each(lambda j: (i, j), range(20)), range(20))
    assert rows == [[(i, j) for j in range(20)] for i in range(20)]


def test_a_stream_draws_only_a_few_items_ahead():
    items = iter(range(1000))
    assert next(parallel.stream(abs, items, ahead=2)) == 0
    assert next(items) <= 4


def test_the_earliest_failure_wins():
    with pytest.raises(KeyError, match="3"):
        parallel.each({0: 0, 1: 1, 2: 2}.__getitem__, range(50))


@pytest.mark.skipif(parallel.usable_cores() < 2, reason="needs a helper thread")
def test_helpers_stop_when_the_job_is_interrupted():
    both_running, stopped, main = threading.Barrier(2), threading.Event(), threading.get_ident()

    def task(_):
        both_running.wait(30)
        if threading.get_ident() == main:
            raise KeyboardInterrupt
        try:
            while True:
                parallel.checkpoint()
        finally:
            stopped.set()

    with pytest.raises(KeyboardInterrupt), parallel.threads(2):
        parallel.each(task, range(2))
    assert stopped.wait(30)


@pytest.mark.parametrize(
    ("n_tasks", "each_gets"), [(1, [8]), (2, [4] * 2), (3, [2] * 3), (18, [1] * 16 + [4] * 2)]
)
def test_tasks_side_by_side_divide_the_threads(n_tasks, each_gets, monkeypatch):
    monkeypatch.setattr(parallel, "_granted_cores", lambda: 8)
    with parallel.threads(8):
        counts = parallel.each(lambda _: parallel.own_thread_count(), range(n_tasks))
        assert counts == each_gets and parallel.own_thread_count() == 8

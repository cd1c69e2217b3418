"""Sweeps over columns on several threads, after ProxCoCoA+ (Smith et al., 2015).

A sweep goes in rounds. Each thread moves weights of its own with a copy of the scores' changes, and
the copies are then added up in a fixed order. That is sound where columns are nearly uncorrelated
once they are centred. All columns share the mean, so each thread feels it as many times more
stiffly as there are threads. A round whose threads interfere too much is undone, and half of
the threads go on alone.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pylinear import parallel
from pylinear._loops.lasso import Sweeper
from pylinear._loops.merging import merge
from pylinear.arrays import Array

ROUNDS = 4  # at most, in a sweep
# A thread's part of a round has at least so many entries for each row, and so many in all.
ENTRIES_PER_ROW, LEAST_ENTRIES = 3, 100_000
MAX_INTERFERENCE = 0.9  # of the least that the threads gain, which adding their changes may lose
LENGTH_STEPS = (
    16  # in a doubling; columns are dealt out by such rounded lengths, which sort quickly
)

type Step = Callable[[Sweeper, Array], float]  # a method of a sweeper, on these columns


def n_parts(n_entries: int, n_rows: int) -> int:
    """How many parts of a sweep repay their merging."""
    return n_entries // max(ENTRIES_PER_ROW * n_rows, LEAST_ENTRIES)


def useful_count(n_parts: int) -> int:
    """Of threads. More than two must leave a sweep all its rounds, or it would gain far less."""
    return min(parallel.own_thread_count(), n_parts, max(n_parts // ROUNDS, 2))


class ThreadSweeper:
    def __init__(
        self,
        first: Sweeper,
        new_sweeper: Callable[[Array], Sweeper],
        features: Array,
        lengths: Array,
        n_parts: int,
        n_threads: int,
    ) -> None:
        """`first` adds up the threads' changes. All sweepers move the same `features`."""
        self.first, self.features = first, features
        self.copies = np.empty((n_threads, *first.samples.shape), np.float32)
        self._scales = first.samples[:, 0].repeat(2)  # the curvatures, for both fields of a sample
        self.sweepers = list(map(new_sweeper, self.copies))
        count = min(n_parts // n_threads, ROUNDS) * n_threads
        sizes = np.log2(lengths + 1, dtype=np.float32) * -LENGTH_STEPS
        longest_first = sizes.astype(np.int16).argsort(kind="stable").astype(np.int32)
        self.parts = [longest_first[part::count].copy() for part in range(count)]

    def sweep(self, step: Step) -> list[float] | None:
        """What `step` gave for each part; None if a round was undone, and the rest left out."""
        results, count = list[float](), len(self.sweepers)
        for start in range(0, len(self.parts), count):
            if (own := self._round(step, self.parts[start : start + count])) is None:
                return None
            results += own
        self.first.n_sweeps += 1
        return results

    def _round(self, step: Step, parts: Sequence[Array]) -> list[float] | None:
        first, weights = self.first, self.features["weight"]
        felt, stored = first.felt_mean, first.stored_mean

        def run(thread: int) -> tuple[float, float, tuple[Array, Array]]:
            sweeper, own = self.sweepers[thread], parts[thread].copy()
            sweeper.samples[...], sweeper.stored_mean = first.samples, stored
            sweeper.mean = sweeper.anchor = felt
            sweeper.stiffness, before = len(parts) * first.stiffness, weights[own]
            result = step(sweeper, parts[thread])
            return (
                result,
                self.features["variance"][own] @ (weights[own] - before) ** 2,
                (own, before),
            )

        results, gains, undoing = zip(*parallel.each(run, range(len(parts))), strict=True)
        shifts = np.array([sweeper.stored_mean - stored for sweeper in self.sweepers])
        samples, copies = first.samples.reshape(-1), self.copies.reshape(len(parts), -1)
        add = partial(merge, samples, copies, self._scales, copies[0])
        lost = first.unit * sum(parallel.over_ranges(add, len(samples), copies.size))
        lost -= first.total_curvature * (shifts.sum() ** 2 - shifts @ shifts) / 2
        if not lost <= MAX_INTERFERENCE * sum(gains) / 2:
            for own, before in undoing:
                weights[own] = before
            return None
        first.samples[...] = self.copies[0]
        first.stored_mean += shifts.sum()
        first.mean += sum(sweeper.mean - felt for sweeper in self.sweepers)
        return list(results)

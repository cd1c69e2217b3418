"""Sweeps over columns on several threads, after ProxCoCoA+ (Smith et al., 2015).

A sweep goes in rounds. Each thread moves weights of its own with a copy of the scores' changes, and
the copies are then added up in a fixed order. That is sound where columns are nearly uncorrelated
once they are centred. All columns share the mean, so each thread feels it as many times more
stiffly as there are threads. A round whose threads interfere too much is undone.
"""

from collections.abc import Callable, Sequence

import numpy as np

from pylinear import parallel
from pylinear._loops.lasso import Sweeper
from pylinear.arrays import Array

ROUNDS = 4  # at most, in a sweep
# A thread's part of a round has at least so many entries for each row, and so many in all.
ENTRIES_PER_ROW, LEAST_ENTRIES = 3, 100_000
MAX_INTERFERENCE = 0.9  # of the least that the threads gain, which adding their changes may lose
LEAST_CURVATURE = 1e-20  # in the sweepers' unit; a flatter row's changes count for nothing

type Step = Callable[[Sweeper, Array], float]  # a method of a sweeper, on these columns


def n_parts(n_entries: int, n_rows: int) -> int:
    """How many parts of a sweep repay their merging."""
    return n_entries // max(ENTRIES_PER_ROW * n_rows, LEAST_ENTRIES)


class ThreadSweeper:
    def __init__(
        self,
        first: Sweeper,
        sweepers: Sequence[Sweeper],
        features: Array,
        lengths: Array,
        n_parts: int,
    ) -> None:
        """`first` adds up the changes of the threads' `sweepers`. All move the same `features`."""
        self.first, self.sweepers, self.features = first, sweepers, features
        n_threads, curvature = len(sweepers), first.samples[:, 0]
        count = min(n_parts // n_threads, ROUNDS) * n_threads
        longest_first = np.argsort(-lengths, kind="stable").astype(np.int32)
        self.parts = [longest_first[part::count].copy() for part in range(count)]
        self._inverse = 1 / np.maximum(curvature, LEAST_CURVATURE)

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
        before, felt, stored = weights.copy(), first.felt_mean, first.stored_mean

        def run(thread: int) -> tuple[float, Array]:
            sweeper = self.sweepers[thread]
            sweeper.samples[...], sweeper.stored_mean = first.samples, stored
            sweeper.mean = sweeper.anchor = felt
            sweeper.stiffness = len(parts) * first.stiffness
            return step(sweeper, parts[thread]), sweeper.samples[:, 1] - first.samples[:, 1]

        results, changes = zip(*parallel.each(run, range(len(parts))), strict=True)
        shifts = np.array([sweeper.stored_mean - stored for sweeper in self.sweepers])
        lost = first.unit * self._add_up(changes)
        lost -= first.total_curvature * (shifts.sum() ** 2 - shifts @ shifts) / 2
        if not lost <= MAX_INTERFERENCE * (self.features["variance"] @ (weights - before) ** 2) / 2:
            weights[:] = before
            return None
        first.samples[:, 1] += changes[0]
        first.stored_mean += shifts.sum()
        first.mean += sum(sweeper.mean - felt for sweeper in self.sweepers)
        return list(results)

    def _add_up(self, changes: Sequence[Array]) -> float:
        """Into the first of these D·δ; returns Σ D·δ·δ′ over the rows and the pairs of threads."""

        def add(start: int, stop: int) -> float:
            total, *others = (change[start:stop] for change in changes)
            overlap = 0.0
            for change in others:
                overlap += float(np.dot(total * self._inverse[start:stop], change))
                total += change
            return overlap

        return sum(parallel.over_ranges(add, len(self._inverse), len(changes) * len(self._inverse)))

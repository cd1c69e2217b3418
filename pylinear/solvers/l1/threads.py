"""Sweeps over columns on several threads, after ProxCoCoA+ (Smith et al., 2015).

A sweep goes in rounds. Each thread moves weights of its own with a copy of the scores' changes, and
the copies are then added up in a fixed order. That is sound where columns are nearly uncorrelated
once they are centred. All columns share the mean, so each thread feels it as many times more
stiffly as there are threads. A round in which the threads' changes pile up is undone.
"""

from collections.abc import Callable, Sequence

import numpy as np

from pylinear import parallel
from pylinear._loops.lasso import Sweeper
from pylinear.arrays import Array

ROUNDS = 4  # at most, in a sweep
# A thread's part of a round has at least so many entries for each row, and so many in all.
ENTRIES_PER_ROW, LEAST_ENTRIES = 3, 100_000
MAX_PILE_UP = 1.5  # the square of the changes' sum, over the sum of their squares

type Step = Callable[[Sweeper, Array], float]  # a method of a sweeper, on these columns


def n_parts(n_entries: int, n_rows: int) -> int:
    """How many parts of a sweep repay their merging."""
    return n_entries // max(ENTRIES_PER_ROW * n_rows, LEAST_ENTRIES)


class ThreadSweeper:
    def __init__(
        self, sweepers: Sequence[Sweeper], weights: Array, lengths: Array, n_parts: int
    ) -> None:
        """All `sweepers` move the same `weights`. The first gets the sum of the others' changes."""
        (self.first, *self.sweepers), self.weights = sweepers, weights
        n_threads, curvature = len(self.sweepers), self.first.samples[:, 0]
        count = min(n_parts // n_threads, ROUNDS) * n_threads
        longest_first = np.argsort(-lengths, kind="stable").astype(np.int32)
        self.parts = [longest_first[part::count].copy() for part in range(count)]
        self._inverse_root = 1 / np.sqrt(np.where(curvature > 0, curvature, 1))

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
        first, before = self.first, self.weights.copy()
        weighted, felt, stored = first.samples[:, 1], first.felt_mean, first.stored_mean

        def run(thread: int) -> tuple[float, Array, float]:
            sweeper = self.sweepers[thread]
            sweeper.samples[...], sweeper.stored_mean = first.samples, stored
            sweeper.mean = sweeper.anchor = felt
            sweeper.stiffness = len(parts) * first.stiffness
            result = step(sweeper, parts[thread])
            change = sweeper.samples[:, 1] - weighted
            return result, change, self._square(change, sweeper.stored_mean - stored)

        results, changes, squares = zip(*parallel.each(run, range(len(parts))), strict=True)
        change = sum(changes[1:], changes[0])
        shift = sum(sweeper.stored_mean - stored for sweeper in self.sweepers)
        if not self._square(change, shift) <= MAX_PILE_UP * sum(squares):
            self.weights[:] = before
            return None
        weighted += change
        first.stored_mean += shift
        first.mean += sum(sweeper.mean - felt for sweeper in self.sweepers)
        return list(results)

    def _square(self, weighted: Array, mean: float) -> float:
        """Σ D·(change − mean)², from each row's D·change in the sweeper's unit."""
        scaled, first = weighted * self._inverse_root, self.first
        return max(first.unit * float(scaled @ scaled) - first.total_curvature * mean**2, 0)

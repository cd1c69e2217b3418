"""Targets that are solved together, and leave as each meets its goal."""

import numpy as np

from pylinear import parallel, progress
from pylinear.arrays import Array
from pylinear.objectives.objective import Point
from pylinear.solvers.stopping import Goal, Solution


class Batch:
    """Its arrays and `goal` have an entry for each target that is still being solved."""

    def __init__(self, start: Point, goal: Goal, max_iterations: int) -> None:
        self.solution = Solution.blank(*start.weights.shape)
        self.targets, self.goal = np.arange(len(start.value)), goal
        self.gain = np.full(len(self.targets), np.inf)  # what the last step promised
        self.distance = self.gain  # the gap, in allowed gaps
        self.iteration, self._max_iterations = -1, max_iterations

    def unfinished(self, point: Point, value: Array, gap: Array) -> Point | None:
        """Begin an iteration: record the targets that are done, and return the rest of `point`."""
        parallel.checkpoint()
        self.iteration += 1
        share = len(self.targets) / len(self.solution.value)
        progress.reach(1 - share * (1 - self.goal.fraction_reached(value, gap)))
        allowed = self.goal.allowed_gap(value)
        converged = gap <= allowed
        live = np.flatnonzero(~converged & (self.iteration < self._max_iterations))
        self.distance = (gap / np.maximum(allowed, 1e-300))[live]
        if len(live) == len(self.targets):
            return point
        counts = np.full(len(self.targets), self.iteration)
        self.solution.put(self.targets, Solution(point.weights, value, gap, counts, converged))
        self.targets, self.gain = self.targets[live], self.gain[live]
        self.goal = self.goal.take(live)
        return point.take(live) if len(live) else None

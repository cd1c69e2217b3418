"""Newton's method on the same targets at one C after another, as a search asks for.

Hessians and factors are kept from each solve for the next. At an optimum w, multiplying C by r
leaves the gradient (1 − r)·w, so the first step of the next solve needs no pass over the rows.
"""

import numpy as np

from pylinear.arrays import Array
from pylinear.objectives.objective import Objective
from pylinear.solvers import newton
from pylinear.solvers.preconditioner import Preconditioner
from pylinear.solvers.stopping import Goal, Solution


class Path:
    """Targets may drop out of later solves, but none may join."""

    def __init__(self, objective: Objective) -> None:
        self.preconditioner = Preconditioner(objective)
        self.numbers = {name: number for number, name in enumerate(objective.losses.names)}
        self.units = np.zeros(len(objective.losses))  # at each one's last optimum

    def minimize(self, objective: Objective, goal: Goal, start: Array) -> Solution:
        """`start` is where the last solve ended, if there was one."""
        numbers = np.array([self.numbers[name] for name in objective.losses.names])
        if self.units[numbers].all() and not objective.losses.smoothed:
            start = start + self._first_step(objective, start, numbers)
        solution = newton.minimize(objective.at(start), goal, self.preconditioner, numbers)
        self.units[numbers] = objective.losses.units
        return solution

    def _first_step(self, objective: Objective, W: Array, numbers: Array) -> Array:
        units = objective.losses.units
        growth = units / self.units[numbers] - 1
        pull = objective.penalty.plus_hessian_dot(np.zeros(W.shape), growth * W)
        return self.preconditioner.steps_at(units, numbers, pull)

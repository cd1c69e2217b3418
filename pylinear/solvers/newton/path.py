"""Where Newton's method starts: on a sample of the rows, or along a path of C.

A search solves the same targets at one C after another, and Hessians and factors are kept from each
solve for the next. At an optimum w, multiplying C by r leaves the gradient (1 − r)·w, so the first
step of the next solve needs no pass over the rows.
"""

import numpy as np

from pylinear import progress
from pylinear.arrays import Array
from pylinear.objectives.objective import Objective
from pylinear.solvers.newton import steps
from pylinear.solvers.newton.preconditioner import Preconditioner, Preconditioning
from pylinear.solvers.newton.starts import at_mean_label
from pylinear.solvers.stopping import Incumbent, Run

THINNING = 8  # a sample has one row in so many
# The weights of a smaller sample overfit so much that they save no time.
SAMPLE_ROWS_PER_WEIGHT, MIN_SAMPLE_ROWS = 30, 4000
SAMPLE_STEPS, SAMPLE_TOLERANCE = 8, 0.01


class Path:
    """Targets may drop out of later solves, but none may join."""

    def __init__(self, objective: Objective, preconditioning: Preconditioning) -> None:
        self.preconditioner = Preconditioner(objective, preconditioning)
        self.numbers = {name: number for number, name in enumerate(objective.losses.names)}
        self.units = np.zeros(len(objective.losses))  # at each target's last optimum

    def minimize(
        self, objective: Objective, run: Run, start: Array | None, duals: Array | None = None
    ) -> None:
        """`start` is where the last solve ended, if any. `duals` become a hinge's multipliers."""
        losses = objective.losses
        numbers = np.array([self.numbers[name] for name in losses.names])
        if start is None:
            start = self._rough_weights(objective)
        elif self.units[numbers].all() and not losses.has_kinks:
            growth = losses.units / self.units[numbers] - 1
            downhill = objective.penalty.add_hessian_dot(np.zeros(start.shape), growth * start)
            start = start + self.preconditioner.steps_at(losses.units, numbers, downhill)
        multipliers = None
        if duals is not None and losses.has_kinks:
            multipliers = objective.shards.parted(duals)
        steps.minimize(objective.at(start, multipliers), run, self.preconditioner, numbers)
        self.units[numbers] = losses.units

    def _rough_weights(self, objective: Objective) -> Array:
        """The first steps from 0 only find roughly which rows matter, as a sample does too."""
        needed = max(SAMPLE_ROWS_PER_WEIGHT * objective.n_weights, MIN_SAMPLE_ROWS)
        if objective.shards.n_rows < THINNING * needed:
            weights = at_mean_label(objective)
            return objective.zeros() if weights is None else weights
        sample = objective._replace(shards=objective.shards.thinned(THINNING))
        best = Incumbent(sample.n_weights, sample.value_at_zero(), SAMPLE_TOLERANCE)
        run = Run(best, targets := np.arange(len(sample.losses)))
        run.max_steps = SAMPLE_STEPS
        with progress.part(1 / THINNING):
            Path(sample, self.preconditioner.kind).minimize(sample, run, None)
        return best.weights(targets)

"""‖w‖₁ plus a smooth loss: which model proximal Newton's method uses, and where it begins.

With a large C, the first steps from w = 0 give wide data far more weights than it keeps, and those
leave slowly. So the penalty starts stronger and falls in stages, each solved roughly from the last
(Friedman, Hastie and Tibshirani, 2010).
"""

import math
from functools import cached_property

import numpy as np

from pylinear import progress
from pylinear.arrays import Array
from pylinear.matrix.transpose import columns_of
from pylinear.objectives.objective import Objective
from pylinear.objectives.shards import Shards
from pylinear.solvers import choice, proximal_newton, starts
from pylinear.solvers.lasso_columns import ByColumns
from pylinear.solvers.lasso_hessian import ByHessian
from pylinear.solvers.stopping import Goal, Solution

# While C times an entry is below this, a feature has to occur in several rows to get a weight.
EASY_PULL = 0.3
STAGE_RATIO, STAGE_STEPS, STAGE_TOLERANCE = 4.0, 8, 0.03


class Lasso:
    """Solves L1 problems on some rows, and keeps their columns if it needs those."""

    def __init__(self, shards: Shards, free_bias: bool) -> None:
        X = shards.X.whole
        assert X is not None, "an L1 problem is refused unless its rows fit in memory"
        self.columns = None if choice.lasso_uses_hessian(shards) else columns_of(X)
        self.penalties = 1.0 * (np.arange(shards.n_columns) < shards.n_columns - free_bias)

    def minimize(self, objective: Objective, goal: Goal, start: Array | None) -> Solution:
        if start is None:
            start = self._rough_weights(objective, goal)
        return self._descend(objective, start, self.penalties, goal, proximal_newton.MAX_ITERATIONS)

    def _rough_weights(self, objective: Objective, goal: Goal) -> Array:
        weights, goal = starts.zeros(objective), goal._replace(tolerance=STAGE_TOLERANCE)
        excess = objective.losses.typical_cost * self._typical_entry / EASY_PULL
        for stage in range(int(math.log(np.clip(excess, 1, 1e30), STAGE_RATIO)), 0, -1):
            penalties = STAGE_RATIO**stage * self.penalties
            with progress.part(0):
                weights = self._descend(objective, weights, penalties, goal, STAGE_STEPS).weights
        return weights

    def _descend(
        self, objective: Objective, start: Array, penalties: Array, goal: Goal, max_steps: int
    ) -> Solution:
        columns = self.columns
        model = ByColumns(*columns, penalties) if columns else ByHessian(objective, penalties)
        return proximal_newton.minimize(objective.at(start), penalties, goal, model, max_steps)

    @cached_property
    def _typical_entry(self) -> float:
        """The root mean square; 0 for narrow data, which needs no stages."""
        values = self.columns[0].values if self.columns else np.zeros(0)
        return math.sqrt(values @ values / max(len(values), 1))

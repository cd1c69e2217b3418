"""Safe screening (El Ghaoui, Viallon and Rabbani, 2012): columns whose weights must be 0.

No dual of a logistic loss exceeds its row's cost. So if a column's entries, times those costs, sum
to no more than the L1 penalty, then no duals take its image past the penalty. Such a column can be
left out of the problem, and of its certificate too. Most words of a text collection are that rare.
"""

import numpy as np

from pylinear.arrays import Array
from pylinear.backends import Local
from pylinear.matrix.transpose import WithColumns
from pylinear.objectives.objective import Objective
from pylinear.solvers.l1 import proximal_newton
from pylinear.solvers.l1.by_columns import ByColumns
from pylinear.solvers.stopping import Incumbent, Run

MOST_KEPT = 0.5  # of the columns; if more must stay, a copy of them would not repay itself


def columns_that_matter(objective: Objective) -> Array | None:
    """None if there is no use in leaving out the others."""
    shards, losses, penalty = objective
    if losses.is_piecewise or not (in_memory := shards.in_memory()):
        return None
    X, examples = in_memory
    is_kept = X.column_sizes(examples.row_weights) * losses.greatest_cost > penalty.l1
    is_kept[-1] = True  # which may be a free intercept's
    return np.flatnonzero(is_kept) if is_kept.mean() <= MOST_KEPT else None


def minimize(
    objective: Objective, X: WithColumns, kept: Array, run: Run, start: Array | None
) -> None:
    """For one target, on the matrix X of the `kept` columns."""
    (shards, losses, penalty), best, target = objective, run.best, run.targets
    weights: Array = losses.width * kept[:, None] + np.arange(losses.width)
    shards = shards._replace(X=Local.of(X), n_columns=len(kept), n_entries=X.n_entries)
    screened = Objective(shards, losses, penalty._replace(n_columns=len(kept)))
    own = Incumbent(weights.size, best.value_at_zero[target], best.tolerance)
    own.bound, own.negligible = best.bound[target], best.negligible
    own_start = None if start is None else start[weights.ravel()]
    proximal_newton.minimize(
        screened, ByColumns(X), Run(own, np.arange(1), run.time_left), own_start
    )
    W = objective.zeros()
    W[weights.ravel()] = own.W
    best.iterations[target] += own.iterations
    run.conclude(W, own.value, own.bound.take)

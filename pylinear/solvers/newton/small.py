"""Newton's method for problems so small that the interpreter would take most of each step.

All steps run in one compiled call, with an exact Hessian, on the losses and factorisations that the
general method uses. The result is certified like any other; if it falls short, that method goes on.
"""

from functools import partial

import numpy as np

from pylinear._loops.small_newton import descend
from pylinear.arrays import Array
from pylinear.objectives.certificate import lower_bound_at
from pylinear.objectives.losses import Separable
from pylinear.objectives.objective import Objective
from pylinear.places import Local
from pylinear.solvers.stopping import Run

MAX_STEPS = 150  # several times what a hinge needs; beyond, the general method's safeguards pay
MARGIN = 0.1  # of the tolerance; steps are cheap, and a failed certificate is not


def minimize(objective: Objective, run: Run, start: Array | None) -> None:
    (shards, losses, penalty), best = objective, run.best
    in_memory = shards.in_memory()
    assert in_memory and isinstance(losses, Separable)
    W = np.array((objective.zeros() if start is None else start).T, order="C")
    table, multipliers = losses.table(), np.zeros((len(losses), shards.n_rows))
    terms = losses.terms(in_memory[1], multipliers.T if losses.has_kinks else None, table)
    n_penalised = penalty.n_columns - penalty.free_intercept
    state = W, table[:, -1], multipliers, losses.has_kinks, n_penalised
    goal = best.value_at_zero[run.targets], MARGIN * best.tolerance, min(MAX_STEPS, run.max_steps)
    best.iterations[run.targets] += descend(in_memory[0].rows, terms, *state, *goal)
    if np.isfinite(W).all():
        objective = objective._replace(losses=losses.with_al_penalty(table[:, -1]))
        point = objective.at(W.T, Local.of(multipliers.T) if losses.has_kinks else None)
        run.conclude(point.weights, point.value, partial(lower_bound_at, point))

"""Newton's method for problems so small that the interpreter would take most of each step.

All steps run in one compiled call, with an exact Hessian, on the losses, factors and L1 sweeps
of the general methods. The result is certified like any other; if it falls short, they go on.
"""

from functools import partial

import numpy as np

from pylinear._loops.losses import Terms
from pylinear._loops.small_newton import SmallNewton
from pylinear.arrays import Array
from pylinear.backends import Local
from pylinear.objectives.certificate import lower_bound_at
from pylinear.objectives.losses import Separable
from pylinear.objectives.objective import Objective, stacked, unstacked
from pylinear.solvers.stopping import Run
lazy from pylinear._loops.softmax import SoftmaxTerms
lazy from pylinear.objectives.multiclass import Softmax

MAX_STEPS = 150  # several times what a hinge needs; beyond, the general method's safeguards pay
MARGIN = 0.1  # of the tolerance; steps are cheap, and a failed certificate is not


def minimize(objective: Objective, run: Run, start: Array | None) -> None:
    (shards, losses, penalty), best = objective, run.best
    in_memory = shards.in_memory()
    assert in_memory
    (X, examples), al_penalty = in_memory, losses.al_penalty
    by_class = unstacked(objective.zeros() if start is None else start, losses.width).T.copy()
    W = by_class.reshape(len(losses), -1)
    multipliers = np.zeros((len(losses) * losses.width, shards.n_rows))
    terms: Terms | SoftmaxTerms
    if isinstance(losses, Separable):
        table = losses.table()
        terms = losses.terms(examples, multipliers.T if losses.has_kinks else None, table)
        al_penalty = table[:, -1]
    else:
        assert isinstance(losses, Softmax)
        terms = SoftmaxTerms(*losses.classes_and_costs(examples))
    newton = SmallNewton(X.rows, terms, penalty, W, losses.has_kinks, al_penalty, multipliers)
    goal = best.value_at_zero[run.targets], MARGIN * best.tolerance, min(MAX_STEPS, run.max_steps)
    best.iterations[run.targets] += newton.descend(*goal)
    if np.isfinite(W).all():
        objective = objective._replace(losses=losses.with_al_penalty(al_penalty))
        point = objective.at(
            stacked(by_class.T, losses.width), Local.of(multipliers.T) if losses.has_kinks else None
        )
        run.conclude(point.weights, point.value, partial(lower_bound_at, point))

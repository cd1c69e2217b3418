"""Makes the solver run the methods that a test names, in place of its own plan."""

from unittest.mock import patch

from pylinear.solvers import plan


def forced(*methods, time_allowed=float("inf")):
    """A context or a decorator. Each method but the last hands over after `time_allowed`."""
    stages = [
        *(plan.Stage(method, time_allowed) for method in methods[:-1]),
        plan.Stage(methods[-1]),
    ]
    return patch.object(plan, "choose", lambda objective, *_: plan.plan_of(objective, *stages))

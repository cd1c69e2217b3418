"""What each heuristic of the solvers earns: heuristics.py [NAME ...].

Each is switched off in turn, on the job where it matters most. One that saves under 15% must go.
"""

import sys
import time
from functools import cache
from unittest.mock import patch

import corpora
from harness import header, row

from pylinear import parallel
from pylinear.matrix import grams
from pylinear.objectives import shards
from pylinear.reductions import singletons
from pylinear.settings import Settings
from pylinear.solvers import one_class, plan
from pylinear.solvers.dual import ascent, momentum, threads
from pylinear.solvers.l1 import screening
from pylinear.solvers.l1 import threads as l1_threads
from pylinear.solvers.newton import hessians, path, preconditioner, steps
from pylinear.workflow.loading import load
from pylinear.workflow.search import search
from pylinear.workflow.space import Space
from pylinear.workflow.trainer import Trainer
from pylinear.workflow.validation import Validation

NEVER = 10**12
C_SEARCH = "-C"

# name: the job's data, -s and whether it searches; then what to set, and to which value
HEURISTICS = {
    "overshoot": (("fashion", 2), steps, "OVERSHOOT", 1),
    "shared first Hessian": (("fashion.t", 0), hessians.Hessians, "are_alike", lambda *_: False),
    "sampled Hessians": (("fashion", 0), hessians, "ROWS_PER_FEATURE", NEVER),
    "Hessian leeway": (("fashion.t", 0), hessians, "LEEWAY", 1.0),
    "shared Gram rows": (("fashion", 2), grams, "SHARING_TIME", NEVER),
    "start on a sample": (("readings", 0), path, "MIN_SAMPLE_ROWS", NEVER),
    "first step on a path": (
        ("letter", 0, C_SEARCH),
        preconditioner.Preconditioner,
        "steps_at",
        lambda self, units, targets, residuals: 0 * residuals,
    ),
    "active set": (("letter", 2, C_SEARCH), plan, "MOVING_ROW_PRODUCTS", 0),
    "copied folds": (("letter", 0, C_SEARCH), shards, "COPIED_BYTES", 0),
    "shrinking": (("glosses", 4), ascent, "SHRINKING_THRESHOLD", NEVER),
    "momentum": (("fashion.t", 4), momentum, "PATIENCE", NEVER),
    "proximal terms": (("clicks", 2), ascent, "PROXIMAL_PASSES", NEVER),
    "classes that share a step": (("glosses", 1), plan, "LANE_ROW_LENGTH", 0),
    "threaded sweeps": (("documents", 0), threads, "LEAST_ENTRIES", NEVER),
    "threaded L1 sweeps": (("documents", 5), l1_threads, "LEAST_ENTRIES", NEVER),
    "screening": (("glosses", 6), screening, "MOST_KEPT", 0),
    "L1 by products": (("ratings", 6), plan, "L1_CROWDED_ROWS", NEVER),
    "merged columns": (("glosses", 4), singletons, "LEAST_SAVING", NEVER),
    "whole diagonal": (("ratings", 11), preconditioner, "CROWDED_ROWS", NEVER),
    "adaptive inner solves": (("ratings", 11), steps, "CG_REDUCTIONS", (0.3, 0.3)),
    "Frank-Wolfe steps": (("documents", 21), one_class, "FRANK_WOLFE_STEPS", 0),
}


@cache
def loaded(name):
    return load(str(corpora.path(name)), Settings(solver=11))


def seconds(name, solver, searches=None):
    data, settings = loaded(name), Settings(solver=solver)
    start = time.perf_counter()
    if searches:
        search(data, settings, Validation(), Space({}, True))
    else:
        Trainer(data, settings).solve([settings])
    return time.perf_counter() - start


def main():
    header("Heuristic", "Job", "With", "Without")
    for name in sys.argv[1:] or HEURISTICS:
        job, *switch = HEURISTICS[name]
        before = seconds(*job)
        with patch.object(*switch):
            without = seconds(*job)
        usual = min(before, seconds(*job))
        options = " ".join(map(str, job[1:]))
        row(name, f"{job[0]} `-s {options}`", f"{usual:.2f} s", f"{without / usual:.2f}x")


if __name__ == "__main__":
    with parallel.threads():
        main()

"""pylinear's estimators against scikit-learn's, skglm and glum: `fit` alone, on arrays in memory.

pylinear runs at its defaults. A peer runs at its default tolerance, and then at tighter ones until
its objective is as good.
"""

import json
import math
import subprocess
import sys
import timeit
import warnings
from functools import cache, partial
from pathlib import Path

import corpora
from harness import WORK, header, row
from sklearn import datasets, linear_model, preprocessing, svm
from sklearn.exceptions import ConvergenceWarning

import pylinear

FIT = Path(__file__).with_name("logistic_fit.py")
TOLERANCES = (1e-4, 1e-5, 1e-6, 1e-7)
AS_GOOD = 1e-3  # how far a peer's objective may exceed pylinear's, relatively
PEERS_PYTHON = "python3.14"  # glum has no build for 3.15


@cache
def peers_python():
    if not (WORK / "peers").exists():
        subprocess.run([PEERS_PYTHON, "-m", "venv", WORK / "peers"], check=True)
        pip = [WORK / "peers/bin/pip", "install", "--quiet", "skglm==0.5", "glum==3.4.1"]
        subprocess.run(pip, check=True)
    return WORK / "peers/bin/python"


@cache
def fit(name, package, patience=0, **parameters):
    """Seconds and the objective, which is NaN if the fit was stopped; None if the fit failed."""
    corpora.arrays(name)
    python = peers_python() if package in ("skglm", "glum") else sys.executable
    command = [python, FIT, WORK / name, package, json.dumps(parameters), str(patience)]
    done = subprocess.run(command, stdout=subprocess.PIPE)
    if done.returncode > 0:
        return None
    return json.loads(done.stdout) if done.stdout else (patience, math.nan)


def race(name, peers, patience, **problem):
    """A peer is stopped after `patience` times pylinear's own time."""
    own_seconds, goal = fit(name, "pylinear", **problem)
    row(name, "pylinear", "default", f"{own_seconds:.1f} s", f"{goal:,.1f}", "")
    for package, parameters in peers:
        limit, peer = math.ceil(patience * own_seconds), parameters.get("solver", package)
        for tol in TOLERANCES:
            tightness = {"gradient_tol": tol} if package == "glum" else {"tol": tol}
            result = fit(name, package, limit, **problem, **parameters, **tightness)
            if not result or not result[1] > (1 + AS_GOOD) * goal:
                break
        if not result:
            row(name, peer, f"{tol:g}", "fails", "", "")
            continue
        seconds, objective = result
        over, value = ("over ", "") if math.isnan(objective) else ("", f"{objective:,.1f}")
        ratio = f"{over}{seconds / own_seconds:.1f}x"
        row(name, peer, f"{tol:g}", f"{over}{seconds:.1f} s", value, ratio)


def softmax():
    header("Data", "Solver", "`tol`", "Time", "Objective", "pylinear's speed-up")
    solvers = ("lbfgs", "newton-cg", "sag")
    peers = [("sklearn", {"solver": solver, "max_iter": 10_000}) for solver in solvers]
    race("fashion", peers, 3.2, alpha=1, l1_ratio=0)
    race("glosses", peers, 4, alpha=1, l1_ratio=0)


def elastic_net():
    header("Data", "Solver", "`tol`", "Time", "Objective", "pylinear's speed-up")
    peers = [("sklearn", {"solver": "saga"}), ("skglm", {}), ("glum", {})]
    race("documents", peers, 7, alpha=1, l1_ratio=0.5)


def small_fits():
    """The best of 50 fits on iris's 150 rows."""
    warnings.simplefilter("ignore", ConvergenceWarning)  # or printing them would be timed
    raw, y = datasets.load_iris(return_X_y=True)
    X = preprocessing.scale(raw)
    header("Estimator", "Rows", "scikit-learn", "pylinear", "Ratio")
    for kind, keywords, rows, *arrays in [
        (linear_model.LogisticRegression, {}, "raw", raw, y),
        (linear_model.LogisticRegression, {}, "standardised", X, y),
        (linear_model.LogisticRegression, {"l1_ratio": 1, "solver": "saga"}, "standardised", X, y),
        (svm.LinearSVC, {}, "raw", raw, y),
        (svm.LinearSVC, {}, "standardised", X, y),
        (svm.LinearSVC, {"loss": "hinge"}, "standardised", X, y),
        (svm.LinearSVC, {"penalty": "l1"}, "standardised", X, y),
        (svm.LinearSVR, {}, "standardised", X[:, :3], X[:, 3]),
    ]:
        theirs, ours = (
            1e3 * min(timeit.repeat(partial(own(**keywords).fit, *arrays), number=1, repeat=50))
            for own in (kind, getattr(pylinear, kind.__name__))
        )
        name = f"`{kind.__name__}({', '.join(f'{k}={v!r}' for k, v in keywords.items())})`"
        row(name, rows, f"{theirs:.1f} ms", f"{ours:.1f} ms", f"{ours / theirs:.1f}")


TABLES = {table.__name__: table for table in (softmax, elastic_net, small_fits)}

"""pylinear's estimators against scikit-learn's, skglm and glum: `fit` alone, on arrays in memory.

Each peer runs at its defaults. pylinear runs at the loosest tolerance that gives an objective as
good, or at its default if the peer is stopped.
"""

import json
import math
import subprocess
import sys
import timeit
from functools import cache, partial
from pathlib import Path

import corpora
from harness import WORK, header, row, run_tables
from sklearn import datasets, linear_model, preprocessing, svm

import pylinear

FIT = Path(__file__).with_name("logistic_fit.py")
TOLERANCES, DEFAULT_TOLERANCE = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6), 1e-4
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
    """Seconds and the objective, which is NaN if the fit was stopped."""
    corpora.arrays(name)
    python = peers_python() if package in ("skglm", "glum") else sys.executable
    command = [python, FIT, WORK / name, package, json.dumps(parameters), str(patience)]
    done = subprocess.run(command, stdout=subprocess.PIPE)
    if done.returncode > 0:
        sys.exit(f"{package} failed")
    return json.loads(done.stdout) if done.stdout else (patience, math.nan)


def race(name, peers, patience, **problem):
    """A peer is stopped after `patience` times pylinear's own time."""
    ours = partial(fit, name, "pylinear", **problem)
    limit = math.ceil(patience * ours(tol=DEFAULT_TOLERANCE)[0])
    for package, parameters in peers:
        seconds, goal = fit(name, package, limit, **problem, **parameters)
        tolerances = [DEFAULT_TOLERANCE] if math.isnan(goal) else TOLERANCES
        tol = next((t for t in tolerances if ours(tol=t)[1] <= goal), tolerances[-1])
        (own_seconds, objective), over = ours(tol=tol), "> " * math.isnan(goal)
        theirs = f"{over}{seconds:.1f} s", "" if over else f"{goal:.2f}"
        own = f"{tol:g}", f"{own_seconds:.1f} s", f"{objective:.2f}"
        peer = parameters.get("solver", package)
        row(name, peer, *theirs, *own, f"{over}{seconds / own_seconds:.1f}")


def softmax():
    header("Data", "Peer", "Time", "Objective", "pylinear's `tol`", "Time", "Objective", "Ratio")
    peers = [("sklearn", {"solver": solver}) for solver in ("lbfgs", "newton-cg", "sag")]
    race("fashion", peers, 4, alpha=1, l1_ratio=0)
    race("glosses", peers, 6, alpha=1, l1_ratio=0)


def elastic_net():
    header("Data", "Peer", "Time", "Objective", "pylinear's `tol`", "Time", "Objective", "Ratio")
    peers = [("sklearn", {"solver": "saga"}), ("skglm", {}), ("glum", {})]
    race("documents", peers, 10, alpha=1, l1_ratio=0.5)


def small():
    """The best of 50 fits on iris's 150 rows."""
    raw, y = datasets.load_iris(return_X_y=True)
    X = preprocessing.scale(raw)
    header("Estimator", "Rows", "scikit-learn", "pylinear", "Ratio")
    for kind, rows, *arrays in [
        (linear_model.LogisticRegression, "raw", raw, y),
        (linear_model.LogisticRegression, "standardised", X, y),
        (svm.LinearSVC, "standardised", X, y),
        (svm.LinearSVR, "standardised", X[:, :3], X[:, 3]),
    ]:
        theirs, ours = (
            1e3 * min(timeit.repeat(partial(own().fit, *arrays), number=1, repeat=50))
            for own in (kind, getattr(pylinear, kind.__name__))
        )
        row(
            f"`{kind.__name__}`", rows, f"{theirs:.1f} ms", f"{ours:.1f} ms", f"{ours / theirs:.1f}"
        )


TABLES = {"softmax": softmax, "elastic-net": elastic_net, "small-fits": small}

if __name__ == "__main__":
    run_tables(TABLES)

"""The chosen plan beside the others and LIBLINEAR, on random shapes: sweep.py [SEED ...].

Each time is that of solving rows that are in memory. A rival is stopped once it has clearly lost.
"""

import math
import multiprocessing
import sys
import time
import warnings
from unittest.mock import patch

import numpy as np
from harness import header, row
from liblinear import liblinearutil
from reference import objective
from scipy import sparse
from sklearn.preprocessing import normalize

import pylinear
from pylinear.solvers import plan
from pylinear.solvers.plan import Method, Stage

N_JOBS = 40
MAX_ENTRIES, MAX_WORK = 1e7, 4e7  # stored values, and those times the classes
RIVALS = (
    Method.NEWTON,
    Method.DUAL_ASCENT,
    Method.L1_BY_HESSIAN,
    Method.L1_BY_COLUMNS,
    Method.L1_BY_PRODUCTS,
)
PATIENCE = 60  # seconds, for the chosen plan


def dense(random, n_rows, n_columns, _):
    """Correlated columns with a falling spectrum, in rows of a length from 1 to 10."""
    X = random.standard_normal((n_rows, n_columns)) * np.arange(1, n_columns + 1) ** -0.5
    X += np.roll(X, 1, axis=1) + random.choice([0, 0.1])
    return X * random.choice([1, 10]) / np.linalg.norm(X[0])


def words(random, n_rows, n_columns, length):
    """Counts from a power law, in unit rows more often than not."""
    columns = (n_columns ** random.random(n_rows * length)).astype(int) - 1
    X = sparse.csr_matrix((np.ones(len(columns)), (np.arange(n_rows).repeat(length), columns)))
    return normalize(X) if random.random() < 0.7 else X


def fields(random, n_rows, n_columns, length):
    """One-hot fields, each with popular values."""
    sizes = np.geomspace(3, max(n_columns / 2, 3), min(length, 30)).astype(int)
    picks = (sizes * random.random((n_rows, len(sizes))) ** 2).astype(int) + sizes.cumsum() - sizes
    return sparse.csr_matrix(
        (np.ones(picks.size), picks.ravel(), len(sizes) * np.arange(n_rows + 1))
    )


def job(seed):
    random = np.random.default_rng([seed, 19])

    def between(low, high):
        return int(low * (high / low) ** random.random())

    kind, solver = (
        random.choice([dense, words, fields]),
        random.choice([0, 1, 2, 3, 4, 5, 6, 11, 13]),
    )
    n_classes = 1 if solver > 10 else random.choice([2, 2, 5, 30])
    n_columns = between(10, 3000) if kind is dense else between(500, 300_000)
    length = n_columns if kind is dense else between(5, 150)
    n_rows = int(
        min(between(10_000, 1_000_000), MAX_ENTRIES / length, MAX_WORK / length / n_classes)
    )
    X = kind(random, n_rows, n_columns, length)
    scores = X @ random.standard_normal((X.shape[1], n_classes))
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    scores += random.choice([0.1, 0.7]) * random.standard_normal(scores.shape)
    y = scores[:, 0] if solver > 10 else scores.argmax(axis=1).astype(float)
    name = f"{kind.__name__} {X.shape[0]:,} × {X.shape[1]:,}, {max(n_classes, 1)}"
    return name, X, y, int(solver), float(random.choice([0.03, 1, 1, 30]))


def ours(started, X, y, solver, C, method=None):
    """Seconds, the objective, and the methods that cover the problem, the chosen one first."""
    choose, methods = plan.choose, []

    def chooser(problem, *more):
        if method is None:
            chosen = choose(problem, *more)
            methods[:] = dict.fromkeys([chosen.stages[0].method, *sorted(plan.covering(problem))])
            return chosen
        return plan.plan_of(problem, Stage(method))

    pylinear.train(X[:50], y[:50], solver=solver)  # so that no import is timed
    with patch.object(plan, "choose", chooser):
        start = started()
        info = pylinear.train(X, y, solver=solver, C=C).info
    seconds = time.perf_counter() - start
    return seconds if info["converged"] else math.inf, info["objective"], methods


def liblinear(started, X, y, solver, C):
    problem = liblinearutil.problem(y, sparse.csr_matrix(X))
    start = started()
    model = liblinearutil.train(problem, f"-q -s {solver} -c {C}")
    seconds, labels = time.perf_counter() - start, [] if solver > 10 else model.get_labels()
    width = len(labels) if len(labels) > 2 or solver == 4 else 1
    W = np.ctypeslib.as_array(model.w, (X.shape[1], width))
    return seconds, objective(solver, X, y, labels, W, C=C)


def within(seconds, function, *arguments):
    """Its result in a process of its own, or None if its clock runs for longer than this."""
    near, far = multiprocessing.Pipe()

    def started():
        far.send("started")
        return time.perf_counter()

    child = multiprocessing.get_context("fork").Process(
        target=lambda: far.send(function(started, *arguments))
    )
    child.start()
    far.close()
    near.recv()
    result = near.recv() if near.poll(seconds) else None
    child.kill()
    return result


def plans(seeds=range(N_JOBS)):
    warnings.simplefilter("ignore")
    header("Seed", "Rows, classes", "Options", "Chosen", "Time", "Over the best", "LIBLINEAR")
    for seed in seeds:
        name, *problem = job(seed)
        seconds, value, methods = within(PATIENCE, ours, *problem) or (PATIENCE, math.nan, ["?"])
        times = {"": seconds}
        for method in set(methods[1:]) & set(RIVALS):
            times[f", {method}"] = (within(seconds, ours, *problem, method) or [math.inf])[0]
        best, limit = min(times, key=times.get), max(3 * seconds, 1)
        peer = f"over {limit / seconds:.0f}x"
        if result := within(limit, liblinear, *problem):
            peer = f"{result[0] / seconds:.1f}x, {result[1] / value - 1:+.1%}"
        options, lag = "`-s {} -c {:g}`".format(*problem[2:]), f"{seconds / times[best]:.1f}x{best}"
        row(seed, name, options, methods[0], f"{seconds:.2f} s", lag, peer)


if __name__ == "__main__":
    plans(map(int, sys.argv[1:] or range(N_JOBS)))

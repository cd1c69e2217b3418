"""pylinear beside LIBLINEAR and scikit-learn: race.py [train] [predict] [estimator] [limits].

`scaling` compares thread counts. The other tables are those of tabular.py, estimators.py and
sweep.py.
"""

import multiprocessing
import sys
import time
import warnings
from pathlib import Path

import corpora
import estimators
import numpy as np
from harness import (
    CORES,
    PATIENCE,
    PREDICT,
    TRAIN,
    WORK,
    debian,
    from_pypi,
    header,
    row,
    run_tables,
    timed,
)
from reference import objective, objective_of
from sklearn.svm import LinearSVC
from sweep import plans
from tabular import table_job, table_reading

import pylinear
from pylinear import parallel
from pylinear.features import fourier
from pylinear.formats.libsvm import Labels, read_table

PEER = [sys.executable, Path(__file__).with_name("peer.py")]
MODEL = WORK / "model"
TOO_SLOW = f"over {PATIENCE} s"
# Data, options, and whether the slow peers (Debian's build and scikit-learn) run too.
JOBS = [
    ("fashion", "-s 2", True),
    ("documents", "-s 1", True),
    ("glosses", "-s 1", True),
    ("readings", "-s 0", True),
    ("pendigits", "-s 3", True),
    ("fashion.t", "-s 0", False),
    ("fashion.t", "-s 3", False),
    ("fashion.t", "-s 13", False),
    ("documents", "-s 0", False),
    ("documents", "-s 5", False),
    ("glosses", "-s 4", False),
    ("clicks", "-s 0", False),
    ("clicks", "-s 2", False),
    ("ratings", "-s 11", False),
    ("documents", "-s 1 -v 5", False),
    ("letter", "-s 2 -C", False),
]


def saved_objective(name, options):
    if "-v" in options or "-C" in options:
        return ""
    return (
        f"{objective_of(pylinear.load(MODEL), int(options.split()[1]), *corpora.arrays(name)):,.0f}"
    )


def cell(*parts):
    return ", ".join(filter(None, parts))


def whole(run, value):
    return cell(f"{run.seconds:.2f} s", f"{run.megabytes:.0f} MB", value)


def is_stopped(run):
    return run.seconds >= PATIENCE


def fitted_objective(solver, X, y, classes, coefficients, intercepts=0.0):
    labels = classes[::-1] if len(classes) == 2 else classes
    return f"{objective(solver, X, y, labels, coefficients.T, intercepts):,.0f}"


def scikit_learn(name, options):
    saved = WORK / "sklearn.npz"
    saved.unlink(missing_ok=True)
    run = timed(
        "timeout", PATIENCE, *PEER, "sklearn", corpora.path(name), options, saved, check=False
    )
    if is_stopped(run):
        return TOO_SLOW
    with np.load(saved) as model:
        fitted = model["labels"], model["coefficients"]
    return whole(run, fitted_objective(int(options.split()[1]), *corpora.arrays(name), *fitted))


def train():
    debian_train = debian("/usr/bin/liblinear-train", "liblinear-tools")
    header(
        "Job", "pylinear", "LIBLINEAR 2.50", "multi-core", "Debian's", "scikit-learn", "Speed-up"
    )
    for name, options, with_all in JOBS:
        file, words = corpora.path(name), options.split()
        corpora.arrays(name)
        ours = timed(TRAIN, "-q", *words, file, *([] if "-C" in words else [MODEL]), runs=3)
        cells, times = [whole(ours, saved_objective(name, options))], []
        # The PyPI builds have no reader. Debian's checks its options after reading, so a bad one
        # times LIBLINEAR's reader alone.
        reading = timed(debian_train, "-e", "0", file, check=False).seconds
        for build, threads in (("official", ""), ("multicore", f" -m {CORES}")):
            folder = from_pypi(f"liblinear-{build}==2.50.0")
            run = timed(*PEER, "liblinear", name, options + threads, MODEL, PYTHONPATH=folder)
            times.append(reading + float(run.output.split()[-1]))
            cells.append(cell(f"{times[-1]:.2f} s", saved_objective(name, options)))
        if with_all:
            run = timed("timeout", PATIENCE, debian_train, "-q", *words, file, MODEL, check=False)
            times.append(run.seconds)
            cells.append(
                TOO_SLOW if is_stopped(run) else whole(run, saved_objective(name, options))
            )
            cells.append(scikit_learn(name, options))
        cells += [""] * (5 - len(cells))
        row(f"{name} `{options}`", *cells, f"{min(times) / ours.seconds:.1f}x")


def scaling():
    """The serial part follows from Amdahl's law after start-up, so it counts contention too."""
    start_up = timed(TRAIN, "-q", "-s", 2, corpora.path("pendigits"), MODEL, runs=5).seconds
    header("Job", "`-m 1`", f"`-m {CORES}`", "Speed-up", "Serial part", "8 cores, projected")
    for name, options, _ in JOBS:
        words = ["-q", *options.split(), corpora.path(name), *([] if "-C" in options else [MODEL])]
        # In turns, so that both counts meet the same changes in the machine's speed.
        pairs = [[timed(TRAIN, "-m", n, *words).seconds for n in (1, CORES)] for _ in range(5)]
        one, every = np.median(pairs, axis=0)
        if one >= 1:
            serial = (CORES * (every - start_up) / (one - start_up) - 1) / (CORES - 1)
            serial = min(max(serial, 0), 1)
            projected = one / (start_up + (one - start_up) * (serial + (1 - serial) / 8))
            times = f"{one:.2f} s", f"{every:.2f} s", f"{one / every:.2f}x"
            row(f"{name} `{options}`", *times, f"{serial:.0%}", f"{projected:.1f}x")


def predict():
    theirs = debian("/usr/bin/liblinear-predict", "liblinear-tools")
    header("Predict", "pylinear", "from the text model", "Debian's", "Speed-up")
    for name, options in (
        ("fashion", ""),
        ("glosses", ""),
        ("readings", "-b 1"),
        ("pendigits", ""),
    ):
        file, text, out = corpora.path(name), WORK / "text", WORK / "out"
        timed(TRAIN, "-s", 0 if options else 1, file, MODEL)
        pylinear.load(MODEL).save(text, "liblinear")
        commands = ((PREDICT, MODEL), (PREDICT, text), (theirs, text))
        runs = [timed(tool, *options.split(), file, model, out, runs=3) for tool, model in commands]
        cells = [whole(run, "") for run in runs]
        row(
            f"{name} {options and f'`{options}`'}",
            *cells,
            f"{runs[2].seconds / runs[0].seconds:.1f}x",
        )


def fit(kind, name):
    X, y = corpora.arrays(name)
    rows = X.toarray() if name.startswith("fashion") else X
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model = kind().fit(rows, y)
    seconds = time.perf_counter() - start
    return seconds, fitted_objective(1, X, y, model.classes_, model.coef_, model.intercept_)


def estimator():
    header("`LinearSVC().fit`", "pylinear", "scikit-learn", "Speed-up")
    for name in ("fashion", "fashion.t", "documents", "glosses"):
        corpora.arrays(name)
        ours, value = fit(pylinear.LinearSVC, name)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            try:  # the extra seconds are for making the rows dense
                theirs, their_value = pool.apply_async(fit, (LinearSVC, name)).get(PATIENCE + 2)
                cells = f"{theirs:.2f} s, {their_value}", f"{theirs / ours:.1f}x"
            except multiprocessing.TimeoutError:
                cells = TOO_SLOW, f"over {PATIENCE / ours:.0f}x"
        row(name, f"{ours:.2f} s, {value}", *cells)


def best_seconds(function):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def limits():
    """Each stage's rate beside the rate of the plainest operation that bounds it."""
    header("Stage", "Rate", "Bound", "Share")
    with parallel.threads():
        blocks, square = np.ones((CORES, 2**25)), np.ones((2048, 2048), np.float32)
        memory = blocks.nbytes / best_seconds(lambda: parallel.each(np.max, blocks)) / 1e9
        blas = best_seconds(lambda: parallel.each(square.dot, [square + 1] * CORES))
        bounds = {"GB/s": memory, "GFLOP/s": CORES * 2 * 2048**3 / blas / 1e9}

        def report(stage, amount, unit, function):
            rate = amount / best_seconds(function) / 1e9
            row(
                stage,
                f"{rate:.1f} {unit}",
                f"{bounds[unit]:.0f} {unit}",
                f"{rate / bounds[unit]:.0%}",
            )

        for name in ("documents", "fashion"):
            file = corpora.path(name)
            report(
                f"reading {name}",
                file.stat().st_size,
                "GB/s",
                lambda f=str(file): read_table(f, Labels.REAL),
            )
            X = read_table(str(file), Labels.REAL).X
            size, w = X.values.nbytes + X.indices.nbytes, np.ones((X.shape[1], 1))
            report(f"Xw on {name}", size, "GB/s", lambda X=X, w=w: X.dot(w))
        (n, d), mapping = X.shape, fourier.Fourier("", 7, 0, fourier.gaussian(X.shape[1], 1024, 0))
        report(
            "Gram matrix of fashion",
            n * d * d,
            "GFLOP/s",
            lambda: X.grams(np.ones((n, 1)), np.float32),
        )
        report("mapping fashion", 2 * n * d * 1024, "GFLOP/s", lambda: mapping.transform(X))


if __name__ == "__main__":
    tables = (train, scaling, predict, estimator, limits, table_job, table_reading, plans)
    run_tables({table.__name__: table for table in tables} | estimators.TABLES)

"""What the mappings give: mappings.py [error] [letter] [speed] [kernel] [fashion]."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import corpora
import numpy as np
from harness import TRAIN, WORK, header, row, run_tables, timed
from scipy.spatial.distance import cdist

import pylinear

MAPPINGS = ("rff", "orf", "sorf", "nystroem")
MODEL = WORK / "model"
PEER = Path(__file__).with_name("svm_peer.py")
INTEL_PYTHON = "python3.14"  # the newest that Intel's SVM is built for
TITLES = ("Data", "Model", "Accuracy", "Training", "Prediction")


def dense(name):
    X, y = corpora.arrays(name)
    return X.toarray(), y


def error():
    """Mean squared error of the kernel on 500 test rows of letter, over 10 seeds, times 10⁴."""
    X, test = dense("letter")[0], dense("letter.t")[0][:500]
    sigma = pylinear.RandomFeatures().fit(X).sigma_
    kernel = np.exp(-cdist(test, test, "sqeuclidean") / (2 * sigma**2))
    counts = (16, 64, 256, 1024)
    header("D", *counts)
    for mapping in MAPPINGS:
        errors = np.zeros(len(counts))
        for seed in range(10):
            for column, count in enumerate(counts):
                width = count if mapping == "nystroem" else 2 * count
                options = {"n_components": width, "sigma": sigma, "random_state": seed}
                features = pylinear.RandomFeatures(mapping, **options).fit(X).transform(test)
                errors[column] += np.mean((features @ features.T - kernel) ** 2) / 10
        row(f"`--{mapping}`", *(f"{1e4 * value:.3g}" for value in errors))


def letter():
    """Test accuracy at the automatic σ and C = 1, over 10 seeds."""
    training, (X, y) = dense("letter"), dense("letter.t")
    header("D", *(f"{multiple}d" for multiple in range(2, 11, 2)))
    for mapping in ("rff", "orf"):
        cells = []
        for multiple in range(2, 11, 2):
            options = {"mapping": mapping, "components": multiple * X.shape[1], "C": 1}
            models = (pylinear.train(*training, seed=seed, **options) for seed in range(10))
            scores = [100 * np.mean(model.predict(X) == y) for model in models]
            cells.append(f"{np.mean(scores):.1f} ± {np.std(scores):.1f}")
        row(f"`--{mapping}`", *cells)


def speed():
    """Seconds to draw and apply 2,048 frequencies to 10,000 dense rows."""
    widths = (256, 1000, 4096)
    header("Features", *widths)
    for mapping in ("rff", "orf", "sorf"):
        cells = []
        for width in widths:
            X = np.random.default_rng(0).random((10_000, width), np.float32)
            transformer = pylinear.RandomFeatures(mapping, n_components=4096, sigma=10)
            start = time.perf_counter()
            transformer.fit_transform(X)
            cells.append(f"{time.perf_counter() - start:.2f}")
        row(f"`--{mapping}`", *cells)


def figures_row(name, title, accuracy, training, prediction):
    row(name, title, f"{accuracy:.2f}%", f"{training:.2f} s", f"{prediction:.2f} s")


def ours(name, title, *options):
    """Training is the whole command. Prediction is of rows in memory, as the peers' is."""
    run = timed(TRAIN, "-q", "--json", *options, corpora.path(name), MODEL)
    model, (X, y) = pylinear.load(MODEL), dense(f"{name}.t")
    X, start = X.astype(np.float32), time.perf_counter()
    accuracy = 100 * np.mean(model.predict(X) == y)
    figures_row(name, title, accuracy, run.seconds, time.perf_counter() - start)
    return json.loads(run.output)["options"]


def our_rows(name):
    ours(name, "`--orf`", "--orf")
    ours(name, "its options again", *ours(name, "`--auto`", "--auto"))


def peer(name, title, python, *settings):
    """Returns its C and gamma."""
    (X, y), (X_test, y_test), path = dense(name), dense(f"{name}.t"), WORK / "peer.npz"
    np.savez(path, X=X.astype(np.float32), y=y, X_test=X_test.astype(np.float32), y_test=y_test)
    found = json.loads(timed(python, PEER, path, *settings).output)
    figures_row(name, title, *found["figures"])
    return found["best"]


def intel_python():
    folder = WORK / "intel"
    if not folder.exists():
        if not shutil.which(INTEL_PYTHON):
            sys.exit(f"The benchmark needs {INTEL_PYTHON}, for Intel's SVM")
        subprocess.run([INTEL_PYTHON, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", "scikit-learn-intelex"], check=True)
    return folder / "bin/python"


def kernel():
    """Intel's SVM is handed the C and gamma that LIBSVM's grid found."""
    header(*TITLES)
    for name in ("pendigits", "satimage"):
        our_rows(name)
        best = peer(name, "LIBSVM, grid search", sys.executable)
        peer(name, "Intel's SVM, one fit", intel_python(), *best)


def fashion():
    """LIBSVM's grid would take hours, so Intel's SVM is handed C = 10 and σ = 7.3."""
    header(*TITLES)
    our_rows("fashion")
    peer("fashion", "Intel's SVM, one fit", intel_python(), 10, 0.5 / 7.3**2)


if __name__ == "__main__":
    run_tables({table.__name__: table for table in (error, letter, speed, kernel, fashion)})

"""What the mappings give: mappings.py [error] [letter] [speed] [kernel] [fashion]."""

import re
import time

import corpora
import numpy as np
from harness import PREDICT, TRAIN, WORK, header, row, run_tables, timed
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import pylinear

MAPPINGS = ("rff", "orf", "sorf", "nystroem")
MODEL = WORK / "model"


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
            options = {"mapping": mapping, "components": multiple * X.shape[1]}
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


def ours(name, options):
    run = timed(TRAIN, "-q", *options.split(), corpora.path(name), MODEL)
    line = timed(PREDICT, corpora.path(f"{name}.t"), MODEL).output
    return f"{float(re.findall(r'= (.*)%', line)[0]):.2f}%, {run.seconds:.1f} s"


def libsvm(estimator, name, clock=time.perf_counter):
    training, start = dense(name), clock()
    estimator.fit(*training)
    seconds = clock() - start
    return f"{100 * estimator.score(*dense(f'{name}.t')):.2f}%, {seconds:.1f} s"


def kernel():
    """Both tune C and σ by 5-fold cross validation, on every core.

    No package has svmguide1. To include it, put both its parts from LIBSVM's data page in the work
    folder.
    """
    header("Data", "Options", "pylinear", "LIBSVM")
    jobs = {"pendigits": 512, "satimage": 1024, "letter": 1024}
    if (WORK / "svmguide1.t").exists():
        jobs["svmguide1"] = 512
    for name, count in jobs.items():
        kernel_row(name, count)


def kernel_row(name, count):
    scale = 1 / (dense(name)[0].var(axis=0).sum())
    grid = {"C": [1, 10, 100], "gamma": scale * 2.0 ** np.arange(-1, 5)}
    options, search = f"--orf -C --components {count}", GridSearchCV(SVC(), grid, n_jobs=-1)
    row(name, f"`{options}`", ours(name, options), libsvm(search, name))


def fashion():
    """One fit each, at C = 10 and σ = 7.3. LIBSVM has one thread, so its CPU time is taken."""
    header("Fashion-MNIST", "Accuracy, time to train")
    row("linear, C = 1", ours("fashion", "-s 2"))
    for options in (f"--orf --components {count}" for count in (1024, 4096)):
        row(f"`{options}`", ours("fashion", f"{options} --sigma 7.3 -c 10"))
    row(
        "LIBSVM",
        libsvm(SVC(C=10, gamma=0.5 / 7.3**2, cache_size=4000), "fashion", time.process_time),
    )


if __name__ == "__main__":
    run_tables({table.__name__: table for table in (error, letter, speed, kernel, fashion)})

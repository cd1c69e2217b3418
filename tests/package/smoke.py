"""A short job through every part of an installed pylinear, on any platform.

It needs the commands on PATH and nothing but the package's own dependencies, and writes into the
current folder.
"""

import importlib.resources
import os
import re
import subprocess
from pathlib import Path

import numpy as np

import pylinear

DATA = Path(__file__).resolve().parents[2] / "data"


def command(*words):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def check_the_commands():
    command("pylinear-train", "--orf", "--components", "128", DATA / "pendigits", "model.npz")
    line = command("pylinear-predict", DATA / "pendigits.t", "model.npz", "out")
    assert re.fullmatch(r"Accuracy = 9[78]\.\d+% \(\d+/3498\)\n", line), line
    assert len(Path("out").read_text().splitlines()) == 3498
    assert command("pylinear-predict", DATA / "pendigits.t", "model.npz", os.devnull) == line
    print(line, end="")


def check_numbers_against_python(random):
    values = random.standard_normal(2000) * 10.0 ** random.integers(-20, 20, 2000)
    Path("rows").write_text("".join(f"1 1:{value!r}\n" for value in values.tolist()))
    assert np.array_equal(pylinear.read_libsvm("rows")[0].toarray()[:, 0], values)


def check_the_solvers(random):
    X = random.standard_normal((300, 40))
    y = X @ random.standard_normal(40)
    ridge = np.linalg.solve(X.T @ X + np.eye(40) / 2, X.T @ y)
    for solver in (11, 12):
        weights = pylinear.train(X, y, solver=solver, p=0, eps=1e-10).weights
        assert np.allclose(weights.ravel(), ridge, atol=1e-3), solver
    for solver in range(8):
        model = pylinear.train(X, np.sign(y), solver=solver)
        assert model.info["converged"], solver
        assert np.mean(model.predict(X) == np.sign(y)) > 0.95, solver
    model.save("text", format="liblinear")
    assert np.array_equal(pylinear.load("text").weights, model.weights)


if __name__ == "__main__":
    assert importlib.resources.files("pylinear").joinpath("py.typed").is_file()
    check_the_commands()
    check_numbers_against_python(np.random.default_rng(0))
    check_the_solvers(np.random.default_rng(0))

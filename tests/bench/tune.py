"""Measure the five rates of the cost model on one thread, and write them to pylinear/costs.py."""

import re
import timeit
from pathlib import Path

import numpy as np
from harness import header, row

from pylinear import costs, parallel
from pylinear.backends import Local
from pylinear.matrix import Dense, Sparse
from pylinear.objectives.losses import Logistic
from pylinear.objectives.objective import Objective
from pylinear.objectives.penalties import Penalty
from pylinear.objectives.shards import Examples, Shards

RANDOM = np.random.default_rng(0)


def nanoseconds(function):
    return 1e9 * min(timeit.repeat(function, number=1, repeat=9))


def per_row(X):
    """Of a product with the Hessian, as conjugate gradients make it."""
    R, V = np.ones((X.shape[0], 1)), np.ones((X.shape[1], 1))
    return nanoseconds(lambda: X.weighted_normal_dot(R, V, np.float32)) / X.shape[0]


def sparse(n_rows, length, n_columns=30_000):
    band = n_columns // length
    indices = RANDOM.integers(band, size=(n_rows, length)) + band * np.arange(length)
    starts = length * np.arange(n_rows + 1)
    return Sparse(RANDOM.random(indices.size), indices.ravel().astype(np.int32), starts, n_columns)


def rates():
    short, long = per_row(sparse(1_000_000, 4)), per_row(sparse(100_000, 100))
    entry = (long - short) / 96
    block, tiny = RANDOM.random((4000, 1000), np.float32), sparse(1, 1, 10)
    shards = Shards(Local.of(tiny), Local.of(Examples(np.ones(1))), 1, 10, 1, 1e9)
    objective = Objective(shards, Logistic(np.array([[1.0, 1, 1, 0]])), Penalty(10))
    return {
        "ROW": short - 4 * entry,
        "ENTRY": entry,
        "CELL": per_row(Dense(RANDOM.random((20_000, 800), np.float32))) / 800,
        "FLOP": nanoseconds(lambda: block.T @ block) / (block.size * block.shape[1]),
        "CALL": nanoseconds(lambda: objective.at(np.ones((10, 1)))),
    }


def main():
    with parallel.threads(1):
        measured = rates()
    path = Path(costs.__file__)
    text = path.read_text()
    header("Rate", "Was", "Now")
    for name, value in measured.items():
        rounded = float(f"{value:.2g}")
        row(name, getattr(costs, name), rounded)
        text = re.sub(rf"^{name} = \S+", f"{name} = {rounded:_}", text, flags=re.M)
    path.write_text(text)


if __name__ == "__main__":
    main()

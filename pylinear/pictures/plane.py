"""The plane in which rows and a model are drawn."""

from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.matrix import Dense, Stored
from pylinear.matrix.shifted import Shifted
from pylinear.model import Model

POWER_STEPS = 20
BLOCK_CELLS = 1 << 22


class Plane(NamedTuple):
    origin: Array  # (n_features,)
    basis: Array  # (n_features, 2): from a row to its coordinates
    directions: Array  # (n_features, 2): from coordinates to a row
    names: tuple[str, str]
    is_faithful: bool  # a row scores just as its shadow on the plane does

    def coordinates(self, X: Stored) -> Array:
        return np.asarray(X.dot(self.basis) - self.origin @ self.basis)

    def scores(self, model: Model, points: Array) -> Array:
        blocks = np.array_split(points, len(points) * len(self.origin) // BLOCK_CELLS + 1)
        return np.vstack([model.scores(Dense(self.origin + b @ self.directions.T)) for b in blocks])


def plane_for(model: Model, X: Stored) -> Plane:
    """Two features are their own plane. Otherwise it is found among the scaled rows."""
    n_rows, n_features = X.shape
    if n_features <= 2:
        names = [*model.feature_names(), "row", "row"]
        axes = np.eye(n_features, 2)
        return Plane(np.zeros(n_features), axes, axes, (names[0], names[1]), True)
    mean = X.transposed_dot(np.ones((n_rows, 1)))[:, 0] / n_rows
    scale = model.input_scale
    centred = Shifted(X.scaled(scale, np.zeros(n_features)), -mean * scale)
    along_weights = not model.mapping and len(model.labels) <= 2 and model.weights[:, 0].any()
    basis = np.random.default_rng(0).standard_normal((n_features, 2))
    for _ in range(POWER_STEPS):
        basis = centred.weighted_normal_dot(np.ones((n_rows, 2)), basis)
        if along_weights:
            basis[:, 0] = model.scaled_weights[:, 0]
        basis, triangle = np.linalg.qr(basis)
        basis *= np.copysign(1, triangle.diagonal())
    maps = basis * scale[:, None], basis / np.where(scale, scale, np.inf)[:, None]
    if along_weights:
        return Plane(mean, *maps, ("along the weights", "widest direction across them"), True)
    return Plane(mean, *maps, ("first principal component", "second principal component"), False)

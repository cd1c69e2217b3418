"""The kernel at some rows, the landmarks: φ(x) = k(x, landmarks).

This is the form in which a Nyström model predicts. In a model of pairs that was solved on the
kernel matrix, a landmark weighs only in the pairs of its own class, and has a weight for each other
class, as in LIBSVM.
"""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.features.kernel import Points
from pylinear.features.mapping import Mapping
from pylinear.matrix import Matrix, Sparse, Stored
from pylinear.reductions.one_vs_one import n_pairs, targets_by_class

# Rows and landmarks at a time. Their kernel stays in the cache, or for long rows, where the product
# dominates, is large enough for that to run at full speed.
SHORT_BLOCK, LONG_BLOCK, LONG_ROW = (512, 256), (1024, 768), 96


class Owners(NamedTuple):
    classes: Array  # int64: each landmark's place in the model's labels
    n_classes: int


class Landmarks(Mapping):
    name = "nystroem"

    def __init__(
        self, sigma: float, seed: int, landmarks: Sparse, owners: Owners | None = None
    ) -> None:
        self.sigma, self.seed, self.landmarks, self.owners = sigma, seed, landmarks, owners
        self.n_outputs = landmarks.shape[0]
        self._parts: dict[tuple[int, int], Landmarks] = {}

    def arrays(self) -> dict[str, Array]:
        parts = {name: getattr(self.landmarks, name) for name in ("values", "indices", "starts")}
        return parts | ({"classes": self.owners.classes} if self.owners else {})

    def restricted(self, start: int, stop: int) -> Landmarks:
        if (start, stop) not in self._parts:
            owners = self.owners and self.owners._replace(classes=self.owners.classes[start:stop])
            rows = self.landmarks.row_range(start, stop)
            self._parts[start, stop] = Landmarks(self.sigma, self.seed, rows, owners)
        return self._parts[start, stop]

    def dot(self, X: Matrix, weights: Array) -> Array:
        """`weights` may hold those of several models side by side, and so then do the scores."""
        assert isinstance(X, Stored)
        n_rows, (n_targets, runs) = X.shape[0], self._layout(weights.shape[1])
        scores, unit = np.zeros((n_targets, n_rows)), np.abs(weights).max(initial=0)
        if not unit or not n_rows:
            return scores.T
        columns, points = (weights / unit).T.astype(np.float32), self._points
        height, width = LONG_BLOCK if X.shape[1] > LONG_ROW else SHORT_BLOCK
        n_blocks = -(-n_rows // (height * parallel.thread_count())) * parallel.thread_count()
        height = max(-(-n_rows // n_blocks), 64)

        def fill(start: int) -> None:
            rows = points.beside(X.row_range(start, min(start + height, n_rows)))
            for first, stop, targets in runs:
                spans = [slice(i, min(i + width, stop)) for i in range(first, stop, width)]
                parts = (np.dot(columns[:, span], points[span].kernel(rows)) for span in spans)
                scores[targets, start : start + height] += sum(parts)

        parallel.each(fill, range(0, n_rows, height))
        scores *= unit
        return scores.T

    def _layout(self, width: int) -> tuple[int, list[tuple[int, int, Array | slice]]]:
        """The number of scores, and each run of landmarks with the scores that it adds to."""
        if self.owners is None:
            return width, [(0, self.n_outputs, slice(None))]
        classes, count = self.owners
        firsts = n_pairs(count) * np.arange(width // (count - 1))[:, None]
        bounds = np.flatnonzero(np.diff(classes, prepend=-1, append=-1)).tolist()
        return n_pairs(count) * len(firsts), [
            (start, stop, (firsts + targets_by_class(count)[classes[start]]).ravel())
            for start, stop in pairwise(bounds)
        ]

    @cached_property
    def _points(self) -> Points:
        return Points.of(self.landmarks, self.sigma)

    def _fill(self, X: Stored, out: Array) -> None:
        self._points.beside(X).kernel(self._points, out)

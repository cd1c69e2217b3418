"""The loss's quadratic model on some columns, set up for sweeps over them.

Its Hessian XᵀDX is that of the centred columns plus ΣD·mean·meanᵀ. With counts, indicators or any
other columns of one sign, the last term is one very stiff direction: every weight moves the mean
score, so none can move far unless others move against it. A sweep therefore feels only a part of
that term, its *stiffness*, and for the rest takes the mean score's change to be a fixed *anchor*.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from pylinear import costs
from pylinear._loops import lasso
from pylinear.arrays import Array
from pylinear.matrix.blocks import Blocks
from pylinear.matrix.sparse import Sparse, over_even_ranges
from pylinear.matrix.transpose import WithColumns, within
from pylinear.solvers.l1 import threads

FEATURE = np.dtype([(name, np.float64) for name in lasso.FEATURE_FIELDS])
# The curvature that is left along the mean, as a multiple of the Hessian's diagonal. Any less, and
# the anchor would be slow to settle.
MEAN_CURVATURE = 3.0
FLAT_FRACTION = 0.5  # of the rows; if more have no curvature, the columns are copied without them
TINY = 1e-300


class Quadratic:
    def __init__(
        self, X: WithColumns, chosen: Array, curvature: Array, reach: float, **fields: Array
    ) -> None:
        """`fields` are those of FEATURE, and no weight may move a score by more than `reach`."""
        self.features = features = np.zeros(len(chosen), FEATURE)
        for name, field in dict(fields, mean=X.offsets[chosen]).items():
            features[name] = field
        columns, lengths = X.columns, X.starts[chosen + 1] - X.starts[chosen]
        is_mostly_flat = np.count_nonzero(curvature) < (1 - FLAT_FRACTION) * len(curvature)
        if (
            is_mostly_flat
            and len(columns.spans) == 1
            and isinstance(whole := columns.block(0), Sparse)
        ):
            curved = within(whole, chosen, curvature != 0)
            columns, chosen, lengths = (
                Blocks.of(curved),
                np.arange(len(chosen)),
                np.diff(curved.starts),
            )
        starts = np.cumulative_sum(lengths, include_initial=True)
        self.sweep_time = costs.CALL / 5 + costs.ROW * len(chosen) + costs.ENTRY * int(starts[-1])

        self._unit, self._samples = curvature.max() or 1, np.zeros((len(curvature), 2), np.float32)
        self._curvature = np.divide(curvature, self._unit, out=self._samples[:, 0])
        self.total_curvature = self._unit * self._curvature.sum(dtype=np.float64) + TINY
        table = features.view(np.float64).reshape(len(chosen), FEATURE.itemsize // 8)
        bounds = chosen.searchsorted(columns.bounds)  # of each block's features
        places = chosen - np.repeat(columns.bounds[:-1], np.diff(bounds))

        scales = self._unit, self.total_curvature

        def new_sweeper(samples: Array) -> lasso.Sweeper:
            """It must not refer to the quadratic, or a cycle would keep both in memory."""
            state = table, samples, *scales
            return lasso.Sweeper(lambda b: columns.block(b).rows, bounds, places, *state)

        self.sweeper = new_sweeper(self._samples)
        self.order = np.arange(len(chosen), dtype=np.int32)
        for block, (first, last) in enumerate(pairwise(bounds.tolist())):
            if first < last:
                self.sweeper.read(block)
                own = starts[first : last + 1] - starts[first]
                over_even_ranges(partial(self.sweeper.measure, reach, first), own, own[-1])

        n_parts = min(threads.n_parts(int(starts[-1]), len(curvature)), len(chosen))
        sharing = self.sweeper, new_sweeper, features, lengths, n_parts
        self._new_threads = partial(threads.ThreadSweeper, *sharing)
        self._go_on_with(threads.useful_count(n_parts) if len(columns.spans) == 1 else 1)

        of_mean = self.total_curvature * features["mean"] ** 2
        self.mean_shares = of_mean / (of_mean + features["variance"] + TINY)  # of the diagonal
        self.low_stiffness = MEAN_CURVATURE / max(self.mean_shares.sum(), MEAN_CURVATURE)

    def sweep(self, step: threads.Step) -> list[float]:
        """What `step` gives on all columns, or on each part of them if threads share the sweep."""
        while self._threads:
            if results := self._threads.sweep(step):
                return results
            self._go_on_with(len(self._threads.sweepers) // 2)
        return [step(self.sweeper, self.order)]

    def _go_on_with(self, n_threads: int) -> None:
        self._threads = self._new_threads(n_threads) if n_threads > 1 else None

    def dual_changes(self) -> Array:
        """The change in each row's dual that gives the gradients which the sweeps see."""
        shift = self.sweeper.stored_mean - self.sweeper.felt_mean
        changes = np.multiply(self._curvature, shift, dtype=float)
        changes -= self._samples[:, 1]
        changes *= self._unit
        return np.asarray(changes)

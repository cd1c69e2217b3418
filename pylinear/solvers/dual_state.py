"""The duals of one target in coordinate ascent, the weights that they give, and what moves both."""

from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.matrix import Stored
from pylinear.matrix.layout import VECTOR_WIDTH, aligned_zeros, padded_zeros
from pylinear.objectives.losses import Losses, Separable
from pylinear.objectives.shards import Examples
from pylinear.solvers.momentum import Momentum
from pylinear.solvers.stopping import Goal
from pylinear.solvers.tether import Tether, bias_share, common_shares
lazy from pylinear._loops.ascent import Ascent
lazy from pylinear._loops.crammer_singer import JointDual
lazy from pylinear._loops.dual import Dual
lazy from pylinear._loops.logistic_dual import LogisticDual
lazy from pylinear.objectives.crammer_singer import CrammerSinger

# Short rows stay with their neighbours in a shuffle. That costs sweeps, but each is far quicker.
RUN_ENTRIES, MAX_RUN = 160, 16
MAX_CURVATURE = 200  # of a row, over the mean ‖x‖²; a sweep cannot bring more to bear


class TrainingRows(NamedTuple):
    """Training rows in memory, with what every target needs to know of them."""

    X: Stored
    examples: Examples
    squares: Array  # ‖xᵢ‖²
    mean_square: float  # without the bias
    free_bias: bool
    seed: int  # of the order in which they are visited


class DualState:
    def __init__(self, rows: TrainingRows, losses: Losses) -> None:
        self.rows, self.losses = rows, losses
        X, n_rows = rows.X, len(rows.squares)
        self.ascent, self.duals, self.costs, self.squares = _compiled(rows.examples, losses)
        is_capped = losses.smoothed or not losses.piecewise
        self.caps = self.costs if is_capped else np.broadcast_to(np.inf, n_rows)
        self.padded = padded_zeros(X.shape[1], losses.width)
        self.W = self.padded[:, : losses.width]
        active, eager = np.empty((2, n_rows), np.int32)
        run = int(np.clip(RUN_ENTRIES * n_rows / (X.n_entries + 1), 1, MAX_RUN))
        self.ascent.bind(X.rows, self.padded, active, eager, np.empty(n_rows, np.float32), run)
        self.tether = Tether(self.W, X.n_stored_columns, rows.free_bias)
        is_far = losses.regression and rows.free_bias
        self._score_size = 1 + (rows.examples.y.std() if is_far else 0)
        self.squares[:] = rows.squares
        self._share_steps(None, rows.mean_square, max(X.bias, 0) ** 2)

    def new_momentum(self) -> Momentum:
        row_length = self.rows.X.n_entries / len(self.duals)
        return Momentum(self.W, self.duals, self.caps, row_length, self._dual_value, self._image)

    def audit(self, firmness: float, scores: Array) -> tuple[Array, float]:
        """Choose the active rows afresh; return the objective and the duality gap."""
        loss, gap = self.ascent.audit(scores, firmness)
        penalised = self.padded[: len(self.W) - self.rows.free_bias]
        value = loss + 0.5 * np.vdot(penalised, penalised)
        return np.array([value]), gap + self.tether.gap(self._score_size)

    def begin_at_zero(self) -> tuple[Array, float]:
        return self.audit(np.inf, self._zeros())

    def begin_near(self, start: Array, goal: Goal) -> tuple[Array, float]:
        """Begin at the top of the ray through the duals that the start's scores suggest."""
        X, zeros = self.rows.X, self._zeros()
        scores = X.dot(start)
        centres = zeros if self.losses.smoothed else None
        duals = self.losses.evaluate(self.rows.examples, scores, centres).duals
        image = self._shared(X.transposed_dot(duals))

        def dual_value(length: float) -> float:
            self.duals[...], self.W[...] = length * duals, length * image
            gain = np.subtract(*self.ascent.audit(zeros, np.inf))
            return float(gain - 0.5 * self.tether.dual_square())

        at_top = dual_value(_top_of_parabola(dual_value(0.5), dual_value(1)))
        self.ascent.audit(scores, 0)
        value, gap = goal.value_at_zero, float(goal.value_at_zero[0] - at_top)
        if gap > goal.allowed_gap(value):
            bias = self.tether.columns
            self.tether.shift(start[bias] - self.W[bias])
        return value, gap

    def tie_common_columns(self) -> bool:
        """Returns whether that is worth it."""
        stored = self.rows.X.with_bias(-1)
        if (shares := common_shares(stored, self.ascent.n_active, self._curvature)) is None:
            return False
        self.squares[:] = stored.row_squares(shares)
        self._share_steps(shares, self.squares.mean(where=self.costs > 0), 0)
        return True

    def _curvature(self, rows: slice) -> tuple[Array, float]:
        sizes, costs = abs(self.duals[rows]), self.costs[rows, None]
        is_curved = (sizes > 0) & (sizes < self.caps[rows, None])
        if self.losses.piecewise:
            curvature = 2 * costs * is_curved
        else:
            curvature = sizes * (1 - sizes / np.where(is_curved, costs, 1)) * is_curved
        most, width = MAX_CURVATURE / (self.rows.mean_square or 1), self.losses.width
        return np.minimum(curvature.mean(axis=1), most), int(np.count_nonzero(is_curved)) / width

    def _share_steps(self, shares: Array | None, mean_square: float, counted: float) -> None:
        """`shares` are the stored columns'; `squares` have `counted` for the bias so far."""
        X, is_free = self.rows.X, self.rows.free_bias
        columns = np.zeros(0, int) if shares is None else np.flatnonzero(shares < 1)
        tied = np.zeros(0) if shares is None else shares[columns].astype(np.float64)
        share = bias_share(X.bias, is_free, mean_square, self.losses.typical_cost)
        if is_free or share < 1 or len(self.tether.columns):
            columns, tied = np.append(columns, X.n_stored_columns), np.append(tied, share)
        self.squares += share * max(X.bias, 0) ** 2 - counted
        self.tether.tie(columns, tied)
        self.ascent.share_steps(shares, X.with_bias(share * X.bias).rows)

    def _dual_value(self) -> float:
        return self.ascent.total_gain() - 0.5 * self.tether.dual_square()

    def _image(self, rows: Array, changes: Array) -> Array:
        return self._shared(self.rows.X.take(rows).transposed_dot(changes))

    def _shared(self, image: Array) -> Array:
        image[self.tether.columns] *= self.tether.shares
        return image

    def _zeros(self) -> Array:
        return np.zeros(self.duals.shape, order="F")


def _top_of_parabola(at_half: float, at_one: float) -> float:
    """Where in [0, 1] a parabola through the origin and these values is highest."""
    slope, bend = 4 * at_half - at_one, 4 * at_half - 2 * at_one
    return min(max(slope / (2 * bend), 0), 1) if bend > 0 else 1.0


def _compiled(examples: Examples, losses: Losses) -> tuple[Ascent, Array, Array, Array]:
    """The compiled state, and views of its duals (n_samples, width), costs and room for ‖xᵢ‖²."""
    n_rows = len(examples.y)
    if isinstance(losses, Separable):
        table = aligned_zeros((n_rows, 4))
        table[:, 0], table[:, 1] = losses.aims_and_costs(examples)
        views = table[:, 3:], table[:, 1], table[:, 2]
        if not losses.piecewise:
            return LogisticDual(table), *views
        return Dual(table, losses.targets[0, 3], losses.regression, not losses.smoothed), *views
    assert isinstance(losses, CrammerSinger)
    classes, costs = losses.classes_and_costs(examples)
    joint, k, squares = losses.compiled(classes, costs), losses.width, np.empty(n_rows)
    duals, watched = np.zeros((n_rows, k)), np.ones((n_rows, k), np.uint8)
    scratch = np.empty(k, np.int32), np.empty(k + VECTOR_WIDTH)
    return JointDual(joint, squares, duals, watched, *scratch), duals, costs, squares

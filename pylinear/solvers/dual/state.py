"""The duals of a batch of targets in coordinate ascent, their weights, and what moves both."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.matrix import Stored
from pylinear.matrix.blocks import Blocks
from pylinear.matrix.layout import VECTOR_WIDTH, aligned_zeros, padded_width
from pylinear.objectives.losses import Logistic, Losses, Separable
from pylinear.objectives.penalties import column_dots
from pylinear.objectives.shards import Examples
from pylinear.solvers.dual import threads
from pylinear.solvers.dual.momentum import Momentum
from pylinear.solvers.dual.proximal import ProximalTerm, bias_damping, common_damping
from pylinear.solvers.dual.threads import ThreadSweeper
lazy from pylinear._loops.ascent import Ascent
lazy from pylinear._loops.crammer_singer import JointDual
lazy from pylinear._loops.dual import Dual
lazy from pylinear._loops.logistic_dual import LogisticDual
lazy from pylinear._loops.softmax_dual import SoftmaxDual
lazy from pylinear.objectives.multiclass import CrammerSinger, Softmax
lazy from pylinear.solvers.dual.blocks import BlockSweeper

if TYPE_CHECKING:  # a NamedTuple's annotations would set off a lazy import
    from pylinear.solvers.dual.shifts import Widened

MAX_CURVATURE = 200  # of a row, over the mean ‖x‖²; a sweep cannot bring more to bear


class TrainingRows(NamedTuple):
    """Training rows, with what every target needs to know of them."""

    X: Stored | Blocks
    examples: Examples
    squares: Array  # ‖xᵢ‖²
    mean_square: float  # without the bias
    free_bias: bool
    seed: int  # of the order in which they are visited
    widened: Widened | None = None  # if X stands for shifted rows


class DualState:
    """`W` and `duals` have a column for each column of scores."""

    def __init__(self, rows: TrainingRows, losses: Losses) -> None:
        self.rows, self.losses = rows, losses
        X, n_rows, n_scores = rows.X, len(rows.squares), len(losses) * losses.width
        new_ascent, self.duals, self.squares = _compiled(rows.examples, losses)
        self.ascent = new_ascent()
        stride = _n_lanes(len(losses)) * padded_width(X.shape[1], losses.width)
        self.padded = aligned_zeros((X.shape[1], stride))
        self.W = self.padded[:, :n_scores]
        active, eager = np.empty((2, n_rows), np.int32)
        self.ascent.bind(self.padded, active, eager, np.empty(n_rows, np.float32))
        self._blocks = BlockSweeper(X, self.ascent, active) if isinstance(X, Blocks) else None
        self._threads: ThreadSweeper | None = None
        if isinstance(X, Stored):
            self.ascent.read(X)
            if (
                len(losses) == 1
                and not rows.widened
                and (count := threads.useful_count(X.shape[1], X.n_entries)) > 1
            ):
                ascents = [self.ascent, *(new_ascent() for _ in range(count))]
                reach = threads.column_reach(X, rows.squares, losses)
                self._threads = ThreadSweeper(X, self.padded, active, ascents, reach)
        self.proximal_term = ProximalTerm(self.W, X.n_stored_columns, rows.free_bias)
        is_far = losses.regression and rows.free_bias
        self._score_size = 1 + (rows.examples.y.std() if is_far else 0)
        self.squares[:], self.live = rows.squares, np.ones(n_scores, bool)
        self._damp_steps(
            rows.widened.signs if rows.widened else None, rows.mean_square, max(X.bias, 0) ** 2
        )

    def regroup_threads(self) -> bool:
        """Go on with fewer threads if these no longer pay; returns whether that happened."""
        if not (self._threads and self._threads.regroup()):
            return False
        if len(self._threads.ascents) == 1:
            self._threads = None
        self._spread_damping()
        return True

    def sweep(self, threshold: float, seed: int) -> tuple[float, float, float]:
        return (self._threads or self._blocks or self.ascent).sweep(threshold, seed)

    def new_momentum(self) -> Momentum:
        shape = self.losses.width > 1, self.rows.X.n_entries / len(self.duals)
        return Momentum(self.W, self.duals, self._caps, *shape, self._dual_value, self._image)

    def retire(self, targets: Array) -> None:
        """Of several targets, these take no more steps."""
        self.live[targets] = False
        for target in targets:
            self.ascent.retire(target)

    def weights(self) -> Array:
        """Usually W itself, which goes on changing."""
        return self.rows.widened.plain(self.W) if self.rows.widened else self.W

    def scores(self) -> Array:
        return self.rows.X.dot(self.padded)[:, : self.W.shape[1]]

    def unshrink(self, threshold: float, scores: Array) -> tuple[Array, Array]:
        """Choose the active rows afresh; return each target's objective and likely duality gap."""
        loss, gap = self._assess(scores, threshold)
        gap += self._by_target(self.proximal_term.gaps(self._score_size))
        return loss + self._penalty(self.W), gap

    def begin_at_zero(self) -> tuple[Array, Array]:
        loss, gap = self._assess(self._zeros(), np.inf)
        return np.atleast_1d(loss), np.atleast_1d(gap)

    def begin_near(self, start: Array) -> tuple[Array, Array]:
        """Begin at the best multiple of the duals that the loss gives at `start`.

        Returns the objective at `start`, and its likely gap.
        """
        X, zeros = self.rows.X, self._zeros()
        start = self.rows.widened.wide(start) if self.rows.widened else start
        scores, multipliers = X.dot(start), zeros if self.losses.has_kinks else None
        duals = self.losses.evaluate(self.rows.examples, scores, multipliers).duals
        image = self._damped(X.transposed_dot(duals))

        def dual_value(length: Array | float) -> Array:
            self.duals[...], self.W[...] = length * duals, length * image
            gain = np.subtract(*self._assess(zeros, np.inf))
            return np.asarray(gain - 0.5 * self._by_target(self._dual_squares()))

        at_top = dual_value(_top_of_parabola(dual_value(0.5), dual_value(1)))
        value = self._assess(scores, 0)[0] + self._penalty(start)
        bias = self.proximal_term.columns
        self.proximal_term.shift(start[bias] - self.W[bias])
        return value, value - at_top

    def _assess(self, scores: Array, threshold: float) -> tuple[Any, Any]:
        """Choose the active rows; return the loss, and the rows' part of the duality gap."""
        if self._threads:
            return self._threads.unshrink(scores, threshold)
        return self.ascent.unshrink(scores, threshold, 0, len(scores))

    def _penalty(self, W: Array) -> Array:
        penalised = W[: len(W) - self.rows.free_bias]
        return self._by_target(column_dots(penalised, penalised) - self._excess(W)) / 2

    def _dual_squares(self) -> Array:
        return np.asarray(self.proximal_term.dual_squares() - self._excess(self.W))

    def _excess(self, W: Array) -> Array | float:
        return self.rows.widened.excess(W) if self.rows.widened else 0

    def _by_target(self, by_column: Array) -> Array:
        return by_column if self.losses.width == 1 else by_column.sum(keepdims=True)

    def _costs(self, rows: Array | slice) -> Array:
        """Of these rows, with a column for each target."""
        return self.losses.row_costs(self.rows.examples.take(rows))

    def _caps(self) -> Array | float:
        """The greatest size of each row's duals."""
        is_capped = self.losses.has_kinks or not self.losses.is_piecewise
        return self._costs(slice(None)) if is_capped else np.inf

    def damp_common_columns(self) -> bool:
        """Give a proximal term to the columns that many rows have, if that is worth it."""
        if self.rows.widened:  # whose columns cancel only if they are left as they are
            return False
        stored = self.rows.X.with_bias(-1)
        if (damping := common_damping(stored, self.ascent.n_active, self._curvature)) is None:
            return False
        self.squares[:] = stored.row_squares(damping)
        self._damp_steps(damping, self.squares.mean(where=self.rows.examples.row_weights > 0), 0)
        return True

    def _curvature(self, rows: slice) -> tuple[Array, float]:
        sizes, costs = abs(self.duals[rows]), self._costs(rows)
        is_curved = sizes > 0
        if self.losses.has_kinks or not self.losses.is_piecewise:
            is_curved &= sizes < costs
        if self.losses.is_piecewise:
            curvature = 2 * costs * is_curved
        else:
            curvature = sizes * (1 - sizes / np.where(is_curved, costs, 1)) * is_curved
        most, width = MAX_CURVATURE / (self.rows.mean_square or 1), self.duals.shape[1]
        return np.minimum(curvature.mean(axis=1), most), int(np.count_nonzero(is_curved)) / width

    def _damp_steps(self, damping: Array | None, mean_square: float, counted: float) -> None:
        """`damping` is the stored columns'. So far, `squares` have `counted` for the bias."""
        X, is_free = self.rows.X, self.rows.free_bias
        bias_factor = bias_damping(X.bias, is_free, mean_square, self.losses.typical_cost)
        self.squares += bias_factor * max(X.bias, 0) ** 2 - counted
        self._damping = damping, bias_factor
        self._spread_damping()

    def _spread_damping(self) -> None:
        """Tell the steps and the proximal term. The threads damp a shared column further."""
        stored, of_bias = self._damping
        sweeper, n_stored = self._threads, self.rows.X.n_stored_columns
        for ascent in (self.ascent, *(sweeper.ascents if sweeper else ())):
            ascent.damp_steps(stored, of_bias)
        damping = np.ones(len(self.W))
        damping[:n_stored], damping[n_stored:] = 1 if stored is None else stored, of_bias
        if sweeper:
            damping[sweeper.shared] *= sweeper.damping
        is_damped = abs(damping) < 1
        is_damped[n_stored:] |= self.rows.free_bias
        self.proximal_term.reset(np.flatnonzero(is_damped), damping[is_damped])

    def _dual_value(self) -> float:
        gains = parallel.over_ranges(self.ascent.total_gain, len(self.duals), 4 * self.duals.size)
        return sum(gains) - 0.5 * float(self._dual_squares()[self.live].sum())

    def _image(self, rows: Array, changes: Array) -> Array:
        return self._damped(self.rows.X.take(rows).transposed_dot(changes))

    def _damped(self, image: Array) -> Array:
        image[self.proximal_term.columns] *= self.proximal_term.damping
        if widened := self.rows.widened:
            image[: len(widened.signs)] *= widened.signs[:, None]
        return image

    def _zeros(self) -> Array:
        return np.zeros(self.duals.shape, order="F")


def _top_of_parabola(at_half: Array, at_one: Array) -> Array:
    """Where in [0, 1] a parabola through the origin and these values is highest."""
    slope, bend = 4 * at_half - at_one, 4 * at_half - 2 * at_one
    return np.asarray(np.divide(slope, 2 * bend, np.ones(len(bend)), where=bend > 0).clip(0, 1))


def _n_lanes(n_targets: int) -> int:
    return 1 if n_targets == 1 else -(-n_targets // VECTOR_WIDTH) * VECTOR_WIDTH


def _compiled(examples: Examples, losses: Losses) -> tuple[Callable[[], Ascent], Array, Array]:
    """What makes a thread's compiled state, and views of the duals and of room for each ‖xᵢ‖²."""
    n_rows, k = len(examples.y), losses.width
    if isinstance(losses, Logistic):
        table = aligned_zeros((n_rows, 4))
        np.multiply(*losses.aims_and_costs(examples), out=table[:, 0])
        return lambda: LogisticDual(table), table[:, 3:], table[:, 2]
    if isinstance(losses, Separable):
        table = aligned_zeros((n_rows, _n_lanes(len(losses)) // VECTOR_WIDTH * VECTOR_WIDTH + 4))
        table[:, 0], table[:, 1] = examples.y, examples.row_weights
        form = losses.targets, losses.regression, not losses.has_kinks
        return lambda: Dual(table, *form), table[:, 3 : 3 + len(losses)], table[:, 2]
    duals, room = np.zeros((n_rows, k)), k + VECTOR_WIDTH
    if isinstance(losses, Softmax):
        table = aligned_zeros((n_rows, 4))
        table[:, 0], table[:, 1] = losses.classes_and_costs(examples)
        return lambda: SoftmaxDual(table, duals, np.zeros((6, room))), duals, table[:, 2]
    assert isinstance(losses, CrammerSinger)
    rows, squares = losses.classes_and_costs(examples), np.empty(n_rows)
    watched = np.ones((n_rows, k), np.uint8)

    def joint_dual() -> JointDual:
        scratch = np.empty(k, np.int32), np.empty(room)
        return JointDual(losses.compiled(*rows), squares, duals, watched, *scratch)

    return joint_dual, duals, squares

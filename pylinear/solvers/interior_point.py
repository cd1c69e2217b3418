"""A primal-dual interior-point method (Mehrotra, 1992), for any loss and penalty, in dense algebra.

Its few dozen iterations hardly depend on C or on the columns' units and origins, but each is dear.
So it is the last resort, for problems that the other methods find ill-conditioned.

Every loss, and the L1 norm too, is a maximum over u ≥ 0 (`Pieces`). Each uₘ has a slack sₘ ≥ 0,
which says how far its piece is below the maximum, and the method follows uₘ·sₘ = μ down to μ = 0.
"""

from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.backends import Local
from pylinear.matrix import Matrix
from pylinear.objectives import certificate
from pylinear.objectives.losses import Pieces, no_psi
from pylinear.objectives.objective import Objective, stacked, unstacked
from pylinear.objectives.shards import Examples
from pylinear.solvers import cholesky
from pylinear.solvers.stopping import Run

MAX_STEPS = 100
EPSILON = float(np.finfo(float).eps)
TO_BOUNDARY = 0.99  # of the step that would take some u or s to 0
# A column this many times heavier than the bulk would spoil the factor in the rows' space.
OUTSTANDING = 1e4


def minimize(objective: Objective, run: Run) -> None:
    X, examples = objective.shards.X.whole, objective.shards.examples.whole
    assert X is not None and examples is not None
    dense = _expanded(X)
    for column, target in enumerate(run.targets):
        own = Run(run.best, np.array([target]))
        own.max_steps = MAX_STEPS
        _follow_central_path(objective.take(np.array([column])), dense, examples, own)


def _expanded(X: Matrix) -> Array:
    n_rows, n_columns = X.shape
    return X.dot(np.eye(n_columns)) if n_columns <= n_rows else X.transposed_dot(np.eye(n_rows)).T


def _follow_central_path(objective: Objective, X: Array, examples: Examples, run: Run) -> None:
    _, losses, penalty = objective
    pieces = losses.pieces(examples)
    rows = np.flatnonzero(pieces.costs)
    X, in_l1 = X[rows], penalty.is_penalised & bool(penalty.l1)
    pieces = Pieces(pieces.costs[rows], pieces.offsets[rows], pieces.slopes[rows], *pieces[3:])
    # Slacks should start no smaller than they end. One-class scores have no scale of their own.
    sizes = X @ (X.T @ pieces.costs) if penalty.intercept_slope else pieces.offsets
    size = float(np.abs(sizes).mean()) or 1.0
    loss = _Terms(pieces, size)
    norm = _Terms(_absolute_values(int(in_l1.sum()), penalty.l1), mu=loss.products().mean())
    w, all_duals = np.zeros((penalty.n_weights, 1)), np.zeros((len(examples.y), losses.width))

    def certify(_: Array) -> Array:
        return certificate.lower_bound(objective, Local.of(np.asfortranarray(all_duals)))

    def newton_step(loss_aims: Array | float, norm_aims: Array | float) -> _Step:
        """Towards the point where each product u·s has its aim."""
        loss_side, norm_side = loss.side(loss_aims), norm.side(norm_aims)
        right = stationarity.copy()
        right[in_l1] += norm.root[:, 0] * norm_side
        change, left = system.solve(loss_side.ravel(), right[:, 0])
        if losses.width > 1 and not penalty.l1:
            # The loss ignores a change that all classes share, so any such part is rounding error.
            change -= unstacked(change, losses.width).mean(axis=1).repeat(losses.width)
        norm_left = norm_side - norm.root[:, 0] * change[in_l1, None]
        moves = loss.move(loss_aims, left.reshape(len(X), -1)), norm.move(norm_aims, norm_left)
        return _Step(change[:, None], *moves, min(loss.reach(moves[0]), norm.reach(moves[1])))

    while True:
        loss.linearise(X @ unstacked(w, losses.width))
        norm.linearise(w[in_l1])
        all_duals[rows] = duals = loss.duals()
        image = stacked(X.T @ duals, losses.width)
        stationarity = -penalty.add_gradient(-image, w)
        stationarity[in_l1] += norm.duals()
        # The bound that the duals will give once their image is right. In a column of vast values,
        # rounding keeps it from being so. If nothing else does, this bound stands in.
        gain = losses.gain(examples, all_duals)
        likely_bound = certificate.dual_objective(penalty, gain, image - stationarity)
        errors = stacked(np.abs(X).T @ np.abs(duals), losses.width) + np.abs(w) + penalty.l1
        if (np.abs(stationarity) <= 4 * EPSILON * errors).all():
            run.best.estimate[run.targets] = likely_bound
        diagonal = penalty.l2 * penalty.is_penalised
        diagonal[in_l1] += norm.root[:, 0, 0] ** 2
        equations: Array = loss.root[:, :, None] * X[:, None, :, None]
        system = _System(equations.reshape(-1, len(w)), diagonal)

        affine, gap = newton_step(0, 0), loss.products().sum() + norm.products().sum()
        # A weight that the affine step would more than halve is on its way to 0 (Tapia, 1980).
        is_zero = in_l1[:, None] & (np.abs(w + affine.weights) < np.abs(w) / 2)
        candidate = np.where(is_zero, 0, w)
        value = objective.value(candidate)
        if not len(run.review(candidate, value, np.array([gap]), certify)):
            return
        length = min(affine.reach, 1)
        left = loss.products(affine.loss, length).sum() + norm.products(affine.norm, length).sum()
        # A μ smaller than the goal needs would only cost the image its accuracy.
        is_low = max(gap, abs(value - likely_bound)[0]) <= run.allowed_gap(value)[0] / 4
        aim = (1 if is_low else (left / gap) ** 3) * gap / (loss.u.size + norm.u.size)
        step = newton_step(aim - affine.loss.u * affine.loss.s, aim - affine.norm.u * affine.norm.s)
        if not np.isfinite(step.weights).all():
            return
        length = min(TO_BOUNDARY * step.reach, 1)
        w = w + length * step.weights
        loss.advance(step.loss, length)
        norm.advance(step.norm, length)


class _Move(NamedTuple):
    u: Array
    s: Array


class _Step(NamedTuple):
    weights: Array
    loss: _Move
    norm: _Move
    reach: float  # the length at which some u or s would reach 0


def _absolute_values(count: int, cost: float) -> Pieces:
    """|w| = max(w, −w)"""
    slopes = np.tile([[1.0], [-1.0]], (count, 1, 1))
    return Pieces(np.full((count, 1), cost), np.zeros((count, 2)), slopes, no_psi)


class _Terms:
    """The u and s of some `Pieces`, each of shape (terms, pieces).

    Eliminating both from Newton's equations leaves a least-squares problem: for each term,
    root @ (its scores' change) should equal its `side`.
    """

    def __init__(self, pieces: Pieces, size: float = 1.0, mu: float | None = None) -> None:
        """Near the central path: at `mu`, or else where the slacks are about this size."""
        self.pieces, offsets = pieces, pieces.offsets
        spread = 1 / offsets.shape[1] if pieces.on_simplex else size
        self.u = np.full(offsets.shape, spread) * pieces.costs
        mu = size * self.u.mean() if mu is None else mu
        self.s = mu / self.u + pieces.on_simplex * (offsets.max(axis=1, keepdims=True) - offsets)

    def duals(self) -> Array:
        return np.asarray(np.einsum("im,imc->ic", self.u, self.pieces.slopes))

    def products(self, move: _Move | None = None, length: float = 0.0) -> Array:
        u, s = (self.u + length * move.u, self.s + length * move.s) if move else (self.u, self.s)
        return np.asarray(u * s)

    def linearise(self, scores: Array) -> None:
        pieces = self.pieces
        first, second = pieces.psi(self.u, pieces.costs)
        self.heights = pieces.offsets - np.einsum("imc,ic->im", pieces.slopes, scores) - first
        self.response = self.u / (self.s + self.u * second)  # of u, to a rise of its piece
        scaled = np.sqrt(self.response)[..., None] * self._centred(pieces.slopes)
        self.basis, self.root = np.linalg.qr(scaled)

    def side(self, aims: Array | float) -> Array:
        return np.asarray(np.einsum("imr,im->ir", self.basis, self._wish(aims)))

    def move(self, aims: Array | float, left: Array) -> _Move:
        """`left` is what the least-squares solution leaves of the side."""
        granted = np.einsum("imr,ir->im", self.basis, self.side(aims) - left)
        change = np.sqrt(self.response) * (self._wish(aims) - granted)
        return _Move(change, (aims - self.s * change) / self.u - self.s)

    def reach(self, move: _Move) -> float:
        fastest = max((-move.u / self.u).max(initial=0), (-move.s / self.s).max(initial=0))
        return 1 / max(float(fastest), 1e-300)

    def advance(self, move: _Move, length: float) -> None:
        self.u, self.s = self.u + length * move.u, self.s + length * move.s
        if self.pieces.on_simplex:  # or rounding would add up, and leave the duals infeasible
            self.u *= self.pieces.costs / self.u.sum(axis=1, keepdims=True)

    def _wish(self, aims: Array | float) -> Array:
        """How u would change if the scores did not, over the root of its response."""
        rises = self._centred((self.heights + aims / self.u)[..., None])[..., 0]
        return np.asarray(np.sqrt(self.response) * rises)

    def _centred(self, values: Array) -> Array:
        """On a simplex, only differences between pieces move u.

        They are taken from the most responsive piece, whose own rounding error would swamp all.
        """
        if not self.pieces.on_simplex:
            return values
        values = values - values[np.arange(len(values)), self.response.argmax(axis=1), None]
        fractions = self.response / self.response.sum(axis=1, keepdims=True)
        return np.asarray(values - np.einsum("im,imc->ic", fractions, values)[:, None])


class _System:
    """(AᵀA + diag(diagonal))·x = Aᵀb + r, solved in the smaller of its two spaces.

    If A is wide, the bulk of its columns are eliminated by Woodbury's identity, which leaves a
    system with an equation for each row. Columns that stand out, or are free, stay as unknowns.
    """

    def __init__(self, A: Array, diagonal: Array) -> None:
        n_equations, n_unknowns = A.shape
        self.A, self.diagonal, self.is_kept = A, diagonal, np.ones(n_unknowns, bool)
        if n_unknowns > 1.5 * n_equations:
            weights = np.vecdot(A.T, A.T) / diagonal
            bulk = max(np.partition(weights, -n_equations)[-n_equations], 1)
            self.is_kept = ~(weights < OUTSTANDING * bulk)
        self.kept, self.bulk = A[:, self.is_kept], A[:, ~self.is_kept]
        self.bulk_diagonal, self.row_factor = diagonal[~self.is_kept], None
        if not self.is_kept.all():
            scaled = self.bulk / np.sqrt(self.bulk_diagonal)
            self.row_factor, _ = cholesky.factorise((scaled @ scaled.T)[None], 1)
        reduced = self.kept.T @ self._through_bulk(self.kept)
        self.factor, _ = cholesky.factorise(reduced[None], diagonal[self.is_kept])

    def solve(self, b: Array, r: Array) -> tuple[Array, Array]:
        """x, and b − Ax, with one round of iterative refinement."""
        x, left = self._solve_roughly(b, r)
        more_x, more_left = self._solve_roughly(0 * b, r + left @ self.A - self.diagonal * x)
        return x + more_x, left + more_left

    def _solve_roughly(self, b: Array, r: Array) -> tuple[Array, Array]:
        x, bulk_r = np.empty(len(r)), r[~self.is_kept]
        b = (b - self.bulk @ (bulk_r / self.bulk_diagonal))[:, None]
        right = self.kept.T @ self._through_bulk(b) + r[self.is_kept, None]
        kept_x = cholesky.solve(self.factor, np.zeros(1, np.int64), right)
        left = self._through_bulk(b - self.kept @ kept_x)[:, 0]
        x[self.is_kept] = kept_x[:, 0]
        x[~self.is_kept] = (bulk_r + left @ self.bulk) / self.bulk_diagonal
        return x, left

    def _through_bulk(self, B: Array) -> Array:
        if self.row_factor is None:
            return B
        return cholesky.solve(self.row_factor, np.zeros(B.shape[1], np.int64), B)

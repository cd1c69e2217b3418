"""The one-class SVM: ½‖w‖² − ν·l·ρ + Σ max(0, ρ − w·xᵢ).

Its dual asks for the w = Σ αᵢxᵢ of least norm with 0 ≤ αᵢ ≤ 1 and Σαᵢ = ν·l. Rows that lie to one
side of the origin have almost every αᵢ at a bound, and a few Frank-Wolfe steps then close the gap.
Otherwise Newton's method goes on from there, with −ρ as a free bias.
"""

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.errors import PylinearError, warn
from pylinear.matrix import Matrix
from pylinear.objectives.losses import Losses
from pylinear.objectives.objective import OVERFLOW, Objective, Penalty
from pylinear.objectives.shards import EMPTY_FOLD, Examples, Shards
from pylinear.places import Local
from pylinear.solvers import newton
from pylinear.solvers.stopping import Goal, Solution

FRANK_WOLFE_STEPS = 20


def minimize(shards: Shards, losses: Losses, nu: float, tolerance: float) -> Solution:
    """The last column of the shards is constant 1, and its weight comes back as −ρ."""
    total, row_sum, squares = shards.X.sum(_totals, shards.examples)
    if not np.isfinite(nu * total * squares):
        raise PylinearError(OVERFLOW)
    if not total:
        raise PylinearError(EMPTY_FOLD)
    mass, mean_square = nu * total, squares / total
    # Around the origin the optimum is 0, so no gap is small relative to it.
    goal = Goal(tolerance, np.zeros(1), negligible=1e-3 * tolerance * nu * mean_square)
    X, examples = shards.X.whole, shards.examples.whole
    if X is None or examples is None:
        w = nu * row_sum
        w[-1] = -np.vdot(w[:-1], w[:-1]) / mass
        solution = newton.minimize(_objective(shards, losses, w, mass, mean_square).at(w), goal)
    else:
        solution, alpha = _frank_wolfe(X, examples.row_weights, nu, goal)
        if not solution.converged.all():
            objective = _objective(shards, losses, solution.weights, mass, mean_square)
            point = objective.at(solution.weights, Local.of(alpha[:, None]))
            solution = _with_best_rho(newton.minimize(point, goal), X, examples.row_weights, mass)
    if abs(solution.value[0]) <= goal.negligible:
        warn(
            "the rows surround the origin, so the one-class model is w = 0 and its predictions "
            "mean nothing; use a mapping such as --orf, or features that are not centred"
        )
    return solution


def _objective(
    shards: Shards, losses: Losses, w: Array, mass: float, mean_square: float
) -> Objective:
    """The hinge is first smoothed over a tenth of the size that scores can have at w."""
    score_size = np.sqrt(mean_square) * np.linalg.norm(w[:-1]) or 1.0
    smoothed = losses.with_stiffness(np.array([10 / score_size]))
    return Objective(shards, smoothed, Penalty(len(w), len(w) - 1, mass))


def _with_best_rho(solution: Solution, X: Matrix, weights: Array, mass: float) -> Solution:
    w = solution.weights.copy()
    w[-1] = 0
    scores = X.dot(w)[:, 0]
    vertex, rho = _lowest(scores, weights, mass)
    value = np.array([0.5 * np.vdot(w, w) - vertex @ scores])
    w[-1] = -rho
    return solution._replace(
        weights=w, value=value, gap=np.maximum(solution.gap + value - solution.value, 0)
    )


def _totals(X: Matrix, examples: Examples) -> tuple[float, Array, float]:
    weights = examples.row_weights
    squares = weights @ np.maximum(X.row_squares() - 1, 0)
    return weights.sum(), X.transposed_dot(weights[:, None]), squares


def _frank_wolfe(X: Matrix, weights: Array, nu: float, goal: Goal) -> tuple[Solution, Array]:
    def combine(alpha: Array) -> Array:
        w = X.transposed_dot(alpha[:, None])
        w[-1] = 0
        return w

    alpha, mass = nu * weights, nu * weights.sum()
    w = combine(alpha)
    for step in range(FRANK_WOLFE_STEPS + 1):
        parallel.checkpoint()
        scores = X.dot(w)[:, 0]
        vertex, rho = _lowest(scores, weights, mass)
        gap = np.array([max(scores @ (alpha - vertex), 0)])
        value = gap - 0.5 * (w.T @ w).item()
        converged = gap <= goal.allowed_gap(value)
        if converged or step == FRANK_WOLFE_STEPS:
            break
        direction = combine(vertex) - w
        length = gap[0] / max((direction.T @ direction).item(), gap[0])
        alpha += length * (vertex - alpha)
        w += length * direction
    w[-1] = -rho
    return Solution(w, value, gap, np.array([step]), converged), alpha


def _lowest(scores: Array, weights: Array, mass: float) -> tuple[Array, float]:
    """The α that puts `mass` on the lowest scores, and the best ρ, midway if there are many."""
    order = np.flatnonzero(weights)
    order = order[scores[order].argsort()]
    filled = weights[order].cumsum()
    alpha = np.zeros(len(scores))
    alpha[order] = np.clip(mass - (filled - weights[order]), 0, weights[order])
    around = np.searchsorted(filled[:-1], [mass * (1 - 1e-12), mass * (1 + 1e-12)])
    return alpha, float(scores[order[around]].mean())

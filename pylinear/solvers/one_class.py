"""The one-class SVM: ½‖w‖² − ν·l·ρ + Σ max(0, ρ − w·xᵢ), where −ρ is a free intercept.

Its dual asks for the w = Σ αᵢxᵢ of least norm with 0 ≤ αᵢ ≤ 1 and Σαᵢ = ν·l. Rows that lie to one
side of the origin have almost every αᵢ at a bound, and a few Frank-Wolfe steps then close the gap.
"""

import numpy as np

from pylinear.arrays import Array
from pylinear.errors import PylinearError, warn
from pylinear.matrix import Matrix
from pylinear.objectives import certificate
from pylinear.objectives.objective import OVERFLOW, Objective, column_dots
from pylinear.objectives.shards import EMPTY_FOLD, Examples
from pylinear.solvers.stopping import Run, Solution

FRANK_WOLFE_STEPS = 20


def posed(objective: Objective, nu: float, tolerance: float) -> tuple[Objective, Array, float]:
    """The objective with its term in ρ, weights to start from, and a gap that is negligible."""
    shards, _, penalty = objective
    total, row_sum, squares = shards.X.sum(_totals, shards.examples)
    if not np.isfinite(nu * total * squares.sum()):
        raise PylinearError(OVERFLOW)
    if not total:
        raise PylinearError(EMPTY_FOLD)
    start = nu * row_sum
    start[-1] = -np.vdot(start[:-1], start[:-1]) / (nu * total)
    # Around the origin the optimum is 0, and no gap is small relative to that. The smallest column
    # then sets the scale, since larger ones may cancel and leave an optimum of its size.
    least_square = squares.min(where=squares > 0, initial=squares.max(initial=0)) / total
    penalty = penalty._replace(free_intercept=True, intercept_slope=nu * total)
    return objective._replace(penalty=penalty), start, tolerance**2 * nu * least_square


def frank_wolfe(objective: Objective, run: Run) -> tuple[Array, Array]:
    """Steps towards the best vertex of the dual's polytope. Returns the last weights and duals."""
    shards, _, penalty = objective
    X, examples, mass = shards.X.whole, shards.examples.whole, penalty.intercept_slope
    assert X is not None and examples is not None

    def image(duals: Array) -> Array:
        w = X.transposed_dot(duals[:, None])
        w[-1] = 0
        return w

    duals = mass / examples.total_weight() * examples.row_weights
    w, run.max_steps = image(duals), FRANK_WOLFE_STEPS
    while True:
        value, weights, vertex = _with_best_rho(X, examples, w, mass)
        bound = certificate.dual_objective(penalty, np.zeros(1), w)
        if not len(run.review(weights, value, value - bound, bound.take)):
            return weights, duals[:, None]
        direction, gap = image(vertex) - w, (value - bound)[0]
        length = gap / max(column_dots(direction, direction)[0], gap)
        duals += length * (vertex - duals)
        w += length * direction


def finish(objective: Objective, solution: Solution, negligible: float) -> None:
    """Give the solution the best ρ for its w, if the rows are at hand."""
    X, examples = objective.shards.X.whole, objective.shards.examples.whole
    if X is not None and examples is not None:
        mass = objective.penalty.intercept_slope
        value, solution.weights[:], _ = _with_best_rho(X, examples, solution.weights, mass)
        solution.gap[:] = np.maximum(solution.gap + value - solution.value, 0)
        solution.value[:] = value
    if solution.converged[0] and abs(solution.value[0]) <= negligible:
        warn(
            "the rows surround the origin, so the one-class model is w = 0 and its predictions "
            "mean nothing; use a mapping such as --orf, or features that are not centred"
        )


def _totals(X: Matrix, examples: Examples) -> tuple[float, Array, Array]:
    weights = examples.row_weights[:, None]
    return weights.sum(), X.transposed_dot(weights), X.column_squares(weights)[:-1]


def _with_best_rho(
    X: Matrix, examples: Examples, w: Array, mass: float
) -> tuple[Array, Array, Array]:
    """The objective and the weights with the best ρ, and the duals that put `mass` below ρ."""
    weights, row_weights = np.vstack([w[:-1], [0]]), examples.row_weights
    scores = X.dot(weights)[:, 0]
    order = np.flatnonzero(row_weights)
    order = order[scores[order].argsort()]
    filled, vertex = row_weights[order].cumsum(), np.zeros(len(scores))
    vertex[order] = np.clip(mass - (filled - row_weights[order]), 0, row_weights[order])
    value = column_dots(weights, weights) / 2 - vertex @ scores
    # If a range of values is best, ρ is its middle.
    around = np.searchsorted(filled[:-1], [mass * (1 - 1e-12), mass * (1 + 1e-12)])
    weights[-1] = -scores[order[around]].mean()
    return value, weights, vertex

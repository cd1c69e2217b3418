"""The one-class SVM: ½‖w‖² − ν·l·ρ + Σ max(0, ρ − w·xᵢ), where −ρ is a free intercept.

Its dual asks for the w = Σ αᵢxᵢ of least norm with 0 ≤ αᵢ ≤ 1 and Σαᵢ = ν·l. Rows that lie to one
side of the origin have almost every αᵢ at a bound, and a few Frank-Wolfe steps then close the gap.
"""

import numpy as np

from pylinear.arrays import Array
from pylinear.errors import PylinearError, warn
from pylinear.matrix import Matrix
from pylinear.objectives import certificate
from pylinear.objectives.objective import OVERFLOW, Objective
from pylinear.objectives.penalties import column_dots
from pylinear.objectives.shards import EMPTY_FOLD, Examples
from pylinear.solvers.stopping import Incumbent, Run

FRANK_WOLFE_STEPS = 20


def posed(objective: Objective, nu: float) -> Objective:
    """The objective with its term in ρ."""
    if not (total := objective.shards.examples.sum(Examples.total_weight)):
        raise PylinearError(EMPTY_FOLD)
    penalty = objective.penalty._replace(free_intercept=True, intercept_slope=nu * total)
    return objective._replace(penalty=penalty)


def even_weights(objective: Objective) -> Array:
    """Those of duals that are all equal, with the mean score as ρ."""
    (shards, _, penalty), mass = objective, objective.penalty.intercept_slope
    w = shards.X.sum(_row_sum, shards.examples)
    w *= mass / w[-1]
    w[-1] = -penalty.square(w) / mass
    return w


def negligible_gap(objective: Objective, tolerance: float) -> float:
    """If the rows surround the origin the optimum is 0, and no gap is small relative to that.

    The smallest column sets the scale, since larger ones may cancel and leave an optimum its size.
    """
    shards, mass = objective.shards, objective.penalty.intercept_slope
    *squares, total = shards.X.sum(_column_squares, shards.examples)
    if not np.isfinite(mass * sum(squares)):
        raise PylinearError(OVERFLOW)
    return float(tolerance**2 * mass * min(filter(None, squares), default=0) / total**2)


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


def with_best_rho(objective: Objective, best: Incumbent) -> None:
    """Move ρ to its best value for the incumbent's w, if the rows are at hand."""
    X, examples = objective.shards.X.whole, objective.shards.examples.whole
    if X is not None and examples is not None:
        mass = objective.penalty.intercept_slope
        best.value, best.W, _ = _with_best_rho(X, examples, best.W, mass)


def warn_if_void(best: Incumbent) -> None:
    if -best.bound[0] <= best.negligible:
        warn(
            "the rows surround the origin, so the one-class model is w = 0 and its predictions "
            "mean nothing; use a mapping such as --orf, or features that are not centred"
        )


def _row_sum(X: Matrix, examples: Examples) -> Array:
    return X.transposed_dot(examples.row_weights[:, None])


def _column_squares(X: Matrix, examples: Examples) -> Array:
    return np.asarray(X.column_squares(examples.row_weights[:, None])[:, 0])


def _with_best_rho(
    X: Matrix, examples: Examples, w: Array, mass: float
) -> tuple[Array, Array, Array]:
    """The objective and the weights with the best ρ, and the duals that put `mass` below ρ."""
    weights, row_weights = np.vstack([w[:-1], [0]]), examples.row_weights
    scores = X.dot(weights)[:, 0]
    order = np.flatnonzero(row_weights)
    order = order[scores[order].argsort()]
    filled, vertex = row_weights[order].cumsum(), np.zeros(len(scores))
    caps = row_weights[order]
    vertex[order] = (mass - (filled - caps)).clip(0, caps)
    value = column_dots(weights, weights) / 2 - vertex @ scores
    # If a range of values is best, ρ is its middle.
    around = np.searchsorted(filled[:-1], [mass * (1 - 1e-12), mass * (1 + 1e-12)])
    weights[-1] = -scores[order[around]].mean()
    return value, weights, vertex

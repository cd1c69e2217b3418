"""Lower bounds on the optimum. Every method stops by these, and by nothing else.

By weak duality, any duals α that are feasible give

    optimum ≥ Σᵢ gainᵢ(αᵢ) − penalty*(Xᵀα),

where Xᵀα is called their *image*. Feasible duals lie in the domain of the loss's conjugate, sum to
0 if the intercept is free, and have an image of at most 1 in size if the penalty is ‖w‖₁.
"""

import numpy as np

from pylinear.arrays import Array
from pylinear.backends import Partitioned
from pylinear.matrix import Matrix
from pylinear.objectives.losses import Losses
from pylinear.objectives.objective import Objective, Point, stacked
from pylinear.objectives.penalties import Penalty, column_dots


def dual_objective(penalty: Penalty, gain: Array, image: Array) -> Array:
    """The bound that feasible duals with this gain and this image give."""
    return np.asarray(gain - penalty.conjugate(image))


def lower_bound(
    objective: Objective, duals: Partitioned[Array], image: Array | None = None
) -> Array:
    """The bound of any duals in the loss's domain, which are first made feasible.

    It takes one pass over the rows, unless their `image` is given and no intercept is free.
    """
    shards, losses, penalty = objective
    if penalty.free_intercept:
        duals, image = losses.balanced(shards.examples, duals, penalty.intercept_slope), None
    if image is None:
        image = shards.X.sum(_image, duals, losses)
    scale = penalty.feasible_scale(image)
    if (scale != 1).any():
        duals, image = duals.derive(np.multiply, scale), scale * image
    return dual_objective(penalty, shards.examples.sum(losses.gain, duals), image)


def lower_bound_at(point: Point, columns: Array) -> Array:
    """For these targets, the bound of the duals that the loss's derivatives give at the point."""
    penalty, sums = point.objective.penalty, point.sums
    if penalty.free_intercept or not penalty.l2:
        point = point.take(columns)
        return lower_bound(point.objective, point.duals(), point.image)
    # These duals are feasible as they are, and Fenchel's equality gives their gain without a pass.
    gain = sums.smooth_loss + sums.proximal + column_dots(point.image, point.weights)
    return np.asarray(dual_objective(penalty, gain, point.image)[columns])


def _image(X: Matrix, duals: Array, losses: Losses) -> Array:
    return stacked(X.transposed_dot(duals), losses.width)

"""Which method suits a problem, and how many targets go in a batch.

The rules compare estimated times. Their figures are fitted to runs of each method on images, text,
tables and mapped features.
"""

import math
from collections.abc import Callable

from pylinear.objectives.objective import Objective
from pylinear.objectives.shards import Shards
from pylinear.solvers.cholesky import MAX_FACTOR_SIZE, factor_time
from pylinear.solvers.hessians import gram_time, is_cheap, product_time
from pylinear.solvers.preconditioner import room_for_factors

TINY_ENTRIES = 20_000  # so few take no time by any method, so they get the more exact one
FIRST_PASSES = 6  # that ascent takes to find the support
WORTH_A_PROBE = 40  # passes, of which a probe wastes three
# What Newton's method takes without a factor, in passes of ascent. It copes well with the logistic
# loss, but badly with rows that keep crossing a margin.
LOGISTIC_PASSES, PIECEWISE_PASSES = 150, 3000
SMALL_HESSIAN = 300  # features; its exact solves are worth having even if there are fewer rows
LASSO_SWEEPS = 60  # over the columns, which one Hessian saves

ROW_STATE_BYTES = 56  # of Newton's method, for each row and each column of scores
WEIGHT_STATE_BYTES = 160  # and for each weight, with the threads' partial sums
SMALL_STATE_BYTES = 1 << 25  # batches stay below this or an eighth of the data, if they can
MAX_STREAMED_BATCHES = 8
CACHED_WEIGHTS = 20_000  # the weights of wider targets crowd each other out of the cache


def lasso_uses_hessian(shards: Shards) -> bool:
    is_narrow = shards.n_columns <= min(max(shards.n_rows, SMALL_HESSIAN), MAX_FACTOR_SIZE)
    return is_narrow and gram_time(shards) <= LASSO_SWEEPS * product_time(shards)


def ascent_passes(
    objective: Objective, mean_square: Callable[[], float], support_share: Callable[[], float]
) -> float:
    """The passes that dual ascent may take before Newton's method would have been quicker.

    It is 0 where ascent does not apply, or is not expected to finish within them. The mean ‖x‖²
    and the share of rows in the support are asked for only if they matter.
    """
    shards, losses, penalty = objective
    is_factored = objective.n_weights <= MAX_FACTOR_SIZE
    if penalty.n_ridged < penalty.n_weights or not shards.in_memory():
        return 0
    if (
        is_factored
        and is_cheap(shards)
        and (not losses.smoothed or shards.n_entries < TINY_ENTRIES)
    ):
        return 0
    # The dual's condition number, which the sweeps over the support grow with.
    condition = 1 + (2 if losses.piecewise else 0.25) * losses.typical_cost * mean_square()
    passes = _newton_passes(objective, condition)
    if FIRST_PASSES + 2 * condition <= passes:
        return passes
    if not losses.piecewise or passes < WORTH_A_PROBE:
        return 0
    if not is_factored or shards.n_rows < 3 * shards.n_columns:
        return passes
    sweeps = (6 if losses.smoothed else 2) * condition  # a hinge's gap closes more slowly
    return passes if FIRST_PASSES + sweeps * support_share() <= passes else 0


def _newton_passes(objective: Objective, condition: float) -> float:
    """The time of Newton's method, counted in passes of ascent."""
    shards, losses, _ = objective
    if objective.n_weights > MAX_FACTOR_SIZE:
        return PIECEWISE_PASSES if losses.piecewise else LOGISTIC_PASSES
    steps = (20 if losses.smoothed else 6) + 1.5 * math.log2(condition)
    time = steps * factor_time(objective.n_weights) / losses.width
    time += min(shards.n_rows, 8 * shards.n_columns) * gram_time(shards)
    passes = steps + time / (shards.n_rows * (30 + product_time(shards)))
    return min(passes * min(losses.width, 4), PIECEWISE_PASSES)


def newton_goes_one_by_one(shards: Shards) -> bool:
    """Whether each thread takes one target, instead of all threads a batch."""
    return shards.n_columns > CACHED_WEIGHTS and shards.X.whole is not None


def batch_size(objective: Objective) -> int:
    shards, size = objective.shards, objective.n_weights
    room = shards.spare_bytes / (WEIGHT_STATE_BYTES * size + 1)
    factors = room_for_factors(shards, size)
    if shards.X.whole is None:
        # Each batch makes its own passes, which are dear, but factors save most of them.
        if factors >= max(len(objective.losses) / MAX_STREAMED_BATCHES, 1):
            room = min(room, factors)
    else:
        modest = min(shards.spare_bytes, max(SMALL_STATE_BYTES, 1.5 * shards.n_entries))
        room = min(room, modest / (ROW_STATE_BYTES * shards.n_rows), factors or room)
    return max(int(room), 1)

"""Which method suits a problem, and how many targets go in a batch.

The rules compare estimated times. Their figures are fitted to runs of each method on images, text,
tables and mapped features.
"""

import math
from collections.abc import Callable

from pylinear.matrix.grams import outer_product_time
from pylinear.objectives.objective import Objective
from pylinear.objectives.shards import Shards
from pylinear.solvers.cholesky import MAX_FACTOR_SIZE, factor_time
from pylinear.solvers.hessians import affordable_share, gram_time, product_time
from pylinear.solvers.preconditioner import room_for_factors

TINY_ENTRIES = 20_000  # so few take no time by any method, so they get the more exact one
FIRST_PASSES = 6  # that ascent takes to find the support, and that a trial of it runs for
TRIAL_SHARE = 0.3  # of Newton's time, the most that a trial may waste
MANY_ROWS = 12  # for each feature
SHORT_ROW = 12  # entries; ascent then spends most of its time between rows, and on one thread
# With many rows, ascent is never in time if the condition number is this many times its passes.
HOPELESS = 8
LONGEST_FORECAST = 1000  # passes; beyond, a trial cannot tell slow from separable
# What Newton's method takes without a factor, in passes of ascent. It copes well with the logistic
# loss, but badly with rows that keep crossing a margin.
LOGISTIC_PASSES, PIECEWISE_PASSES = 80, 3000
SMALL_HESSIAN = 300  # features; its exact solves are worth having even if there are fewer rows
PIECE_PRODUCTS = 25  # that a row may cost when it changes its piece, which few do in one step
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
    objective: Objective, mean_square: Callable[[], float], trial: Callable[[float], float]
) -> float:
    """The passes that dual ascent may take before Newton's method would have been quicker.

    It is 0 where ascent does not apply, or is not expected to finish within them. The mean ‖x‖²,
    and the ratio of gap to dual objective that some passes leave, are found only if they matter.
    """
    shards, losses, _ = objective
    if not shards.in_memory():
        return 0
    is_factored = objective.n_weights <= MAX_FACTOR_SIZE
    is_exact_anyway = not losses.smoothed or shards.n_entries < TINY_ENTRIES
    if is_factored and affordable_share(shards) >= 1 and is_exact_anyway:
        return 0
    has_few_rows = shards.n_rows < 3 * shards.n_columns
    if shards.row_length < SHORT_ROW and len(losses) == 1 and not (has_few_rows or losses.smoothed):
        return 0
    # A bound on the dual's condition number, which is loose if there are few rows for the features.
    condition = 1 + (2 if losses.piecewise else 0.25) * losses.typical_cost * mean_square()
    passes = _newton_passes(objective, condition)
    if min(FIRST_PASSES + 3 * condition, LONGEST_FORECAST) <= passes:
        return passes
    if has_few_rows and not is_factored:
        return passes
    # A trial keeps one thread busy and about one idle.
    is_affordable = TRIAL_SHARE * (passes - FIRST_PASSES) * len(losses) >= 2 * FIRST_PASSES
    crowding = min(shards.n_rows / (MANY_ROWS * shards.n_columns), 1)
    if not is_affordable or (crowding * condition > HOPELESS * passes and not has_few_rows):
        return 0
    # Only a piecewise loss sheds rows as ascent goes on, and has momentum.
    forecast = FIRST_PASSES + (100 if losses.piecewise else 180) * trial(FIRST_PASSES) ** 0.6
    return passes if forecast <= passes else 0


def _newton_passes(objective: Objective, condition: float) -> float:
    """The time of Newton's method, counted in passes of ascent."""
    shards, losses, _ = objective
    if objective.n_weights > MAX_FACTOR_SIZE:
        return PIECEWISE_PASSES if losses.piecewise else LOGISTIC_PASSES
    steps = (20 if losses.smoothed else 6) + 1.5 * math.log2(condition)
    time = steps / 2 * factor_time(objective.n_weights) / losses.width
    time += min(shards.n_rows, 5 * shards.n_columns) * gram_time(shards)
    shared = 0.5 if len(losses) > 3 and not losses.smoothed else 1  # targets share their passes
    passes = shared * steps + time / (shards.n_rows * (30 + 1.6 * product_time(shards)))
    return min(passes * min(losses.width, 4), PIECEWISE_PASSES)


def search_follows_pieces(objective: Objective) -> bool:
    """Whether a solve at the next C should keep the loss as an explicit quadratic."""
    shards, losses, penalty = objective
    if losses.smoothed or not losses.piecewise or penalty.n_ridged < penalty.n_weights:
        return False
    return (
        shards.in_memory() is not None
        and len(losses) <= room_for_factors(shards, shards.n_columns)
        and factor_time(shards.n_columns) <= shards.n_rows * product_time(shards)
        and outer_product_time(shards.row_length, shards.n_columns)
        <= PIECE_PRODUCTS * product_time(shards)
    )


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

"""The only chooser: from a problem's shape, the threads and the memory to a `Plan`.

A plan lists methods in the order in which they are tried. Each may run for as long as the next is
expected to take, and then hands over, so a wrong forecast costs a small factor at most.
"""

import math
from collections.abc import Callable
from enum import StrEnum
from typing import Any, NamedTuple

from pylinear import costs, parallel
from pylinear.backends import Local
from pylinear.matrix.layout import VECTOR_WIDTH
from pylinear.objectives.losses import Losses, OneClassHinge, Separable, SquaredHinge
from pylinear.objectives.objective import Objective
from pylinear.solvers.newton.hessians import affordable_fraction
from pylinear.solvers.newton.preconditioner import CROWDED_ROWS, STEP_CALLS, Preconditioning
lazy from pylinear.objectives.multiclass import Softmax
lazy from pylinear.solvers.dual.threads import useful_count

# Forecasts of iterations, from runs on images, text, tables and mapped features. Newton's method
# also takes STEPS_PER_DOUBLING for each doubling of the condition number.
NEWTON_STEPS, LAGRANGIAN_STEPS, STEPS_PER_DOUBLING, INTERIOR_POINT_STEPS = 6, 20, 1.5, 25
# What Newton's method takes without a factor, in passes of ascent. It copes well with the logistic
# loss, but badly with rows that keep crossing a margin.
LOGISTIC_PASSES, PIECEWISE_PASSES = 80, 3000
CROWDED_PASSES = 10  # for either, with many rows for each weight; its diagonal is then good enough
FIRST_PASSES = 6  # that ascent takes to find the support vectors, and that a trial of it runs for
LONGEST_FORECAST = 1000  # passes; beyond, the condition number cannot tell slow from separable
TRIAL_FRACTION = 0.22  # of Newton's time, the most that a trial of ascent may waste
MANY_ROWS = 12  # for each feature; ascent then takes about as many passes as the condition number
HOPELESS = 8  # times the passes that it may take: a condition number that is not worth a trial
SHORT_ROW = 12  # entries; ascent then spends most of its time between rows, and on one thread
TINY_ENTRIES = 20_000  # so few take no time by any method, so they get the more exact one
L1_SWEEPS = 60  # over the columns, which one Hessian saves
L1_CROWDED_ROWS = 10  # for each feature, from which products beat sweeps over the columns
L1_FACTORS = 3  # that the sweeps over one Hessian and its exact solves cost
MOVING_ROW_PRODUCTS = 25  # that a row may cost when it enters or leaves the active set
# Targets whose weights for a feature fill a cache line, and the entries of a row whose lines fill
# the first-level cache. Longer rows are quicker for one target at a time.
MAX_LANES, LANE_ROW_LENGTH = 8, 500

MAX_FACTOR_SIZE = 4200  # beyond, a Hessian and its factor take over 100 MB for each target
SMALL_HESSIAN = 300  # features; its exact solves are worth having even if there are fewer rows
CACHED_WEIGHTS = 20_000  # the weights of wider targets crowd each other out of the cache
ROW_STATE_BYTES = 56  # of Newton's method, for each row and each column of scores
COORDINATE_ROW_BYTES = 72  # the same for a coordinate method, besides the labels and squares
LANE_BYTES = 40  # for each row and each weight of a target that shares the steps of dual ascent
WIDENING_BYTES = 24  # for each entry of shifted rows, which dual ascent copies
MAX_WHOLE_ROWS = 2**31 - 1  # coordinate methods number rows in 32 bits
WEIGHT_STATE_BYTES = 160  # for each weight, with the threads' partial sums
SMALL_STATE_BYTES = 1 << 25  # batches stay below this or an eighth of the data, if they can
MAX_STREAMED_BATCHES = 8  # each makes passes of its own, but factors save most passes


class Method(StrEnum):
    NEWTON = "newton"
    SMALL_NEWTON = "small newton"
    ACTIVE_SET = "active set"
    DUAL_ASCENT = "dual coordinate ascent"
    FRANK_WOLFE = "frank-wolfe"
    L1_BY_HESSIAN = "proximal newton by hessian"
    L1_BY_COLUMNS = "proximal newton by columns"
    L1_BY_PRODUCTS = "proximal newton by products"
    INTERIOR_POINT = "interior point"


class Stage(NamedTuple):
    method: Method
    time_allowed: float = math.inf  # for each target, by the cost model


class Plan(NamedTuple):
    stages: tuple[Stage, ...]
    preconditioning: Preconditioning  # of Newton's method
    batch_size: int  # targets that share each pass over the rows
    threads_take_targets: bool  # each thread solves one target, instead of all threads a batch

    def described(self) -> dict[str, Any]:
        """As JSON values."""
        return {
            "methods": [str(stage.method) for stage in self.stages],
            "preconditioning": str(self.preconditioning),
            "batch_size": self.batch_size,
            "threads_take_targets": self.threads_take_targets,
        }


class Probes(NamedTuple):
    """What takes a pass over the rows to find out, and so is asked only if it matters."""

    mean_square: Callable[[], float]  # of ‖x‖, as dual ascent sees the rows
    gap_after: Callable[[float], float]  # so many passes of ascent, over the dual objective


def choose(objective: Objective, probes: Probes, is_on_path: bool) -> Plan:
    """A problem is on a path if it starts from the optimum at the last C of a search."""
    covers, stages = covering(objective), list[Stage]()
    last_resort = _interior_point_time(objective) if Method.INTERIOR_POINT in covers else math.inf
    if objective.penalty.l1:
        if Method.SMALL_NEWTON in covers:
            stages.append(Stage(Method.SMALL_NEWTON))
        stages += _l1_stages(objective, covers, last_resort)
    else:
        if Method.FRANK_WOLFE in covers:
            stages.append(Stage(Method.FRANK_WOLFE))
        elif is_on_path and Method.ACTIVE_SET in covers and _active_set_pays(objective):
            stages.append(Stage(Method.ACTIVE_SET))
        elif Method.SMALL_NEWTON in covers:
            stages.append(Stage(Method.SMALL_NEWTON))
        elif Method.DUAL_ASCENT in covers and (time := _ascent_time(objective, probes)):
            stages.append(Stage(Method.DUAL_ASCENT, min(time, last_resort)))
        stages.append(Stage(Method.NEWTON, last_resort))
    if last_resort < math.inf:
        stages.append(Stage(Method.INTERIOR_POINT))
    return plan_of(objective, *stages)


def covering(objective: Objective) -> set[Method]:
    """The methods that can work on this problem, in the memory that it has."""
    shards, losses, penalty = objective
    is_stored, is_whole = shards.in_memory() is not None, shards.X.whole is not None
    can_join = is_whole or (isinstance(shards.X, Local) and _has_room_for_every_row(objective))
    is_one_class, has_factor = isinstance(losses, OneClassHinge), _n_factors(objective) >= 1
    # The interior-point method holds its dense system a few times over.
    system_bytes = 32 * shards.n_rows * losses.width * (penalty.n_weights + 8 * losses.width)
    spare_bytes = max(shards.spare_bytes, SMALL_STATE_BYTES)
    has_dual_steps = not (penalty.l1 or is_one_class)
    can_widen = is_whole and WIDENING_BYTES * shards.n_entries <= spare_bytes
    is_quadratic = isinstance(losses, SquaredHinge) and not (penalty.l1 or penalty.free_intercept)
    verdicts = {
        Method.NEWTON: not penalty.l1,
        Method.SMALL_NEWTON: is_stored and not is_one_class and _is_small(objective),
        Method.ACTIVE_SET: is_stored and is_quadratic and _n_factors(objective) >= len(losses),
        Method.DUAL_ASCENT: has_dual_steps and (can_widen or (can_join and shards.is_stored())),
        Method.FRANK_WOLFE: is_whole and is_one_class,
        Method.L1_BY_HESSIAN: bool(penalty.l1) and has_factor,
        Method.L1_BY_COLUMNS: bool(penalty.l1) and can_join,
        Method.L1_BY_PRODUCTS: bool(penalty.l1),
        Method.INTERIOR_POINT: is_whole and system_bytes <= shards.working_bytes / 2,
    }
    return {method for method, covers in verdicts.items() if covers}


def plan_of(objective: Objective, *stages: Stage) -> Plan:
    """The plan that runs these stages."""
    shards, first = objective.shards, stages[0].method
    is_wide = shards.n_columns > CACHED_WEIGHTS and shards.X.whole is not None
    by_columns = any(stage.method is Method.L1_BY_COLUMNS for stage in stages)
    by_target = is_wide or by_columns or first is Method.DUAL_ASCENT
    size = 1 if by_target or first is Method.L1_BY_PRODUCTS else _batch_size(objective)
    preconditioning = _preconditioning(objective, size)
    if first is Method.DUAL_ASCENT:
        size = _n_lanes(objective)
    return Plan(stages, preconditioning, size, by_target)


def _n_lanes(objective: Objective) -> int:
    """The targets that share each step of dual ascent."""
    shards, losses, _ = objective
    if not losses.is_piecewise or shards.shape.row_length > LANE_ROW_LENGTH:
        return 1
    n_threads = parallel.thread_count()
    room = shards.working_bytes / (LANE_BYTES * (shards.n_rows + shards.n_columns) * n_threads)
    most = min(room // VECTOR_WIDTH * VECTOR_WIDTH, MAX_LANES) or 1
    n_batches = math.ceil(len(losses) / (most * n_threads)) * n_threads  # so threads end together
    return math.ceil(len(losses) / n_batches)


def _has_room_for_every_row(objective: Objective) -> bool:
    """Whether a coordinate method can hold its state for all rows, on every thread that it uses."""
    shards, losses, _ = objective
    n_states = min(len(losses), parallel.thread_count()) * losses.width
    needed = shards.n_rows * (ROW_STATE_BYTES + COORDINATE_ROW_BYTES * n_states)
    return needed <= shards.working_bytes and shards.n_rows <= MAX_WHOLE_ROWS


def _n_factors(objective: Objective, size: int | None = None) -> float:
    """How many Hessians fit in memory with their factors, beside a factorisation's work space."""
    size = objective.n_weights if size is None else size
    return (
        objective.shards.working_bytes / (6 * size * size + 1) - 4 if size <= MAX_FACTOR_SIZE else 0
    )


def _preconditioning(objective: Objective, batch_size: int) -> Preconditioning:
    shards, losses, _ = objective
    n_grams = _n_pairs(losses)
    is_joint_dear = n_grams > losses.width * affordable_fraction(shards.shape)
    if not is_joint_dear and _n_factors(objective) >= batch_size:
        return Preconditioning.CHOLESKY
    if n_grams and _n_factors(objective, shards.n_columns) >= losses.width:
        return Preconditioning.CHOLESKY_BY_CLASS
    return Preconditioning.DIAGONAL


def _batch_size(objective: Objective) -> int:
    shards, n_targets, n_factors = objective.shards, len(objective.losses), _n_factors(objective)
    room = shards.working_bytes / (WEIGHT_STATE_BYTES * objective.n_weights + 1)
    if shards.X.whole is not None:
        modest = min(shards.working_bytes, max(SMALL_STATE_BYTES, 1.5 * shards.n_entries))
        room = min(room, modest / (ROW_STATE_BYTES * shards.n_rows), n_factors or room)
    elif n_factors >= max(n_targets / MAX_STREAMED_BATCHES, 1):
        room = min(room, n_factors)
    return int(min(max(room, 1), n_targets))


def _interior_point_time(objective: Objective) -> float:
    n_equations = objective.shards.n_rows * objective.losses.width
    return INTERIOR_POINT_STEPS * costs.interior_point_step(n_equations, objective.n_weights)


def _is_small(objective: Objective) -> bool:
    """Whether exact Hessians of all targets take less time than the interpreter does in a step."""
    shape, losses = objective.shards.shape, objective.losses
    n_grams = max(_n_pairs(losses), 1)
    row_time = n_grams * costs.row_outer_product(shape)
    row_time += 2 * losses.width * costs.row_product(shape)
    time = len(losses) * (shape.n_rows * row_time + costs.factor(objective.n_weights))
    return time <= STEP_CALLS * costs.CALL and (
        isinstance(losses, Separable) or _n_pairs(losses) > 0
    )


def _n_pairs(losses: Losses) -> int:
    """Every row of a softmax adds to the Gram matrix of every pair of classes."""
    return math.comb(losses.width, 2) if losses.width > 1 and isinstance(losses, Softmax) else 0


def _l1_stages(objective: Objective, covers: set[Method], last_resort: float) -> list[Stage]:
    shape, by_columns = objective.shards.shape, Method.L1_BY_COLUMNS in covers
    if Method.L1_BY_HESSIAN in covers and (_l1_hessian_pays(objective) or not by_columns):
        return [Stage(Method.L1_BY_HESSIAN, last_resort)]
    if not by_columns:
        return [Stage(Method.L1_BY_PRODUCTS, last_resort)]
    stages = [Stage(Method.L1_BY_COLUMNS, last_resort)]
    if shape.n_rows < L1_CROWDED_ROWS * shape.n_columns:
        return stages
    time = L1_SWEEPS * objective.losses.width * shape.n_rows * costs.row_product(shape)
    return [Stage(Method.L1_BY_PRODUCTS, min(time, last_resort)), *stages]


def _l1_hessian_pays(objective: Objective) -> bool:
    shape, width = objective.shards.shape, objective.losses.width
    time = width * costs.row_gram(shape)  # for each row
    if objective.n_weights > SMALL_HESSIAN:
        time += L1_FACTORS * costs.factor(objective.n_weights) / shape.n_rows
    is_narrow = objective.n_weights <= max(shape.n_rows, SMALL_HESSIAN)
    is_cheap = time <= L1_SWEEPS * costs.row_product(shape)
    return is_narrow and is_cheap


def _active_set_pays(objective: Objective) -> bool:
    shape = objective.shards.shape
    product = costs.row_product(shape)
    is_factor_cheap = costs.factor(shape.n_columns) <= shape.n_rows * product
    return is_factor_cheap and costs.row_outer_product(shape) <= MOVING_ROW_PRODUCTS * product


def _ascent_time(objective: Objective, probes: Probes) -> float:
    """The time of Newton's method, or 0 if dual ascent is not expected to finish within that."""
    shape, losses = objective.shards.shape, objective.losses
    is_factored = _n_factors(objective) >= 1
    is_quick_anyway = not losses.has_kinks or shape.n_entries < TINY_ENTRIES
    if is_factored and affordable_fraction(shape) >= 1 and is_quick_anyway:
        return 0
    if is_factored and objective.shards.X.whole is None:
        return 0  # Newton's targets share their few passes over the disk
    has_few_rows = shape.n_rows < 3 * shape.n_columns
    if shape.row_length < SHORT_ROW and len(losses) == 1 and not (has_few_rows or losses.has_kinks):
        return 0
    # A bound on the dual's condition number, which is loose if there are few rows for the features.
    curvature = losses.typical_cost * (2 if losses.is_piecewise else 0.25)
    condition = 1 + curvature * probes.mean_square()
    passes = _newton_passes(objective, condition)
    time = passes * shape.n_rows * costs.row_step(shape)
    if min(FIRST_PASSES + 3 * condition, LONGEST_FORECAST) <= passes:
        return time
    if has_few_rows and not is_factored:
        return time
    # A trial may keep only one thread busy, while the others wait.
    spare = TRIAL_FRACTION * costs.elapsed((passes - FIRST_PASSES) * len(losses))
    crowding = min(shape.n_rows / (MANY_ROWS * shape.n_columns), 1)
    if spare < FIRST_PASSES or (crowding * condition > HOPELESS * passes and not has_few_rows):
        return 0
    # Fitted to the passes that followed such trials. Only a piecewise loss sheds rows as it goes.
    more = (100 if losses.is_piecewise else 180) * probes.gap_after(FIRST_PASSES) ** 0.6
    return time if FIRST_PASSES + more <= passes else 0


def _newton_passes(objective: Objective, condition: float) -> float:
    """The passes that dual ascent makes in the time of Newton's method."""
    shape, losses = objective.shards.shape, objective.losses
    if _n_factors(objective) < 1:
        # Of several classes, each keeps about two classes' rows inside its margin.
        n_curved = shape.n_rows * min(2 / len(losses), 1)
        if n_curved >= CROWDED_ROWS * objective.n_weights and not losses.has_kinks:
            return CROWDED_PASSES * min(len(losses), 2)
        return PIECEWISE_PASSES if losses.is_piecewise else LOGISTIC_PASSES
    steps: float = LAGRANGIAN_STEPS if losses.has_kinks else NEWTON_STEPS
    steps += STEPS_PER_DOUBLING * math.log2(condition)
    # About every other step gets a factor, and five rows for each feature enter the Hessians.
    time = steps / 2 * costs.factor(objective.n_weights) / losses.width
    time += min(shape.n_rows, 5 * shape.n_columns) * costs.row_gram(shape)
    sharing = 0.5 if len(losses) > 3 and not losses.has_kinks else 1  # of passes, between targets
    passes = sharing * steps + time / (shape.n_rows * costs.row_step(shape))
    # Newton's method uses every thread. Ascent uses one for each target, or for each part of a lone
    # target's sweep. Half of Newton's work is counted as serial, which its interpreter time is.
    n_tasks = len(losses) if len(losses) > 1 else useful_count(shape.n_columns, shape.n_entries)
    threading = (1 + costs.elapsed(1) / costs.elapsed(1, n_tasks)) / 2
    return min(passes * threading * min(losses.width, 4), PIECEWISE_PASSES)

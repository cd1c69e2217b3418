"""The form that the best kernel takes for all rows: exact, in cells, or with fewer features."""

import math

import numpy as np

from pylinear.problems import Loss
from pylinear.settings import ALL_ROWS, Settings
from pylinear.workflow.auto.climb import Climb, Place, automatic_sigma
from pylinear.workflow.auto.search import Search
from pylinear.workflow.auto.trials import Judge, Split, Trial, cheapest_of_the_best
from pylinear.workflow.cellwise import divide
from pylinear.workflow.defaults import rounded
from pylinear.workflow.exact import CACHE_SHARE, MAX_CACHE_BYTES, ROWS_SHARE
from pylinear.workflow.preparation import fit_scaling
from pylinear.workflow.sampling import rows_of

LEAST_ROWS = 8  # fewer cannot be validated
# Support vectors that a row meets, and so the time for each row: up to the first, the exact kernel
# is as cheap as any mapping and gets a search; up to the second, it is still worth one fit.
CHEAP_WIDTH, AFFORDABLE_WIDTH = 3500, 24_000
HINGE_WIDTH = 1000  # and from here, fewer of them are worth a trial of the hinge
CELL_ROWS, TRIED_CELLS = 2500, 8
# Each quadrupling of the rows is taken to gain this share of what the last one gained.
LATER_GAIN = 0.7
# Beside a measured error, an extrapolated one counts as this much larger for each quadrupling.
DOUBT = 1.05
FIRST_WIDTH, MAX_WIDTH = 512, 4096
SIGMA_RATE = 1 / 8  # denser rows suit a narrower kernel: the best σ goes about as rows^(−this)
FEATURE_COST = 6  # of a mapped feature in training, in support vectors
# Cells that reap over half of the gain expected of more rows show that the data has fine detail,
# which a few landmarks miss. Those are then tried only up to this many times the cells' cost.
DEARER = 4


def finish_kernel(
    search: Search, kernel: Climb, rivals: list[Climb], earlier: Trial | None
) -> tuple[Settings, Trial]:
    kernel = _with_hinge(search, kernel)
    whole = kernel.best
    is_exact, growth = whole.settings.has_exact_kernel, search.n_rows / whole.n_rows
    if search.given.cells:
        return _in_cells(search, kernel, rivals, search.given.cells, search.judge(search.most_rows))
    final = search.for_rows(whole.settings, search.n_rows)
    if is_exact and growth * whole.width <= 1.5 * CHEAP_WIDTH and _has_room(search, whole):
        return final, whole
    judge = search.judge_of(search.splits[: len(kernel.judge.folds)], search.most_rows)
    # Each option is the settings for all rows, and their trial.
    options: list[tuple[Settings, Trial]] = []
    if search.n_rows >= 4 * _cell_rows(search):
        options.append(
            _in_cells(search, kernel, rivals, round(search.n_rows / _cell_rows(search)), judge)
        )
    expected = whole._replace(error=_expected_error(earlier, whole, judge.n_rows))
    exact_width = growth * whole.width
    is_affordable = is_exact and exact_width <= AFFORDABLE_WIDTH and _has_room(search, whole)
    if not is_exact or not options or not options[0][1].clearly_beats(expected):
        # A row meets each feature in all of its pairs, and in many passes.
        cost = FEATURE_COST * (search.n_classes - 1 if final.one_vs_one else 1)
        most = exact_width / cost if is_affordable else MAX_WIDTH
        if is_exact and options and options[0][1].error < (whole.error + expected.error) / 2:
            most = min(most, DEARER * options[0][1].width / cost)
        options += _by_width(search, kernel, judge, expected if is_exact else None, most)
    if is_affordable:
        options.append((final, expected._replace(width=exact_width)))
    if is_exact and search.given.components:
        options = [option for option in options if option[0].components == ALL_ROWS]
    if not options:
        return final, whole
    winner = cheapest_of_the_best([trial for _, trial in options])
    settings = next(settings for settings, trial in options if trial is winner)
    return settings, whole if settings is final else winner


def _cell_rows(search: Search) -> int:
    return CELL_ROWS * min(max(search.n_classes // 2, 1), 8)  # a pair has 2/k of a cell's rows


def _has_room(search: Search, exact: Trial) -> bool:
    """For all rows, and for most of the kernel that a subproblem needs."""
    budget, share = search.data.budget, 2 / search.n_classes if exact.settings.one_vs_one else 1
    kernel_bytes = 4 * share * search.n_rows * share * exact.width * search.n_rows / exact.n_rows
    has_cache = kernel_bytes <= 2 * min(CACHE_SHARE * budget, MAX_CACHE_BYTES)
    return has_cache and search.row_bytes * search.n_rows <= ROWS_SHARE * budget


def _with_hinge(search: Search, kernel: Climb) -> Climb:
    """It has fewer support vectors than its square, which is quicker to search with."""
    settings = kernel.settings
    if "solver" not in settings.unset or settings.problem.loss is not Loss.SQUARED_HINGE:
        return kernel
    width = kernel.best.width * search.n_rows / kernel.best.n_rows
    if not settings.has_exact_kernel or width < HINGE_WIDTH:
        return kernel
    C = 2 * settings.C if "C" in settings.unset else settings.C
    hinge = Climb(kernel.judge, settings._replace(solver=3, C=C), kernel).visit(kernel.place)
    return kernel if kernel.best.clearly_beats(hinge.best, 0.5) else hinge


def _in_cells(
    search: Search, kernel: Climb, rivals: list[Climb], n_cells: int, judge: Judge
) -> tuple[Settings, Trial]:
    settings = search.for_rows(kernel.settings, search.n_rows // n_cells)._replace(cells=n_cells)
    n_in_pool = max(round(n_cells * search.pool.n_rows / search.n_rows), 1)
    if n_in_pool < 4 * TRIED_CELLS:  # a search of some would cost too much of one fit of all
        sigma = kernel.best.settings.sigma
        if sigma and kernel.moves_sigma and not search.given.cells:
            sigma = rounded(sigma * (search.n_rows / kernel.best.n_rows) ** -SIGMA_RATE)
        settings = settings._replace(sigma=sigma, C=kernel.best.settings.C)
        (trial,) = judge.trials([settings._replace(cells=n_in_pool)])
        return settings, trial
    near = _near(search, settings._replace(cells=n_in_pool), kernel.place, rivals)
    everywhere = Climb(judge, near.settings._replace(cells=n_in_pool)).visit(near.place)
    chosen = everywhere.best.settings._replace(cells=n_cells)
    if everywhere.moves_sigma and search.pool.n_rows < search.n_rows:
        sigma = automatic_sigma(search.data, chosen._replace(sigma=None))
        chosen = chosen._replace(sigma=rounded(sigma * 2 ** (near.place.sigma / 2)))
    return chosen, everywhere.best


def _near(search: Search, settings: Settings, start: Place, rivals: list[Climb]) -> Climb:
    """A search on a few whole cells, whose rows lie as close together as they will in all."""
    random = np.random.default_rng([settings.seed, 6])
    cells = divide(search.pool, settings, fit_scaling(search.pool, settings))[0]
    tried = random.permutation(len(cells.offsets))[:TRIED_CELLS]
    rows = np.flatnonzero(np.isin(cells.nearest(rows_of(search.pool)[0]), tried))
    held_out, training = np.split(random.permutation(rows), [len(rows) // 4])
    splits = [Split(training, held_out)] if len(rows) >= LEAST_ROWS else search.splits[:1]
    judge, settings = (
        search.judge_of(splits, search.most_rows),
        settings._replace(cells=len(tried)),
    )
    # Rows that are this dense are fitted best by a kernel narrower than their cell.
    leader = Climb(judge, settings).sweep(Place(-2, start.C)).climb(-1)
    for scale in [rival.settings.scale for rival in rivals]:
        rival = Climb(judge, settings._replace(scale=scale)).sweep(leader.place)
        if rival.best.error < leader.best.error:
            leader = rival.climb(-1)
    return leader


def _by_width(
    search: Search, kernel: Climb, judge: Judge, exact: Trial | None, most: float
) -> list[tuple[Settings, Trial]]:
    """Double the width for as long as that gains, and may yet reach the exact kernel."""
    settings = search.for_rows(kernel.best.settings, search.n_rows)
    if search.given.components:
        trials = [] if exact else judge.trials([settings])
        return [(trial.settings, trial) for trial in trials]
    count = FIRST_WIDTH if exact else settings.n_components(len(search.data.feature_ids))
    trials = []
    while count <= most:
        climb = Climb(judge, _at_width(search, settings, count))
        trial = (climb.visit if trials else climb.sweep)(Place()).best
        settings = settings._replace(C=trial.settings.C)
        gains = not trials or trial.clearly_beats(trials[-1])
        trials.append(trial)
        count *= 2
        if not gains or count > min(MAX_WIDTH, judge.n_rows) or not _fits(search, count):
            break
        if exact and not exact.clearly_beats(trial):
            break
        # Doubling the width has about the gain of the doubling before it, or less.
        gain = trials[-2].error - trial.error if len(trials) > 1 else 0.05 * trial.error
        if exact and exact._replace(error=exact.error + 2 * gain).clearly_beats(trial):
            break
    return [(trial.settings, trial) for trial in trials]


def _at_width(search: Search, settings: Settings, count: int) -> Settings:
    if settings.mapping != "nystroem" and search.given.bits is None:
        settings = settings._replace(bits=8)
    if settings.has_exact_kernel and search.n_classes and "solver" in settings.unset:
        settings = settings._replace(solver=1)
    return settings._replace(components=count)


def _fits(search: Search, count: int) -> bool:
    return 32 * count**2 + 8 * count * search.n_rows <= search.data.budget / 2


def _expected_error(earlier: Trial | None, last: Trial, n_rows: int) -> float:
    """With more rows, from how the error fell with the last ones."""
    if earlier is None or not 0 < last.error < earlier.error < math.inf:
        return last.error
    rate = math.log(last.error / earlier.error) / math.log(last.n_rows / earlier.n_rows)
    power = min(LATER_GAIN * rate + math.log(DOUBT, 4), 0)
    return last.error * math.pow(n_rows / last.n_rows, power)

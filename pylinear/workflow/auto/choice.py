"""The order in which `--auto` tries things: by successive halving (Jamieson and Talwalkar, 2016).

Many candidates train on a few thousand rows, and the best go on to four times as many. The kernel
is exact for as long as that is cheap. Beyond, it competes with cells and with fewer landmarks.
"""

import math
from typing import NamedTuple

import numpy as np

from pylinear import progress
from pylinear.errors import PylinearError
from pylinear.problems import Task
from pylinear.settings import ALL_ROWS, Settings
from pylinear.workflow.auto.climb import Climb, Place
from pylinear.workflow.auto.finish import CHEAP_WIDTH, LEAST_ROWS, finish_kernel
from pylinear.workflow.auto.search import PAIR_ROWS, Search
from pylinear.workflow.auto.trials import Judge, Trial, cheapest_of_the_best
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.defaults import kernel_defaults, rounded
from pylinear.workflow.metrics import Metric
from pylinear.workflow.preparation import fit_scaling, scaled
from pylinear.workflow.sampling import rows_of, sample

FIRST_ROWS, FIRST_ROWS_PER_CLASS, GROWTH = 1200, 60, 4  # that a fold trains on
SETTLING_ROWS = 4000  # a kernel that is no better than a line with so many seldom becomes so
FAR_BEHIND = 4  # times the margin of chance; such a candidate is given up
CLOSE_ERROR = 1.05  # times the leader's; such a scaling may yet win with more rows
BANDS = (0.125, 0.25, 0.5, 1.0)  # values of p, in typical errors


class Choice(NamedTuple):
    settings: Settings  # with nothing left to choose
    winner: Trial | None  # the largest trial of those settings, if the rows allow any
    trials: list[Trial]


def choose(data: Dataset, settings: Settings, metric: Metric, only_plain: bool = False) -> Choice:
    """`only_plain` rules out what LIBLINEAR's format cannot hold."""
    search = Search(data, settings, metric, only_plain)
    chosen, winner = _run(search)
    return Choice(chosen._replace(unset=frozenset()), winner, search.log)


def require_choosable(settings: Settings) -> None:
    if settings.problem.task is Task.ONE_CLASS:
        raise PylinearError(
            "--auto needs labels to validate by, and -s 21 is one-class; use --grid"
        )


def _run(search: Search) -> tuple[Settings, Trial | None]:
    given = search.given
    if search.pool.n_rows < LEAST_ROWS or search.n_classes == 1:
        return _kernel(search) if given.mapping else given, None
    judge = search.judge(max(FIRST_ROWS, min(FIRST_ROWS_PER_CLASS * search.n_classes, 10_000)))
    with progress.part(0.3):
        kernel, rivals = (None, []) if search.only_plain else _first_kernel(search, judge)
        line = None if given.mapping else _first_line(search, judge)
    earlier = None
    while kernel:
        if line and kernel.best.clearly_beats(line.best, FAR_BEHIND):
            line = None
        n_rows = _next_rows(search, kernel.best)
        is_last = n_rows == judge.n_rows
        is_settled = is_last or judge.n_rows >= SETTLING_ROWS or search.is_wide
        if line and is_settled and not kernel.best.clearly_beats(line.best):
            break
        if is_last:
            with progress.part(0.4):
                return finish_kernel(search, kernel, rivals, earlier)
        earlier, judge = kernel.best, search.judge(n_rows, kernel.best)
        with progress.part(0.3):
            kernel = search.again(kernel, judge).climb(kernel.likelier_side())
            kernel, rivals = _against(search, kernel, rivals)
            line = line and search.again(line, judge)
    assert line
    with progress.part(0.5):
        return _finish_line(search, line)


def _next_rows(search: Search, leader: Trial) -> int:
    """The same again, if a search on more would be dear."""
    growth = min(GROWTH, search.most_rows / leader.n_rows)
    is_exact = leader.settings.has_exact_kernel
    is_cheap = is_exact and growth * leader.width <= CHEAP_WIDTH
    if is_cheap or leader.n_rows < SETTLING_ROWS:
        return round(growth * leader.n_rows)
    return leader.n_rows


def _against(search: Search, leader: Climb, rivals: list[Climb]) -> tuple[Climb, list[Climb]]:
    """Scalings that few errors could not tell from the leader's get another trial."""
    if not search.has_few_errors:
        return leader, rivals
    rivals = [search.again(rival, leader.judge) for rival in rivals]
    for rival in rivals:
        if rival.best.clearly_beats(leader.best):
            return rival.climb(-1), [leader]
    return leader, _close_to(leader, rivals)


def _with_intercept(search: Search, settings: Settings, is_free: bool) -> Settings:
    if "bias" not in settings.unset:
        return settings
    return settings._replace(bias=1.0, free_bias=is_free and settings.problem.allows_free_bias)


def _kernel(search: Search) -> Settings:
    settings = search.given
    if settings.mapping is None:
        uses_landmarks = settings.has_support_vectors or search.is_wide
        settings = settings._replace(mapping="nystroem" if uses_landmarks else "orf")
    if settings.mapping == "nystroem" and settings.has_support_vectors:
        settings = settings._replace(components=settings.components or ALL_ROWS)
    if settings.sigma is not None:  # which is in the units of the scaling
        settings = settings._replace(unset=settings.unset - {"scale"})
    settings = settings._replace(**kernel_defaults(search.pool, settings))
    return _with_intercept(search, settings, settings.has_exact_kernel or not search.n_classes)


def _scalings(search: Search, settings: Settings) -> list[str | None]:
    """Those that differ, the likeliest first."""
    if "scale" not in settings.unset:
        return [settings.scale]
    rows = sample(search.pool, SETTLING_ROWS, settings.seed)
    found: dict[str | None, np.ndarray] = {}
    for name in ("auto", None) if search.is_wide else ("auto", "standard", None):
        scaling = fit_scaling(rows, settings._replace(scale=name))
        scale = scaling.scale if scaling else np.ones(len(search.pool.feature_ids))
        if not any(_is_proportional(scale, known) for known in found.values()):
            found[None if np.isin(scale, (0, 1)).all() else name] = scale
    return list(found)


def _first_kernel(search: Search, judge: Judge) -> tuple[Climb, list[Climb]]:
    """The best scaling, and those that are about as good."""
    settings = search.for_rows(_kernel(search), judge.n_rows)
    first, *others = _scalings(search, settings)
    leader = Climb(judge, settings._replace(scale=first)).sweep(Place()).climb(-2)
    rivals = []
    for scale in others:
        rival = Climb(judge, settings._replace(scale=scale)).sweep(leader.place)
        if rival.best.error < leader.best.error and rival.climb(-2).best.clearly_beats(leader.best):
            leader, rival = rival, leader
        rivals.append(rival)
    if judge.n_rows == search.most_rows:
        leader.climb(-1)
    return _with_band(search, leader), _close_to(leader, rivals)


def _first_line(search: Search, judge: Judge) -> Climb:
    given = search.given
    settings = _with_intercept(search, given, not search.n_classes)
    band_and_C = kernel_defaults(search.pool, given._replace(unset=given.unset & {"p", "C"}))
    settings = search.for_rows(settings._replace(**band_and_C), judge.n_rows)
    climbs = []
    for scale in _scalings(search, settings)[: 3 if search.only_plain else 1]:
        own = settings._replace(scale=scale)
        if "C" in own.unset:  # as for mapped rows, once these too have a length of about 1
            own = own._replace(C=own.C / _typical_square(judge.rows, own))
        climbs.append(Climb(judge, own).sweep(Place()))
    return min(climbs, key=lambda climb: climb.best.error)


def _with_band(search: Search, climb: Climb) -> Climb:
    """A wider band leaves fewer support vectors."""
    leader = climb.best
    if leader.settings.problem.task is not Task.REGRESSION or "p" not in search.given.unset:
        return climb
    typical = 1.25 * float(np.sqrt(leader.losses).mean())  # the deviation, if they are normal
    if not 0 < typical < math.inf:
        return climb
    bands = [leader.settings._replace(p=rounded(share * typical)) for share in BANDS[::-1]]
    chosen = cheapest_of_the_best([leader, *climb.judge.trials(bands)])
    banded = Climb(climb.judge, climb.settings._replace(p=chosen.settings.p), climb)
    banded.tried[climb.place] = chosen
    return banded


def _finish_line(search: Search, line: Climb) -> tuple[Settings, Trial]:
    if line.judge.n_rows < search.most_rows:
        # The loss grows with the rows, so the best C falls.
        line = search.again(line, search.judge(search.pool.n_rows))
    line = _with_band(search, line)
    winner = line.best
    has_rows = line.judge.n_rows >= PAIR_ROWS * search.n_classes and not search.is_wide
    if has_rows and not search.given.one_vs_one and search.allows_pairs(winner.settings):
        paired = Climb(line.judge, line.settings._replace(one_vs_one=True)).sweep(line.place)
        winner = paired.best if paired.best.clearly_beats(winner) else winner
    return winner.settings._replace(cells=search.given.cells), winner


def _close_to(leader: Climb, rivals: list[Climb]) -> list[Climb]:
    best = leader.best
    return [
        rival
        for rival in rivals
        if rival.best.error <= CLOSE_ERROR * best.error or not best.clearly_beats(rival.best, 2)
    ]


def _is_proportional(first: np.ndarray, second: np.ndarray) -> bool:
    """Nearly, in the columns that neither drops."""
    ratios = np.log(first[kept := (first > 0) & (second > 0)]) - np.log(second[kept])
    return not len(ratios) or bool(np.ptp(ratios) < math.log(1.5))


def _typical_square(data: Dataset, settings: Settings) -> float:
    """The median of ‖x‖² after scaling."""
    rows = sample(data, 1000, settings.seed)
    squares = np.sort(rows_of(scaled(rows, fit_scaling(data, settings)))[0].row_squares())
    squares = squares[(squares > 0) & np.isfinite(squares)]
    return float(squares[len(squares) // 2]) if len(squares) else 1.0

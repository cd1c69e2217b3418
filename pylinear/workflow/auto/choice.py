"""The order in which `--auto` tries things: by successive halving (Jamieson and Talwalkar, 2016).

Many candidates train on a few thousand rows, and the best go on to four times as many. The kernel
is exact for as long as that is cheap. Beyond, it competes with cells and with fewer landmarks.
"""

import math
from typing import NamedTuple

import numpy as np

from pylinear import progress
from pylinear.errors import PylinearError
from pylinear.matrix import ENTRY_BYTES
from pylinear.problems import Loss, Task
from pylinear.settings import ALL_ROWS, Settings
from pylinear.workflow.auto.climb import Climb, Place, automatic_sigma
from pylinear.workflow.auto.trials import (
    Judge,
    Split,
    Trial,
    cheapest_of_the_best,
    splits_of,
)
from pylinear.workflow.cellwise import divide
from pylinear.workflow.classes import find_classes
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.defaults import kernel_defaults, rounded
from pylinear.workflow.exact import CACHE_SHARE, MAX_CACHE_BYTES, ROWS_SHARE
from pylinear.workflow.fitting import bytes_for_parts
from pylinear.workflow.metrics import Metric
from pylinear.workflow.preparation import fit_scaling, scaled
from pylinear.workflow.sampling import n_in_use, rows_of, sample

POOL_SHARE, MAX_POOL_ROWS = 0.1, 1 << 20  # of the budget, for the rows that the search holds
LEAST_ROWS = 8  # fewer cannot be validated
FIRST_ROWS, FIRST_ROWS_PER_CLASS, GROWTH = 1200, 60, 4  # that a fold trains on
# Folds are scored until they hold out twice the rows that one trains on, or this many; and all are,
# if the best model makes fewer errors than this.
ENOUGH_HELD_OUT, ENOUGH_ERRORS = 3600, 100
WIDE_FEATURES, WIDE_RATIO = 2500, 20  # rows are like text if they have both this many features,
# and this many for each entry
SETTLING_ROWS = 4000  # a kernel that is no better than a line with so many seldom becomes so
FAR_BEHIND = 4  # times the margin of chance; such a candidate is given up
CLOSE_ERROR = 1.05  # times the leader's; such a scaling may yet win with more rows
# Support vectors that a row meets, and so the time for each row: up to the first, the exact kernel
# is as cheap as any mapping and gets a search; up to the second, it is still worth one fit.
CHEAP_WIDTH, AFFORDABLE_WIDTH = 3500, 24_000
HINGE_WIDTH = 1000  # and from here, fewer of them are worth a trial of the hinge
PAIR_ROWS = 150  # of each class; with fewer, pairs are too small to repay their overhead
CELL_ROWS, TRIED_CELLS = 2500, 8
# Each quadrupling of the rows is taken to gain this share of what the last one gained.
LATER_GAIN = 0.7
FIRST_WIDTH, MAX_WIDTH = 512, 4096
BANDS = (0.125, 0.25, 0.5, 1.0)  # values of p, in typical errors


class Choice(NamedTuple):
    settings: Settings  # with nothing left to choose
    winner: Trial | None  # the largest trial of those settings, if the rows allow any
    trials: list[Trial]


def choose(data: Dataset, settings: Settings, metric: Metric, only_plain: bool = False) -> Choice:
    """`only_plain` rules out what LIBLINEAR's format cannot hold."""
    search = _Search(data, settings, metric, only_plain)
    chosen, winner = search.run()
    return Choice(chosen._replace(unset=frozenset()), winner, search.log)


def require_choosable(settings: Settings) -> None:
    if settings.problem.task is Task.ONE_CLASS:
        raise PylinearError(
            "--auto needs labels to validate by, and -s 21 is one-class; use --grid"
        )


class _Search:
    def __init__(self, data: Dataset, given: Settings, metric: Metric, only_plain: bool) -> None:
        self.data, self.given, self.metric, self.only_plain = data, given, metric, only_plain
        self.n_rows, self.log = n_in_use(data), list[Trial]()
        self.row_bytes = ENTRY_BYTES * data.n_entries / data.n_rows + 32
        size = min(max(int(POOL_SHARE * data.budget / self.row_bytes), 100), MAX_POOL_ROWS)
        self.pool, self.classes = sample(data, size, given.seed), find_classes(data, given)
        self.n_classes = len(self.classes.labels)
        self.splits = splits_of(rows_of(self.pool)[1].y, bool(self.n_classes), given.seed)
        self.has_few_errors = False
        self.most_rows = min(len(split.training) for split in self.splits)
        row_length = data.n_entries / data.n_rows
        self.is_wide = len(data.feature_ids) > max(WIDE_FEATURES, WIDE_RATIO * row_length)

    def run(self) -> tuple[Settings, Trial | None]:
        given = self.given
        if self.pool.n_rows < LEAST_ROWS or self.n_classes == 1:
            return self._kernel() if given.mapping else given, None
        judge = self._judge(max(FIRST_ROWS, min(FIRST_ROWS_PER_CLASS * self.n_classes, 10_000)))
        with progress.part(0.3):
            kernel, rivals = (None, []) if self.only_plain else self._first_kernel(judge)
            line = None if given.mapping else self._first_line(judge)
        earlier = None
        while kernel:
            if line and kernel.best.clearly_beats(line.best, FAR_BEHIND):
                line = None
            n_rows = self._next_rows(kernel.best)
            is_last = n_rows == judge.n_rows
            is_settled = is_last or judge.n_rows >= SETTLING_ROWS or self.is_wide
            if line and is_settled and not kernel.best.clearly_beats(line.best):
                break
            if is_last:
                with progress.part(0.4):
                    return self._finish_kernel(kernel, rivals, earlier)
            earlier, judge = kernel.best, self._judge(n_rows, kernel.best)
            with progress.part(0.3):
                kernel = self._again(kernel, judge).climb(1, [kernel.likelier_side()])
                kernel, rivals = self._against(kernel, rivals)
                line = line and self._again(line, judge)
        assert line
        with progress.part(0.5):
            return self._finish_line(line)

    def _judge(self, n_rows: int, leader: Trial | None = None) -> Judge:
        """It takes all rows if they are not many more."""
        n_rows = self.most_rows if 3 * n_rows >= 2 * self.most_rows else n_rows
        if leader and self.n_classes and leader.losses.sum() < ENOUGH_ERRORS:
            self.has_few_errors = True
        count = math.ceil(min(2 * n_rows, ENOUGH_HELD_OUT) / len(self.splits[0].held_out))
        return self._judge_of(self.splits if self.has_few_errors else self.splits[:count], n_rows)

    def _judge_of(self, splits: list[Split], n_rows: int) -> Judge:
        return Judge(self.pool, splits, n_rows, self.classes, self.metric, self.log)

    def _next_rows(self, leader: Trial) -> int:
        """The same again, if a search on more would be dear."""
        growth = min(GROWTH, self.most_rows / leader.n_rows)
        is_exact = leader.settings.has_exact_kernel
        is_cheap = is_exact and growth * leader.width <= CHEAP_WIDTH
        if is_cheap or leader.n_rows < SETTLING_ROWS:
            return round(growth * leader.n_rows)
        return leader.n_rows

    def _against(self, leader: Climb, rivals: list[Climb]) -> tuple[Climb, list[Climb]]:
        """Scalings that few errors could not tell from the leader's get another trial."""
        if not self.has_few_errors:
            return leader, rivals
        rivals = [self._again(rival, leader.judge) for rival in rivals]
        for rival in rivals:
            if rival.best.clearly_beats(leader.best):
                return rival.climb(1), [leader]
        return leader, _close_to(leader, rivals)

    def _for_rows(self, settings: Settings, n_rows: int) -> Settings:
        """Cells that were given keep their size, and pairs come once they have enough rows."""
        if cells := self.given.cells:
            settings = settings._replace(cells=max(round(cells * n_rows / self.n_rows), 1))
        if settings.mapping and not self.given.one_vs_one:
            wants_pairs = n_rows >= PAIR_ROWS * self.n_classes and not self.is_wide
            return settings._replace(one_vs_one=wants_pairs and self._allows_pairs(settings))
        return settings

    def _allows_pairs(self, settings: Settings) -> bool:
        paired = settings._replace(one_vs_one=True)
        if self.n_classes < 3 or self.only_plain or paired.problem.couples(self.n_classes):
            return False
        return bytes_for_parts(self.data, paired, self.n_classes) < POOL_SHARE * self.data.budget

    def _again(self, climb: Climb, judge: Judge) -> Climb:
        return Climb(judge, self._for_rows(climb.settings, judge.n_rows)).sweep(climb.place)

    def _with_intercept(self, settings: Settings, is_free: bool) -> Settings:
        if "bias" not in settings.unset:
            return settings
        return settings._replace(bias=1.0, free_bias=is_free and settings.problem.allows_free_bias)

    def _kernel(self) -> Settings:
        settings = self.given
        if settings.mapping is None:
            uses_landmarks = settings.has_support_vectors or self.is_wide
            settings = settings._replace(mapping="nystroem" if uses_landmarks else "orf")
        if settings.mapping == "nystroem" and settings.has_support_vectors:
            settings = settings._replace(components=settings.components or ALL_ROWS)
        if settings.sigma is not None:  # which is in the units of the scaling
            settings = settings._replace(unset=settings.unset - {"scale"})
        settings = settings._replace(**kernel_defaults(self.pool, settings))
        return self._with_intercept(settings, settings.has_exact_kernel or not self.n_classes)

    def _scalings(self, settings: Settings) -> list[str | None]:
        """Those that differ, the likeliest first."""
        if "scale" not in settings.unset:
            return [settings.scale]
        found: dict[str | None, np.ndarray] = {}
        for name in ("auto", None) if self.is_wide else ("auto", "standard", None):
            scaling = fit_scaling(self.pool, settings._replace(scale=name))
            scale = scaling.scale if scaling else np.ones(len(self.pool.feature_ids))
            if not any(_is_proportional(scale, known) for known in found.values()):
                found[name if scaling else None] = scale
        return list(found)

    def _first_kernel(self, judge: Judge) -> tuple[Climb, list[Climb]]:
        """The best scaling, and those that are about as good."""
        settings = self._for_rows(self._kernel(), judge.n_rows)
        first, *others = self._scalings(settings)
        leader = Climb(judge, settings._replace(scale=first)).sweep(Place()).climb(2)
        rivals = []
        for scale in others:
            rival = Climb(judge, settings._replace(scale=scale)).sweep(leader.place)
            if rival.best.error < leader.best.error and rival.climb(2).best.clearly_beats(
                leader.best
            ):
                leader, rival = rival, leader
            rivals.append(rival)
        if judge.n_rows == self.most_rows:
            leader.climb(1)
        return self._with_band(leader), _close_to(leader, rivals)

    def _first_line(self, judge: Judge) -> Climb:
        given = self.given
        settings = self._with_intercept(given, not self.n_classes)
        band_and_C = kernel_defaults(self.pool, given._replace(unset=given.unset & {"p", "C"}))
        settings = self._for_rows(settings._replace(**band_and_C), judge.n_rows)
        climbs = []
        for scale in self._scalings(settings)[: 3 if self.only_plain else 1]:
            own = settings._replace(scale=scale)
            if "C" in own.unset:  # as for mapped rows, once these too have a length of about 1
                own = own._replace(C=own.C / _typical_square(judge.rows, own))
            climbs.append(Climb(judge, own).sweep(Place()))
        return min(climbs, key=lambda climb: climb.best.error)

    def _with_band(self, climb: Climb) -> Climb:
        """A wider band leaves fewer support vectors."""
        leader = climb.best
        if leader.settings.problem.task is not Task.REGRESSION or "p" not in self.given.unset:
            return climb
        typical = 1.25 * float(np.sqrt(leader.losses).mean())  # the deviation, if they are normal
        if not 0 < typical < math.inf:
            return climb
        bands = [leader.settings._replace(p=rounded(share * typical)) for share in BANDS[::-1]]
        chosen = cheapest_of_the_best([leader, *climb.judge.trials(bands)])
        banded = Climb(climb.judge, climb.settings._replace(p=chosen.settings.p))
        banded.tried[climb.place] = chosen
        return banded

    def _finish_line(self, line: Climb) -> tuple[Settings, Trial]:
        if line.judge.n_rows < self.most_rows:
            # The loss grows with the rows, so the best C falls.
            line = self._again(line, self._judge(self.pool.n_rows))
        line = self._with_band(line)
        winner = line.best
        has_rows = line.judge.n_rows >= PAIR_ROWS * self.n_classes and not self.is_wide
        if has_rows and not self.given.one_vs_one and self._allows_pairs(winner.settings):
            paired = Climb(line.judge, line.settings._replace(one_vs_one=True)).sweep(line.place)
            winner = paired.best if paired.best.clearly_beats(winner) else winner
        return winner.settings._replace(cells=self.given.cells), winner

    def _finish_kernel(
        self, kernel: Climb, rivals: list[Climb], earlier: Trial | None
    ) -> tuple[Settings, Trial]:
        kernel = self._with_hinge(kernel)
        whole = kernel.best
        is_exact, growth = whole.settings.has_exact_kernel, self.n_rows / whole.n_rows
        if self.given.cells:
            return self._in_cells(kernel, rivals, self.given.cells, self._judge(self.most_rows))
        final = self._for_rows(whole.settings, self.n_rows)
        if is_exact and growth * whole.width <= 1.5 * CHEAP_WIDTH and self._has_room(whole):
            return final, whole
        judge = kernel.judge if whole.n_rows == self.most_rows else self._judge(self.pool.n_rows)
        # Each option is the settings for all rows, and their trial.
        options: list[tuple[Settings, Trial]] = []
        if self.n_rows >= 4 * self._cell_rows:
            options.append(
                self._in_cells(kernel, rivals, round(self.n_rows / self._cell_rows), judge)
            )
        expected = whole._replace(error=_expected_error(earlier, whole, judge.n_rows))
        if not is_exact or not options or not options[0][1].clearly_beats(expected):
            options += self._by_width(kernel, judge, expected if is_exact else None)
        if is_exact and growth * whole.width <= AFFORDABLE_WIDTH and self._has_room(whole):
            options.append((final, expected._replace(width=growth * whole.width)))
        if is_exact and self.given.components:
            options = [option for option in options if option[0].components == ALL_ROWS]
        if not options:
            return final, whole
        winner = cheapest_of_the_best([trial for _, trial in options])
        settings = next(settings for settings, trial in options if trial is winner)
        return settings, whole if settings is final else winner

    @property
    def _cell_rows(self) -> int:
        return CELL_ROWS * max(math.isqrt(self.n_classes), 1)

    def _has_room(self, exact: Trial) -> bool:
        """For all rows, and for most of the kernel that a subproblem needs."""
        budget, share = self.data.budget, 2 / self.n_classes if exact.settings.one_vs_one else 1
        kernel_bytes = 4 * share * self.n_rows * share * exact.width * self.n_rows / exact.n_rows
        has_cache = kernel_bytes <= 2 * min(CACHE_SHARE * budget, MAX_CACHE_BYTES)
        return has_cache and self.row_bytes * self.n_rows <= ROWS_SHARE * budget

    def _with_hinge(self, kernel: Climb) -> Climb:
        """It has fewer support vectors than its square, which is quicker to search with."""
        settings = kernel.settings
        if "solver" not in settings.unset or settings.problem.loss is not Loss.SQUARED_HINGE:
            return kernel
        width = kernel.best.width * self.n_rows / kernel.best.n_rows
        if not settings.has_exact_kernel or width < HINGE_WIDTH:
            return kernel
        C = 2 * settings.C if "C" in settings.unset else settings.C
        hinge = Climb(kernel.judge, settings._replace(solver=3, C=C)).visit(kernel.place)
        return kernel if kernel.best.clearly_beats(hinge.best, 0.5) else hinge

    def _in_cells(
        self, kernel: Climb, rivals: list[Climb], n_cells: int, judge: Judge
    ) -> tuple[Settings, Trial]:
        settings = self._for_rows(kernel.settings, self.n_rows // n_cells)._replace(cells=n_cells)
        n_in_pool = max(round(n_cells * self.pool.n_rows / self.n_rows), 1)
        if n_in_pool < 4 * TRIED_CELLS:  # a search of some would cost too much of one fit of all
            settings = settings._replace(sigma=kernel.best.settings.sigma, C=kernel.best.settings.C)
            (trial,) = judge.trials([settings._replace(cells=n_in_pool)])
            return settings, trial
        near = self._near(settings._replace(cells=n_in_pool), kernel.place, rivals)
        everywhere = Climb(judge, near.settings._replace(cells=n_in_pool)).visit(near.place)
        chosen = everywhere.best.settings._replace(cells=n_cells)
        if everywhere.moves_sigma and self.pool.n_rows < self.n_rows:
            sigma = automatic_sigma(self.data, chosen._replace(sigma=None))
            chosen = chosen._replace(sigma=rounded(sigma * 2 ** (near.place.sigma / 2)))
        return chosen, everywhere.best

    def _near(self, settings: Settings, start: Place, rivals: list[Climb]) -> Climb:
        """A search on a few whole cells, whose rows lie as close together as they will in all."""
        random = np.random.default_rng([settings.seed, 6])
        cells = divide(self.pool, settings, fit_scaling(self.pool, settings))[0]
        tried = random.permutation(len(cells.offsets))[:TRIED_CELLS]
        rows = np.flatnonzero(np.isin(cells.nearest(rows_of(self.pool)[0]), tried))
        held_out, training = np.split(random.permutation(rows), [len(rows) // 4])
        splits = [Split(training, held_out)] if len(rows) >= LEAST_ROWS else self.splits[:1]
        judge, settings = (
            self._judge_of(splits, self.most_rows),
            settings._replace(cells=len(tried)),
        )
        # Rows that are this dense are fitted best by a kernel narrower than their cell.
        leader = Climb(judge, settings).sweep(Place(-2, start.C)).climb(1)
        for scale in [rival.settings.scale for rival in rivals]:
            rival = Climb(judge, settings._replace(scale=scale)).sweep(leader.place)
            if rival.best.error < leader.best.error:
                leader = rival.climb(1)
        return leader

    def _by_width(
        self, kernel: Climb, judge: Judge, exact: Trial | None
    ) -> list[tuple[Settings, Trial]]:
        """Double the width for as long as that gains, and may yet reach the exact kernel."""
        settings = self._for_rows(kernel.best.settings, self.n_rows)
        if self.given.components:
            trials = [] if exact else judge.trials([settings])
            return [(trial.settings, trial) for trial in trials]
        count = FIRST_WIDTH if exact else settings.n_components(len(self.data.feature_ids))
        trials = []
        while True:
            climb = Climb(judge, self._at_width(settings, count))
            trial = (climb.visit if trials else climb.sweep)(Place()).best
            settings = settings._replace(C=trial.settings.C)
            gains = not trials or trial.clearly_beats(trials[-1])
            trials.append(trial)
            count *= 2
            if not gains or count > min(MAX_WIDTH, judge.n_rows) or not self._fits(count):
                break
            if exact and not exact.clearly_beats(trial):
                break
            # Doubling the width has about the gain of the doubling before it, or less.
            gain = trials[-2].error - trial.error if len(trials) > 1 else 0.05 * trial.error
            if exact and exact._replace(error=exact.error + 2 * gain).clearly_beats(trial):
                break
        return [(trial.settings, trial) for trial in trials]

    def _at_width(self, settings: Settings, count: int) -> Settings:
        if settings.mapping != "nystroem" and self.given.bits is None:
            settings = settings._replace(bits=8)
        if settings.has_exact_kernel and self.n_classes and "solver" in settings.unset:
            settings = settings._replace(solver=1)
        return settings._replace(components=count)

    def _fits(self, count: int) -> bool:
        return 32 * count**2 + 8 * count * self.n_rows <= self.data.budget / 2


def _close_to(leader: Climb, rivals: list[Climb]) -> list[Climb]:
    best = leader.best
    return [
        rival
        for rival in rivals
        if rival.best.error <= CLOSE_ERROR * best.error or not best.clearly_beats(rival.best, 2)
    ]


def _expected_error(earlier: Trial | None, last: Trial, n_rows: int) -> float:
    """With more rows, from how the error fell with the last ones."""
    if earlier is None or not 0 < last.error < earlier.error < math.inf:
        return last.error
    rate = math.log(last.error / earlier.error) / math.log(last.n_rows / earlier.n_rows)
    return float(last.error * (n_rows / last.n_rows) ** (LATER_GAIN * rate))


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

"""What every stage of `--auto` works with."""

import math

from pylinear.matrix import ENTRY_BYTES
from pylinear.settings import Settings
from pylinear.workflow.auto.climb import Climb
from pylinear.workflow.auto.trials import (
    Judge,
    Split,
    Trial,
    splits_of,
)
from pylinear.workflow.classes import find_classes
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.fitting import bytes_for_parts
from pylinear.workflow.metrics import Metric
from pylinear.workflow.sampling import n_in_use, rows_of, sample

POOL_SHARE, MAX_POOL_ROWS = 0.1, 1 << 20  # of the budget, for the rows that the search holds
# Folds are scored until they hold out twice the rows that one trains on, or this many. If the best
# model makes fewer errors than this, folds are added until it should make twice as many.
ENOUGH_HELD_OUT, ENOUGH_ERRORS = 3600, 100
# Rows are like text if there are this many features, and this many for each entry of a row.
WIDE_FEATURES, WIDE_RATIO = 2500, 20
PAIR_ROWS = 150  # of each class; with fewer, pairs are too small to repay their overhead


class Search:
    """The rows that candidates are tried on, what was given, and the log of trials."""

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

    def judge(self, n_rows: int, leader: Trial | None = None) -> Judge:
        """It takes all rows if they are not many more."""
        n_rows = self.most_rows if 3 * n_rows >= 2 * self.most_rows else n_rows
        per_fold = len(self.splits[0].held_out)
        count = math.ceil(min(2 * n_rows, ENOUGH_HELD_OUT) / per_fold)
        if leader and self.n_classes:
            self.has_few_errors |= leader.losses.sum() < ENOUGH_ERRORS
            wanted = math.ceil(2 * ENOUGH_ERRORS / (per_fold * leader.losses.mean() or 1))
            count = max(count, wanted * self.has_few_errors)
        splits = self.splits[:count]
        if leader is None and n_rows < min(self.most_rows, ENOUGH_HELD_OUT):  # a rough first look
            splits = [split._replace(held_out=split.held_out[:ENOUGH_HELD_OUT]) for split in splits]
        return self.judge_of(splits, n_rows)

    def judge_of(self, splits: list[Split], n_rows: int) -> Judge:
        return Judge(self.pool, splits, n_rows, self.classes, self.metric, self.log)

    def for_rows(self, settings: Settings, n_rows: int) -> Settings:
        """Cells that were given keep their size, and pairs come once they have enough rows."""
        if cells := self.given.cells:
            settings = settings._replace(cells=max(round(cells * n_rows / self.n_rows), 1))
        if settings.mapping and not self.given.one_vs_one:
            wants_pairs = n_rows >= PAIR_ROWS * self.n_classes and not self.is_wide
            return settings._replace(one_vs_one=wants_pairs and self.allows_pairs(settings))
        return settings

    def allows_pairs(self, settings: Settings) -> bool:
        paired = settings._replace(one_vs_one=True)
        if self.n_classes < 3 or self.only_plain or paired.problem.couples(self.n_classes):
            return False
        return bytes_for_parts(self.data, paired, self.n_classes) < POOL_SHARE * self.data.budget

    def again(self, climb: Climb, judge: Judge) -> Climb:
        return Climb(judge, self.for_rows(climb.settings, judge.n_rows), climb).sweep(climb.place)

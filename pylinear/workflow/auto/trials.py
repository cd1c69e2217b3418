"""Candidates scored on held-out rows, and when one of them counts as better than another."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pylinear import progress
from pylinear.arrays import Array
from pylinear.model import Model
from pylinear.objectives.shards import Examples
from pylinear.problems import Task
from pylinear.settings import DEFAULT_TOLERANCE, Settings
from pylinear.workflow.calibration import calibrate
from pylinear.workflow.classes import Classes
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.fitting import fit_with, scores_in_blocks
from pylinear.workflow.gaps import refilled
from pylinear.workflow.metrics import Detail, Metric, Tally, tally
from pylinear.workflow.preparation import fit_scaling
from pylinear.workflow.sampling import holding, rows_of, taken
from pylinear.workflow.undivided import Shared

N_FOLDS = 4
MAX_HELD_OUT = 10_000  # rows of one fold
TOLERANCE = 0.03  # of a trial's duality gap; its score has settled long before its objective
# Two errors are alike within this share of themselves, plus this many standard errors.
ALIKE_SHARE, ALIKE_ERRORS = 0.005, 0.5
TRIAL_SHARE = 0.12  # of a stage's progress; how many trials it takes is not known beforehand


class Trial(NamedTuple):
    settings: Settings
    n_rows: int  # that each fold trained on
    score: float
    error: float  # the score's distance from a perfect one
    losses: Array  # of each held-out row: 0 or 1, or the squared error
    width: float  # the mapped features or support vectors that a row meets in its own subproblems

    def margin(self, other: Trial) -> float:
        """The difference in error that chance explains. Both met the same rows, so it is paired."""
        error, total = min(self.error, other.error), min(self.losses.sum(), other.losses.sum())
        with np.errstate(all="ignore"):
            noise = np.linalg.norm((self.losses - other.losses) / total) if total else 0.0
        return error * (ALIKE_SHARE + ALIKE_ERRORS * float(np.nan_to_num(noise)))

    def clearly_beats(self, other: Trial, times: float = 1) -> bool:
        return self.error + times * self.margin(other) < other.error


def best_of(trials: Sequence[Trial]) -> Trial:
    """The earliest of those with the least error."""
    return min(trials, key=lambda trial: trial.error)


def cheapest_of_the_best(trials: Sequence[Trial]) -> Trial:
    """Accuracy comes first, so a cheaper model must be within half the usual margin."""
    best = best_of(trials)
    return min(
        (t for t in trials if not best.clearly_beats(t, 0.5)), key=lambda t: (t.width, t.error)
    )


class Split(NamedTuple):
    """Places among the rows. Any first part of either is a random sample of it."""

    training: Array
    held_out: Array


def splits_of(y: Array, is_stratified: bool, seed: int) -> list[Split]:
    random = np.random.default_rng([seed, 5])
    dealt = random.permutation(len(y))
    if is_stratified:
        dealt = dealt[y[dealt].argsort(kind="stable")]
    n_hands, order = max(N_FOLDS, math.ceil(len(y) / MAX_HELD_OUT)), random.permutation(len(y))
    hands = np.empty(len(y), int)
    hands[dealt] = np.arange(len(y)) % n_hands
    folds = range(min(N_FOLDS, len(y)))
    return [Split(order[hands[order] != fold], order[hands[order] == fold]) for fold in folds]


class Judge:
    """Scores candidates that train on at most `n_rows` of each split, and keeps a log."""

    def __init__(
        self,
        pool: Dataset,
        splits: Sequence[Split],
        n_rows: int,
        classes: Classes,
        metric: Metric,
        log: list[Trial],
    ) -> None:
        self.classes, self.metric, self.log = classes, metric, log
        self.n_rows = min(n_rows, *(len(split.training) for split in splits))
        self.folds = [_fold(pool, split, n_rows, len(splits)) for split in splits]
        self._shared: dict[tuple[int, str | None, bool], Shared] = {}

    @property
    def rows(self) -> Dataset:
        """Those that the first fold trains on."""
        return self.folds[0][0]

    def trials(self, variants: Sequence[Settings]) -> list[Trial]:
        """`variants` differ only in C and p."""
        with progress.part(TRIAL_SHARE):
            by_fold = progress.each(lambda n: self._assess(n, variants), range(len(self.folds)))
        trials = []
        for variant, *parts in zip(variants, *by_fold, strict=True):
            tallies, losses, widths = zip(*parts, strict=True)
            score = self.metric.of_folds(tallies)
            error = score if self.metric.is_loss else (100 if self.metric.unit else 1) - score
            error = math.inf if math.isnan(error) else error
            width = float(np.mean(widths))
            trials.append(Trial(variant, self.n_rows, score, error, np.concatenate(losses), width))
        self.log += trials
        return trials

    def _assess(self, fold: int, variants: Sequence[Settings]) -> list[tuple[Tally, Array, float]]:
        rough = [_loosened(variant) for variant in variants]
        (training, held_out), key = self.folds[fold], (fold, rough[0].scale, not rough[0].mapping)
        if key not in self._shared:
            self._shared[key] = Shared(self.classes, fit_scaling(training, rough[0]))
        models = fit_with(training, rough, self._shared[key])
        if rough[0].calibrate and Detail.LOG_LOSS in self.metric.details:
            sigmoids = [calibrate(training, variant, self.classes) for variant in rough]
            models = [m._replace(calibration=c) for m, c in zip(models, sigmoids, strict=True)]
        X, examples = rows_of(held_out)
        tallies, losses = [Tally()] * len(models), np.empty((len(models), X.shape[0]))
        for rows, scores in scores_in_blocks(X, np.arange(X.shape[0]), models):
            y = examples.y[rows]
            for number, model in enumerate(models):
                tallies[number] += tally(model.rule, y, scores[number], self.metric.details)
                losses[number, rows] = _losses(model, y, scores[number])
        return list(zip(tallies, losses, map(_width, models), strict=True))


def _fold(pool: Dataset, split: Split, n_rows: int, n_folds: int) -> tuple[Dataset, Dataset]:
    """The rows to train on and those held out. A table's gaps are filled from the first alone."""
    training = np.sort(split.training[:n_rows])
    pool = pool._replace(budget=pool.budget / n_folds)
    if pool.has_gaps:
        y, weights = rows_of(pool)[1].y, np.zeros(pool.n_rows)
        weights[training] = rows_of(pool)[1].row_weights[training]
        filled = refilled(holding(pool, (rows_of(pool)[0], Examples(y, weights))))
        pool = filled._replace(examples=pool.examples)
    rows = rows_of(pool)
    return holding(pool, taken(rows, training)), holding(pool, taken(rows, np.sort(split.held_out)))


def _loosened(settings: Settings) -> Settings:
    eps = settings.problem.default_eps * TOLERANCE / DEFAULT_TOLERANCE
    return settings._replace(eps=max(eps, settings.eps or 0))


@np.errstate(over="ignore", invalid="ignore")
def _losses(model: Model, y: Array, scores: Array) -> Array:
    predicted = model.rule.decide(scores)
    return (predicted - y) ** 2 if model.problem.task is Task.REGRESSION else predicted != y


def _width(model: Model) -> float:
    if model.mapping is None:
        return 0.0
    n_cells = len(model.cells.intercepts) if model.cells else 1
    if model.training["components"] != "all":
        return len(model.weights) / n_cells
    if model.one_vs_one:  # a pair has 2/k of the rows
        return np.count_nonzero(model.weights) * 2 / len(model.labels) / n_cells
    return np.count_nonzero(model.weights.any(axis=1)) / n_cells

"""Choosing C, p, ν and σ by cross validation.

Features are made once for each σ, and C ascends so that every solve starts from the last. The
values of p advance side by side, as the targets of one batch.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pylinear import progress
from pylinear.backends import Partitioned
from pylinear.matrix import Matrix
from pylinear.settings import Settings
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.folds import Folds
from pylinear.workflow.metrics import Detail, Metric, Tally, clearly_beats_a_constant
from pylinear.workflow.preparation import fit_scaling, prepare, shared_features, suggested_sigma
from pylinear.workflow.space import (
    MAPPED_PATIENCE,
    MAPPED_STEP,
    MAX_C,
    STILL_STEPS,
    Space,
    bands,
    paths_of_C,
)
from pylinear.workflow.validation import DividedFold, Fold, Validation, fold_of
lazy from pylinear.workflow.cellwise import divide

MAX_SIGMA_STEPS = 6


class Trial(NamedTuple):
    settings: Settings
    score: float  # over all folds
    fold_scores: list[float]
    at_limit: bool = False  # the sweep of C ended here because it may go no higher
    on_plateau: bool = False  # a mapped model that is still about as good as a constant

    @property
    def mean_and_spread(self) -> tuple[float, float]:
        """Over the folds where the metric is defined."""
        scores = [score for score in self.fold_scores if not math.isnan(score)] or [math.nan]
        return float(np.mean(scores)), float(np.std(scores))


def search(data: Dataset, settings: Settings, validation: Validation, space: Space) -> list[Trial]:
    """Every trial, ordered by falling σ, rising ν, falling p and rising C."""
    metric = validation.metric(settings)
    climbs = "sigma" in space.searched(settings) and "sigma" not in space.grid
    sigmas = sorted(set(space.grid.get("sigma", [])), reverse=True)
    # With σ fixed by the search, Fourier features are the same in every fold.
    fixed = settings._replace(sigma=1.0) if climbs or sigmas else settings
    folds = validation.folds(data, fixed, validation.n_folds)
    if climbs:
        return _climb(folds, settings, metric, space)
    trials: list[Trial] = []
    for variant in [settings._replace(sigma=sigma) for sigma in sigmas] or [settings]:
        with progress.part(1 / max(len(sigmas), 1)):
            trials += _trials(folds, variant, metric, space)
    return trials


def best_of(trials: Sequence[Trial], metric: Metric) -> Trial:
    """The earliest of the best, which is the smoothest model."""
    return max(trials, key=lambda trial: _merit(trial, metric))


def _merit(trial: Trial, metric: Metric) -> float:
    if math.isnan(trial.score):
        return -math.inf
    return -trial.score if metric.is_loss else trial.score


def _climb(folds: Folds, settings: Settings, metric: Metric, space: Space) -> list[Trial]:
    """Go by factors of 2 while that helps, then try √2 to either side.

    The best σ is mostly below the automatic one, and a smaller σ is quicker to solve.
    """
    centre = _first_sigma(folds.data, settings) / math.sqrt(2)
    tried: dict[int, list[Trial]] = {}

    def merit(step: int) -> float:
        if step not in tried:
            sigma = float(f"{centre * 2 ** (step / 2):.3g}")  # so that the σ printed is the σ used
            # The best C moves little from one σ to the next, and larger ones are the dearest.
            last_C = math.inf
            if tried and not (leader := best_of(tried[best], metric)).on_plateau:
                last_C = MAPPED_STEP * leader.settings.C
            with progress.part(1 / max(5, 2 * len(tried))):
                variant, near = settings._replace(sigma=sigma), space._replace(last_C=last_C)
                tried[step] = _trials(folds, variant, metric, near)
        return _merit(best_of(tried[step], metric), metric)

    best = 0
    for stride in (-2, 2):
        while abs(best) < 2 * MAX_SIGMA_STEPS and merit(best) < merit(best + stride):
            best += stride
    for step in (best - 1, best + 1):
        merit(step)
    return [trial for step in sorted(tried, reverse=True) for trial in tried[step]]


def _first_sigma(data: Dataset, settings: Settings) -> float:
    within_cells = settings.cells and divide(data, settings, fit_scaling(data, settings))[1]
    return within_cells or suggested_sigma(data, settings)


class _Lane:
    """One value of p on its way along a path of C."""

    def __init__(self, number: int, settings: Settings, path: list[float]) -> None:
        self.number, self.settings, self.path = number, settings, path
        self.trials: list[Trial] = []
        self.still_steps = 0

    @property
    def next_settings(self) -> Settings:
        return self.settings._replace(C=self.path[len(self.trials)])

    def record(self, tallies: Sequence[Tally], moved: bool, metric: Metric) -> None:
        score = metric.of_folds(tallies)
        # Where the fit is almost perfect, weights that hardly move can still cut the error.
        last = self.trials[-1].score if self.trials and metric.is_loss else 0
        is_falling = score < (1 - self.settings.tolerance) * last
        self.still_steps = 0 if self.trials and (moved or is_falling) else self.still_steps + 1
        settings, fold_scores = self.next_settings, [metric.measure(t) for t in tallies]
        on_plateau = bool(settings.mapping) and not clearly_beats_a_constant(sum(tallies, Tally()))
        self.trials.append(Trial(settings, score, fold_scores, on_plateau=on_plateau))

    def goes_on(self, metric: Metric, may_end_early: bool) -> bool:
        settings, recent = self.trials[-1].settings, self.trials[-MAPPED_PATIENCE:]
        # While C is too small to learn anything, a step without gain says nothing of the next.
        has_learnt = not all(trial.on_plateau for trial in self.trials)
        is_stale = settings.mapping and has_learnt and best_of(self.trials, metric) not in recent
        if may_end_early and (self.still_steps == STILL_STEPS or is_stale):
            return False
        if may_end_early and MAX_C[settings.problem.task] < 2 * settings.C:
            self.trials[-1] = self.trials[-1]._replace(at_limit=True)
        return len(self.trials) < len(self.path)


def _trials(folds: Folds, settings: Settings, metric: Metric, space: Space) -> list[Trial]:
    """The trials at one σ."""
    features = shared_features(folds.data, settings)
    with progress.part(0):
        problems = folds.each(lambda n: fold_of(folds, n, settings, features), range(folds.n_folds))
    variants = [settings._replace(p=p) for p in bands(folds.data, settings, space)]
    paths = paths_of_C(folds.data, _rows(problems[0], settings), variants, space)
    trials: list[Trial] = []
    for nu in sorted(set(space.grid.get("nu", [settings.nu]))):
        live = lanes = [_Lane(n, v._replace(nu=nu), paths[n]) for n, v in enumerate(variants)]
        while live:
            with progress.part(1 / max(map(len, paths))):
                _advance(live, folds, problems, metric)
            live = [lane for lane in live if lane.goes_on(metric, space.automatic)]
        trials += [trial for lane in lanes for trial in lane.trials]
    return trials


def _rows(fold: Fold | DividedFold, settings: Settings) -> Partitioned[Matrix]:
    """As a linear model's solver sees them."""
    if isinstance(fold, Fold):
        return fold.trainer.shards.X
    linear = settings._replace(mapping=None, scale=None) if settings.mapping else settings
    return prepare(fold.training, linear).X


def _advance(
    lanes: list[_Lane], folds: Folds, problems: list[Fold | DividedFold], metric: Metric
) -> None:
    variants, numbers = [lane.next_settings for lane in lanes], [lane.number for lane in lanes]
    details = metric.details
    if variants[0].mapping:  # to compare with a constant
        details |= Detail.MOMENTS if metric.regression else Detail.PAIRS
    tallies = folds.each(lambda fold: fold.assess(variants, numbers, details), problems)
    for lane, *parts in zip(lanes, *tallies, strict=True):
        lane.record(parts, any(fold.moved[lane.number] for fold in problems), metric)

"""Choosing C, p, ν and σ by cross validation.

Features are made once for each σ, and C ascends so that every solve starts from the last. The
values of p advance side by side, as the targets of one batch.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from pylinear import progress
from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.matrix import Matrix
from pylinear.objectives.objective import OVERFLOW
from pylinear.objectives.shards import Examples
from pylinear.problems import Loss, Task
from pylinear.settings import Settings
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.folds import Folds
from pylinear.workflow.metrics import Metric, Tally
from pylinear.workflow.preparation import suggested_sigma
from pylinear.workflow.validation import Fold, Validation, over_folds, shared_features

# LIBLINEAR's sweep: C doubles up to a limit, or until the weights have stood still for a while.
MAX_C = {Task.CLASSIFICATION: 2.0**10, Task.REGRESSION: 2.0**20}
STILL_STEPS = 5
N_BANDS = 20
# Mapped rows have unit length and are dear to solve. Their sweep starts near the usual best C,
# takes longer steps, ends when a few bring no gain, and tries only the narrowest bands.
FIRST_MAPPED_C, MAPPED_STEP, MAPPED_PATIENCE, MAPPED_BANDS = 0.25, 4.0, 2, 3
MAX_SIGMA_STEPS = 6


class Space(NamedTuple):
    """The values to try. Where `automatic`, those that are not given are chosen as `-C` does."""

    grid: dict[str, tuple[float, ...]]  # by the name of the setting
    automatic: bool
    first_C: float | None = None
    largest_p: float | None = None
    last_C: float = math.inf

    def validated(self, settings: Settings) -> "Space":
        task = settings.problem.task
        if task is Task.ONE_CLASS and (self.automatic or "C" in self.grid):
            raise PylinearError("-s 21 has no C to search; use --grid nu=0.01,0.1,0.5")
        for name, needed in (("p", Task.REGRESSION), ("nu", Task.ONE_CLASS)):
            if name in self.grid and task is not needed:
                raise PylinearError(f"--grid {name} has no effect with -s {settings.solver}")
        if self.automatic and "C" in self.grid:
            raise PylinearError("-C and --grid c both choose C; leave one out")
        for name, values in self.grid.items():
            for value in values:
                settings._replace(**{name: value}).validated()  # type: ignore[arg-type]
        return self

    def searched(self, settings: Settings) -> list[str]:
        """The names of the settings that vary, outermost first."""
        implied = {
            "sigma": bool(settings.mapping) and settings.sigma is None,
            "nu": False,
            "p": settings.problem.task is Task.REGRESSION,
            "C": True,
        }
        return [name for name in implied if name in self.grid or (self.automatic and implied[name])]


class Trial(NamedTuple):
    settings: Settings
    score: float  # of all held-out rows, pooled
    fold_scores: list[float]
    at_limit: bool = False  # the sweep of C ended here because it may go no higher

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
    centre = suggested_sigma(folds.data, settings) / math.sqrt(2)
    tried: dict[int, list[Trial]] = {}

    def merit(step: int) -> float:
        if step not in tried:
            sigma = float(f"{centre * 2 ** (step / 2):.3g}")  # so that the σ printed is the σ used
            # The best C moves little from one σ to the next, and larger ones are the dearest.
            last_C = MAPPED_STEP * best_of(tried[best], metric).settings.C if tried else math.inf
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


def _trials(folds: Folds, settings: Settings, metric: Metric, space: Space) -> list[Trial]:
    """The trials at one σ."""
    features = shared_features(folds, settings)
    with progress.part(0):
        problems = over_folds(
            folds, lambda f: Fold(folds, f, settings, features), range(folds.n_folds)
        )
    lanes = [settings._replace(p=p) for p in _bands(folds.data, settings, space)]
    if space.automatic:
        with np.errstate(all="ignore"):  # it looks for overflow itself
            paths = _paths_of_C(folds.data, problems[0], lanes, space)
    else:
        paths = [sorted(set(space.grid.get("C", [settings.C])))] * len(lanes)
    trials: list[Trial] = []
    for nu in sorted(set(space.grid.get("nu", [settings.nu]))):
        lanes = [lane._replace(nu=nu) for lane in lanes]
        trials += _follow(folds, problems, lanes, paths, metric, may_end_early=space.automatic)
    return trials


def _follow(
    folds: Folds,
    problems: list[Fold],
    lanes: list[Settings],
    paths: list[list[float]],
    metric: Metric,
    may_end_early: bool,
) -> Iterator[Trial]:
    """Take each lane along its path of C."""
    trials: list[list[Trial]] = [[] for _ in lanes]
    still, live = [0] * len(lanes), list(range(len(lanes)))
    for step in count():
        variants = [lanes[lane]._replace(C=paths[lane][step]) for lane in live]
        with progress.part(1 / max(map(len, paths))):
            assess = partial(Fold.assess, variants=variants, lanes=live, details=metric.details)
            tallies = over_folds(folds, assess, problems)
        for lane, variant, *parts in zip(list(live), variants, *tallies, strict=True):
            pooled = metric.measure(sum(parts, Tally()))
            trials[lane].append(Trial(variant, pooled, [metric.measure(part) for part in parts]))
            still[lane] = (
                0 if any(fold.moved[lane] for fold in problems) and step else still[lane] + 1
            )
            stale = (
                variant.mapping
                and best_of(trials[lane], metric) not in trials[lane][-MAPPED_PATIENCE:]
            )
            if may_end_early and (still[lane] == STILL_STEPS or stale):
                live.remove(lane)
            elif step + 1 == len(paths[lane]):
                trials[lane][-1] = trials[lane][-1]._replace(
                    at_limit=may_end_early and MAX_C[variant.problem.task] < 2 * variant.C
                )
                live.remove(lane)
        if not live:
            return (trial for lane in trials for trial in lane)
    raise AssertionError("unreachable")


def _bands(data: Dataset, settings: Settings, space: Space) -> list[float]:
    if "p" not in space.searched(settings):
        return [settings.p]
    if "p" in space.grid:
        return sorted(set(space.grid["p"]), reverse=True)
    largest = max(data.examples.sum(_largest_label))
    if not largest:
        return [0.0]
    steps = min(
        (MAPPED_BANDS if settings.mapping else N_BANDS) - 1,
        int((space.largest_p or largest) / (largest / N_BANDS)),
    )
    return [step * largest / N_BANDS for step in range(steps, -1, -1)]


def _paths_of_C(
    data: Dataset, fold: Fold, lanes: list[Settings], space: Space
) -> list[list[float]]:
    """By default a path starts where C is so small that w is about 0 (Chu et al., 2015)."""
    settings, problem = lanes[0], lanes[0].problem
    first, limit = space.first_C, min(MAX_C[problem.task], space.last_C)
    if first is not None or settings.mapping:
        firsts = [first or FIRST_MAPPED_C] * len(lanes)
    else:
        longest = max(fold.trainer.shards.X.sum(_longest_row)) or 1.0
        if problem.task is Task.REGRESSION:
            size, losses = data.examples.sum(_label_sums, [lane.p for lane in lanes])
            bounds = [0.01 * loss / (8 * longest * size**2) if loss else limit for loss in losses]
        else:
            bounds = [1 / (data.n_rows * longest * (1 if problem.loss is Loss.LOGISTIC else 2))]
        if not all(bound > 0 for bound in bounds):
            raise PylinearError(OVERFLOW)
        firsts = [2.0 ** math.floor(math.log2(min(bound, limit))) for bound in bounds]
    firsts = [min(C, limit) for C in firsts]
    ratio = MAPPED_STEP if settings.mapping else 2.0
    lengths = [int((math.log2(limit) - math.log2(C)) / math.log2(ratio)) + 1 for C in firsts]
    return [
        [math.ldexp(C, step * int(math.log2(ratio))) for step in range(n)]
        for C, n in zip(firsts, lengths, strict=True)
    ]


def _largest_label(examples: Examples) -> list[float]:
    return [float(np.abs(examples.y).max(initial=0))]


def _longest_row(X: Matrix) -> list[float]:
    return [float(X.row_squares().max(initial=0))]


def _label_sums(examples: Examples, bands: list[float]) -> tuple[float, Array]:
    sizes = np.abs(examples.y)
    return sizes.sum(), np.array([np.square(np.maximum(sizes - p, 0)).sum() for p in bands])

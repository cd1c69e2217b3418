"""The values that a search tries."""

import math
from typing import NamedTuple

import numpy as np

from pylinear.arrays import Array
from pylinear.backends import Partitioned
from pylinear.errors import PylinearError
from pylinear.matrix import Matrix
from pylinear.objectives.objective import OVERFLOW
from pylinear.objectives.shards import Examples
from pylinear.problems import Loss, Task
from pylinear.settings import Settings
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.defaults import label_spread

# LIBLINEAR's sweep: C doubles up to a limit, or until the weights have stood still for a while.
MAX_C = {Task.CLASSIFICATION: 2.0**10, Task.REGRESSION: 2.0**20}
STILL_STEPS = 5
N_BANDS = 20
# Mapped rows have unit length and are dear to solve. Their sweep starts near the usual best C,
# takes longer steps, ends when a few bring no gain, and tries only the narrowest bands.
FIRST_MAPPED_C, MAPPED_STEP, MAPPED_PATIENCE, MAPPED_BANDS = 0.25, 4.0, 2, 3
SPREADS = 2  # of the labels, that stand for their range


class Space(NamedTuple):
    """The values to try. Where `automatic`, those that are not given are chosen as `-C` does."""

    grid: dict[str, tuple[float, ...]]  # by the name of the setting
    automatic: bool
    first_C: float | None = None
    largest_p: float | None = None
    last_C: float = math.inf

    def validated(self, settings: Settings) -> Space:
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


def bands(data: Dataset, settings: Settings, space: Space) -> list[float]:
    if "p" not in space.searched(settings):
        return [settings.p]
    if "p" in space.grid:
        return sorted(set(space.grid["p"]), reverse=True)
    largest = max(data.examples.sum(_largest_label))
    if settings.mapping and settings.free_bias:  # the labels' distance from 0 then means nothing
        largest = SPREADS * label_spread(data, settings.seed)
    if not largest:
        return [0.0]
    steps = min(
        (MAPPED_BANDS if settings.mapping else N_BANDS) - 1,
        int((space.largest_p or largest) / (largest / N_BANDS)),
    )
    return [step * largest / N_BANDS for step in range(steps, -1, -1)]


@np.errstate(all="ignore")  # it looks for overflow itself
def paths_of_C(
    data: Dataset, X: Partitioned[Matrix], lanes: list[Settings], space: Space
) -> list[list[float]]:
    """By default a path starts where C is so small that w is about 0 (Chu et al., 2015)."""
    settings, problem = lanes[0], lanes[0].problem
    if not space.automatic:
        return [sorted(set(space.grid.get("C", [settings.C])))] * len(lanes)
    first, limit = space.first_C, min(MAX_C[problem.task], space.last_C)
    if first is not None or settings.mapping:
        firsts = [first or FIRST_MAPPED_C] * len(lanes)
    else:
        longest = max(X.sum(_longest_row, data.examples)) or 1.0
        if problem.task is Task.REGRESSION:
            size, losses = data.examples.sum(_label_sums, [lane.p for lane in lanes])
            bounds = [0.01 * loss / (8 * longest * size**2) if loss else limit for loss in losses]
        else:
            weight = data.examples.sum(_total_weight)
            bounds = [1 / (weight * longest * (1 if problem.loss is Loss.LOGISTIC else 2))]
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
    return [float(np.abs(examples.y).max(initial=0, where=examples.row_weights > 0))]


def _longest_row(X: Matrix, examples: Examples) -> list[float]:
    return [float(X.row_squares().max(initial=0, where=examples.row_weights > 0))]


def _total_weight(examples: Examples) -> float:
    return float(examples.row_weights.sum())


def _label_sums(examples: Examples, bands: list[float]) -> tuple[float, Array]:
    weights = examples.row_weights
    sizes = np.where(weights > 0, np.abs(examples.y), 0)
    losses = [weights @ np.maximum(sizes - p, 0) ** 2 for p in bands]
    return float(weights @ sizes), np.array(losses)

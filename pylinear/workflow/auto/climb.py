"""Hill climbing over σ and C, for one kind of model on one set of rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pylinear.settings import Settings
from pylinear.workflow.auto.trials import Judge, Trial
from pylinear.workflow.cellwise import divide
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.defaults import rounded
from pylinear.workflow.preparation import fit_scaling, suggested_sigma

C_RATIO = 4.0
# How far a climb may go: in steps of C, and in steps of √2 from the automatic σ.
C_STEPS, SIGMA_STEPS = range(-5, 5), range(-8, 9)
LINEAR_C_STEPS = range(-6, 8)
NEIGHBOUR_SHARE = 0.125
SLIGHT = 0.5  # of the margin of chance; after a smaller gain, σ is near enough to its best


class Place(NamedTuple):
    sigma: int = 0
    C: int = 0


class Climb:
    """Places count from the automatic σ and from `settings.C`. One that is given does not move."""

    def __init__(self, judge: Judge, settings: Settings, like: Climb | None = None) -> None:
        """`like` has the same scaling, and lends its automatic σ, which rows do not change."""
        self.judge, self.settings = judge, settings
        self.moves_sigma = bool(settings.mapping) and settings.sigma is None
        self._sigma: float | None = like._sigma if like and not settings.cells else None
        if self.moves_sigma and self._sigma is None:
            self._sigma = automatic_sigma(judge.rows, settings)
        self._C_steps = C_STEPS if settings.mapping else LINEAR_C_STEPS
        self.tried: dict[Place, Trial] = {}

    @property
    def place(self) -> Place:
        """The best so far. Errors are noisy, so each σ borrows a little from those next to it."""
        least: dict[int, float] = {}
        for place, trial in self.tried.items():
            least[place.sigma] = min(trial.error, least.get(place.sigma, math.inf))

        def smoothed(place: Place) -> float:
            error, own = self.tried[place].error, least[place.sigma]
            beside = sum(least.get(place.sigma + side, own) - own for side in (-1, 1))
            return error + NEIGHBOUR_SHARE * beside if math.isfinite(beside) else error

        return min(self.tried, key=smoothed)

    @property
    def best(self) -> Trial:
        return self.tried[self.place]

    def at(self, place: Place) -> Settings:
        settings = self.settings
        if self._sigma:
            settings = settings._replace(sigma=rounded(self._sigma * 2 ** (place.sigma / 2)))
        if "C" in settings.unset:
            settings = settings._replace(C=rounded(settings.C * C_RATIO**place.C))
        return settings

    def visit(self, place: Place) -> Climb:
        self._try(place.sigma, [place.C])
        return self

    def sweep(self, centre: Place) -> Climb:
        """C at one σ: a step to either side, and on for as long as that clearly helps."""
        if "C" not in self.settings.unset:
            return self.visit(centre._replace(C=0))
        steps: Sequence[int] = [centre.C - 1, centre.C, centre.C + 1]
        while self._try(centre.sigma, steps):
            line = {p.C: trial for p, trial in self.tried.items() if p.sigma == centre.sigma}
            best = min(sorted(line), key=lambda step: line[step].error)
            side = 1 if best == max(line) else -1
            # Where C is too small to learn anything, all steps score the same.
            if len({trial.error for trial in line.values()}) == 1 and line[best].error:
                best, side = max(line), 1
            elif best + side in line or not line[best].clearly_beats(line[best - side]):
                break
            else:  # two more steps gain no more than the last one did, twice over
                gain = line[best - side].error - line[best].error
                if line[best].error - 2 * gain > self.best.error:
                    break
            steps = [best + side, best + 2 * side]
        return self

    def likelier_side(self) -> int:
        """More rows suit a narrower kernel (−1), unless a wider one was as good here (+1)."""
        best, sigma = self.best, self.place.sigma
        wider = [trial for place, trial in self.tried.items() if place.sigma > sigma]
        return -1 if all(best.clearly_beats(trial, SLIGHT) for trial in wider) else 1

    def climb(self, stride: int) -> Climb:
        """σ by `stride` steps, or else the other way, and on for as long as that clearly helps.

        A negative stride tries a narrower kernel first.
        """
        start = self.place
        for side in (1, -1) if self.moves_sigma else ():
            while (step := (place := self.place).sigma + side * stride) in SIGMA_STEPS:
                if any(known.sigma == step for known in self.tried):
                    break
                # A wider kernel is smoother, and needs a larger C to fit as closely.
                self.sweep(Place(step, place.C + (side * stride > 1)))
                if self.place.sigma != step or not self.best.clearly_beats(
                    self.tried[place], SLIGHT
                ):
                    break
            if self.place.sigma != start.sigma:
                break
        return self

    def _try(self, sigma: int, C_steps: Sequence[int]) -> bool:
        last = self._C_steps[-1]
        places = sorted({Place(sigma, min(max(step, self._C_steps[0]), last)) for step in C_steps})
        if places := [place for place in places if place not in self.tried]:
            trials = self.judge.trials([self.at(place) for place in places])
            self.tried.update(zip(places, trials, strict=True))
        return bool(places)


def automatic_sigma(data: Dataset, settings: Settings) -> float:
    """As a model with these settings would choose it."""
    within_cells = settings.cells and divide(data, settings, fit_scaling(data, settings))[1]
    return within_cells or suggested_sigma(data, settings)

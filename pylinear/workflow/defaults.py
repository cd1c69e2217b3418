"""Sound settings for a mapping that was given no σ, in place of those that are `unset`."""

from typing import Any

import numpy as np

from pylinear.problems import Loss, Task
from pylinear.settings import Settings
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.sampling import sample_labels

# Mapped rows have unit length. A loss that bends less needs a larger C to fit as closely.
MAPPED_C = {Loss.SQUARED_HINGE: 4.0, Loss.HINGE: 8.0, Loss.CRAMMER_SINGER: 8.0, Loss.LOGISTIC: 64.0}
BAND = 0.1  # of the labels' spread, as LIBSVM's p is of standardised labels
LABEL_SAMPLE = 10_000
TRIMMED = 0.01  # of the labels at either end, so that a few outliers do not move the spread


def with_defaults(data: Dataset, settings: Settings) -> Settings:
    """Nothing is left unset in the result."""
    if not settings.unset or not settings.mapping or settings.sigma is not None:
        return settings._replace(unset=frozenset())
    return settings._replace(unset=frozenset(), **kernel_defaults(data, settings))


def kernel_defaults(data: Dataset, settings: Settings) -> dict[str, Any]:
    """Values for those that are unset."""
    problem = settings.problem
    chosen: dict[str, Any] = {"scale": "auto"}
    if problem.task is not Task.ONE_CLASS:
        chosen["C"] = MAPPED_C[problem.loss]
    if problem.task is Task.REGRESSION:
        spread = label_spread(data, settings.seed)
        chosen["p"] = rounded(BAND * spread)
        if problem.loss is Loss.HINGE:  # whose C is in the labels' units
            chosen["C"] = rounded(chosen["C"] * spread)
        chosen["bias"] = 1.0
    chosen = {name: value for name, value in chosen.items() if name in settings.unset}
    return chosen | {"free_bias": True} if "bias" in chosen else chosen


def label_spread(data: Dataset, seed: int) -> float:
    """The standard deviation without the extremes, or with them if the rest are all equal."""
    y = np.sort(sample_labels(data, LABEL_SAMPLE, seed))
    cut = int(np.ceil(TRIMMED * len(y)))
    for labels in (y[cut : len(y) - cut], y):
        if len(labels) and (unit := labels[-1] / 2 - labels[0] / 2):
            return float(unit * np.std(labels / unit))
    return 1.0


def rounded(value: float) -> float:
    """To three digits, so that the value printed is the value used."""
    return float(f"{value:.3g}")

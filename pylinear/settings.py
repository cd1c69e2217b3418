"""What to train, and the rules on which settings go together."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from pylinear.errors import PylinearError
from pylinear.memory import MIN_BUDGET
from pylinear.problems import SOLVERS, Problem, Task

FORMATS = ("npz", "liblinear")
MAPPINGS = ("rff", "orf", "sorf", "nystroem")
SCALINGS = ("minmax", "maxabs", "standard")
METRIC_NAMES = ("accuracy", "balanced-accuracy", "f1", "auc", "logloss", "mse", "mae")

# The relative duality gap at a solver's default -e. It is proportional to -e, within these bounds.
DEFAULT_TOLERANCE = 1e-3
TOLERANCE_RANGE = (1e-12, 0.1)
# With 512, tables of a few dozen features come within a point or two of the exact kernel.
DEFAULT_COMPONENTS = (512, 2048)
DEFAULT_FOLDS = 5


def sigma_of(gamma: float) -> float:
    """LIBSVM and scikit-learn write the kernel as exp(−gamma·‖x − y‖²)."""
    return math.pow(2 * gamma, -0.5)


class Settings(NamedTuple):
    solver: int = 1
    C: float = 1.0
    p: float = 0.1
    nu: float = 0.5
    eps: float | None = None
    bias: float = -1.0
    free_bias: bool = False
    class_weights: tuple[tuple[int, float], ...] = ()
    balanced: bool = False
    scale: str | None = None
    mapping: str | None = None
    components: int | None = None
    sigma: float | None = None
    fixed_norm: bool = False
    calibrate: bool = False
    seed: int = 0
    threads: int | None = None
    memory: int | None = None

    @property
    def problem(self) -> Problem:
        return SOLVERS[self.solver]

    @property
    def tolerance(self) -> float:
        ratio = 1 if self.eps is None else self.eps / self.problem.default_eps
        return min(max(DEFAULT_TOLERANCE * ratio, TOLERANCE_RANGE[0]), TOLERANCE_RANGE[1])

    @property
    def fits_features_to_rows(self) -> bool:
        """Whether the features depend on which rows are trained on."""
        automatic = self.mapping and self.sigma is None
        return bool(self.scale or automatic or self.mapping == "nystroem")

    def n_components(self, n_inputs: int) -> int:
        least, most = DEFAULT_COMPONENTS
        return self.components or min(max(least, 1 << (n_inputs - 1).bit_length()), most)

    def validated(self) -> Settings:
        for fault in self._faults():
            raise PylinearError(fault)
        return self

    def _faults(self) -> Iterator[str]:
        """Where LIBLINEAR has a message for the fault, ours begins with it."""
        if self.solver not in SOLVERS:
            yield f"unknown solver type {self.solver}; -s is one of {', '.join(map(str, SOLVERS))}"
        for name in ("C", "p", "nu", "eps", "bias", "sigma"):
            if not math.isfinite(getattr(self, name) or 0):
                yield f"{name} is {getattr(self, name)}, and must be a finite number"
        for name in ("eps", "C", "sigma", "components", "threads"):
            if getattr(self, name) is not None and getattr(self, name) <= 0:
                yield f"{name} <= 0: it is {getattr(self, name):g}, and must be positive"
        for label, weight in self.class_weights:
            if not 0 <= weight < math.inf:
                yield f"the weight of class {label} is {weight:g}, and must be finite and >= 0"
        if self.seed < 0:
            yield f"seed is {self.seed}, and must not be negative"
        if self.memory is not None and self.memory < MIN_BUDGET:
            yield f"--memory is {self.memory} bytes, and must be at least {MIN_BUDGET >> 20}M"
        yield from self._problem_faults()
        yield from self._feature_faults()

    def _problem_faults(self) -> Iterator[str]:
        task = self.problem.task
        if task is Task.REGRESSION and self.p < 0:
            yield f"p < 0: it is {self.p:g}, and is the half-width of a band"
        if task is Task.ONE_CLASS and not 0 < self.nu <= 1:
            yield f"nu is {self.nu:g}, and must be above 0 and at most 1"
        if task is Task.ONE_CLASS and self.bias >= 0:
            yield "prob->bias >=0, but this is ignored in ONECLASS_SVM; leave out -B"
        if self.free_bias and self.bias != 1:
            yield "To not regularize bias, must specify -B 1 along with -R"
        if self.free_bias and not self.problem.allows_free_bias:
            yield "-R option supported only for solvers other than -s 4 and -s 21"
        for name in ("balanced", "calibrate"):
            if getattr(self, name) and task is not Task.CLASSIFICATION:
                yield f"--{name} needs classes, and -s {self.solver} is {task.value}"

    def _feature_faults(self) -> Iterator[str]:
        if self.scale not in (None, *SCALINGS):
            yield f"unknown scale {self.scale!r}; use one of {', '.join(SCALINGS)}"
        if self.mapping not in (None, *MAPPINGS):
            yield f"unknown mapping {self.mapping!r}; use one of {', '.join(MAPPINGS)}"
        for name in ("sigma", "components"):
            if self.mapping is None and getattr(self, name) is not None:
                yield f"--{name} has no effect without a mapping; add --orf or leave it out"
        if self.fixed_norm and self.mapping != "orf":
            yield "--fixed-norm has no effect without --orf"

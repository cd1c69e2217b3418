"""What to train, and the rules on which settings go together."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from pylinear.errors import PylinearError
from pylinear.memory import MIN_BUDGET
from pylinear.problems import SOLVERS, Loss, Problem, Task

FORMATS = ("npz", "liblinear")
MAPPINGS = ("rff", "orf", "sorf", "nystroem")
SCALINGS = ("auto", "none", "minmax", "maxabs", "standard")
METRIC_NAMES = (
    "accuracy", "balanced-accuracy", "f1", "auc", "average-precision", "logloss",
    "mse", "mae", "r2",
)  # fmt: skip
REGRESSION_METRICS = ("mse", "mae", "r2")
SOFTMAX_SOLVERS = (0, 6, 7)
ELASTIC_SOLVERS = (0, 1, 2, 7, 11, 12)  # those with a smooth loss and an L2 penalty

# The relative duality gap at a solver's default -e. It is proportional to -e, within these bounds.
DEFAULT_TOLERANCE = 1e-3
TOLERANCE_RANGE = (1e-12, 0.1)
# With 512, tables of a few dozen features come within a point or two of the exact kernel.
DEFAULT_COMPONENTS = (512, 2048)
DEFAULT_FOLDS = 5
ALL_ROWS = 2**31 - 1  # as `components`: every row is a landmark
BITS = (8, 32)  # of a mapped feature in training
# The settings whose defaults may give way to a choice from the data.
CHOOSABLE = frozenset({"solver", "C", "p", "bias", "scale"})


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
    softmax: bool = False
    l1_ratio: float | None = None
    class_weights: tuple[tuple[int, float], ...] = ()
    balanced: bool = False
    scale: str | None = None
    mapping: str | None = None
    components: int | None = None
    sigma: float | None = None
    fixed_norm: bool = False
    bits: int | None = None
    one_vs_one: bool = False
    cells: int | None = None
    calibrate: bool = False
    seed: int = 0
    threads: int | None = None
    memory: int | None = None
    unset: frozenset[str] = frozenset()  # those of CHOOSABLE that the user did not give

    @property
    def problem(self) -> Problem:
        return SOLVERS[self.solver].varied(self.softmax, self.l1_ratio)

    @property
    def tolerance(self) -> float:
        ratio = 1 if self.eps is None else self.eps / self.problem.default_eps
        return min(max(DEFAULT_TOLERANCE * ratio, TOLERANCE_RANGE[0]), TOLERANCE_RANGE[1])

    @property
    def fits_features_to_rows(self) -> bool:
        """Whether the features depend on which rows are trained on."""
        automatic = self.mapping and self.sigma is None
        return bool(self.scale or automatic or self.mapping == "nystroem")

    @property
    def has_exact_kernel(self) -> bool:
        """Whether every row is a landmark, and the dual is solved on the kernel matrix."""
        return self.components == ALL_ROWS and self.has_support_vectors

    @property
    def has_support_vectors(self) -> bool:
        """Whether the dual is that of an SVM with one target at a time."""
        problem = self.problem
        is_hinge = problem.loss in (Loss.HINGE, Loss.SQUARED_HINGE)
        return is_hinge and not problem.l1 and problem.task is not Task.ONE_CLASS

    @property
    def is_one_problem(self) -> bool:
        """Whether one solver finds all weights, from one set of features."""
        return not (self.cells or self.one_vs_one or self.has_exact_kernel)

    def for_auto(self, metric: str | None) -> Settings:
        """With the solver that the other options imply, for an `--auto` that names none."""
        if metric in REGRESSION_METRICS:
            return self._replace(solver=11)
        needs_chances = metric == "logloss" and not self.calibrate
        return self._replace(solver=0) if self.softmax or needs_chances else self

    def has_pairs(self, n_classes: int) -> bool:
        return self.one_vs_one and n_classes > 2

    def n_targets(self, n_classes: int) -> int:
        if self.has_pairs(n_classes):
            return n_classes * (n_classes - 1) // 2
        return self.problem.n_targets(n_classes)

    def n_components(self, n_inputs: int) -> int:
        least, most = DEFAULT_COMPONENTS
        return self.components or min(max(least, 1 << (n_inputs - 1).bit_length()), most)

    def validated(self) -> Settings:
        for fault in self._faults():
            raise PylinearError(fault)
        return self._replace(scale=None) if self.scale == "none" else self

    def _faults(self) -> Iterator[str]:
        """Where LIBLINEAR has a message for the fault, ours begins with it."""
        if self.solver not in SOLVERS:
            yield f"unknown solver type {self.solver}; -s is one of {', '.join(map(str, SOLVERS))}"
        for name in ("C", "p", "nu", "eps", "bias", "sigma"):
            if not math.isfinite(getattr(self, name) or 0):
                yield f"{name} is {getattr(self, name)}, and must be a finite number"
        for name in ("eps", "C", "sigma", "components", "cells", "threads"):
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
        yield from self._variant_faults()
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
        for name in ("balanced", "calibrate", "one-vs-one"):
            if getattr(self, name.replace("-", "_")) and task is not Task.CLASSIFICATION:
                yield f"--{name} needs classes, and -s {self.solver} is {task.value}"
        if self.one_vs_one and self.problem.loss is Loss.CRAMMER_SINGER:
            yield "-s 4 solves all classes together, so --one-vs-one cannot part them; use -s 3"
        if self.cells and task is Task.ONE_CLASS:
            yield "--cells is for classification and regression, and -s 21 is one-class"

    def _variant_faults(self) -> Iterator[str]:
        if self.softmax and self.solver not in SOFTMAX_SOLVERS:
            yield f"--softmax is for logistic regression, and -s is {self.solver}; use -s 0, 6 or 7"
        if self.softmax and self.one_vs_one:
            yield "--softmax solves all classes together, so --one-vs-one cannot part them"
        if self.l1_ratio is not None and not 0 <= self.l1_ratio <= 1:
            yield f"--l1-ratio is {self.l1_ratio:g}, and must be from 0 to 1"
        if self.l1_ratio is not None and self.solver not in ELASTIC_SOLVERS:
            yield f"--l1-ratio does not go with -s {self.solver}; use -s 0, 2 or 11"

    def _feature_faults(self) -> Iterator[str]:
        if self.scale not in (None, *SCALINGS):
            yield f"unknown scale {self.scale!r}; use one of {', '.join(SCALINGS)}"
        if self.mapping not in (None, *MAPPINGS):
            yield f"unknown mapping {self.mapping!r}; use one of {', '.join(MAPPINGS)}"
        for name in ("sigma", "components", "bits"):
            if self.mapping is None and getattr(self, name) is not None:
                yield f"--{name} has no effect without a mapping; add --orf or leave it out"
        if self.components == ALL_ROWS and self.mapping != "nystroem":
            yield "--components all makes every row a landmark, so it needs --nystroem"
        if self.bits not in (None, *BITS):
            yield f"--bits is {self.bits}, and must be {' or '.join(map(str, BITS))}"
        if self.bits == 8 and self.mapping == "nystroem":
            yield "--bits 8 is for sines and cosines, which all have one size; use --orf"
        if self.fixed_norm and self.mapping != "orf":
            yield "--fixed-norm has no effect without --orf"

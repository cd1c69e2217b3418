"""The table from `-s` to the problem that it names. The method is chosen elsewhere."""

from enum import Enum
from typing import NamedTuple


class Task(Enum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"
    ONE_CLASS = "one-class"


class Loss(Enum):
    """In regression, the hinges apply to the distance outside a band of half-width p."""

    LOGISTIC = "logistic"
    SQUARED_HINGE = "squared hinge"
    HINGE = "hinge"
    CRAMMER_SINGER = "Crammer-Singer"


class Problem(NamedTuple):
    name: str  # as in LIBLINEAR's model files
    description: str
    task: Task
    loss: Loss
    default_eps: float
    l1: float = 0.0  # the penalty is l1·‖w‖₁ + (1 − l1)·½‖w‖²
    softmax: bool = False  # the logistic loss is multinomial

    def varied(self, softmax: bool, l1_ratio: float | None) -> Problem:
        """As `--softmax` and `--l1-ratio` change it."""
        if not (softmax or l1_ratio):
            return self
        words = ["elastic net"] * bool(l1_ratio) + ["softmax"] * softmax
        description = ", ".join([self.description, *words])
        return self._replace(description=description, l1=l1_ratio or self.l1, softmax=softmax)

    def couples(self, n_classes: int) -> bool:
        """Whether the classes' weights are found together, as one target."""
        return self.loss is Loss.CRAMMER_SINGER or (self.softmax and n_classes > 2)

    @property
    def allows_free_bias(self) -> bool:
        return self.task is not Task.ONE_CLASS and self.loss is not Loss.CRAMMER_SINGER

    def n_targets(self, n_classes: int) -> int:
        """Columns of weights: one per class, but two classes share one unless solved jointly."""
        if self.task is not Task.CLASSIFICATION:
            return 1
        return 1 if n_classes == 2 and self.loss is not Loss.CRAMMER_SINGER else n_classes


_CLASSES, _REALS = Task.CLASSIFICATION, Task.REGRESSION

SOLVERS = {
    0: Problem("L2R_LR", "logistic regression", _CLASSES, Loss.LOGISTIC, 0.01),
    1: Problem("L2R_L2LOSS_SVC_DUAL", "squared-hinge SVC", _CLASSES, Loss.SQUARED_HINGE, 0.1),
    2: Problem("L2R_L2LOSS_SVC", "squared-hinge SVC", _CLASSES, Loss.SQUARED_HINGE, 0.01),
    3: Problem("L2R_L1LOSS_SVC_DUAL", "hinge SVC", _CLASSES, Loss.HINGE, 0.1),
    4: Problem("MCSVM_CS", "Crammer-Singer multi-class SVC", _CLASSES, Loss.CRAMMER_SINGER, 0.1),
    5: Problem("L1R_L2LOSS_SVC", "L1 squared-hinge SVC", _CLASSES, Loss.SQUARED_HINGE, 0.01, 1.0),
    6: Problem("L1R_LR", "L1 logistic regression", _CLASSES, Loss.LOGISTIC, 0.01, 1.0),
    7: Problem("L2R_LR_DUAL", "logistic regression", _CLASSES, Loss.LOGISTIC, 0.1),
    11: Problem("L2R_L2LOSS_SVR", "squared-loss SVR", _REALS, Loss.SQUARED_HINGE, 0.0001),
    12: Problem("L2R_L2LOSS_SVR_DUAL", "squared-loss SVR", _REALS, Loss.SQUARED_HINGE, 0.1),
    13: Problem("L2R_L1LOSS_SVR_DUAL", "absolute-loss SVR", _REALS, Loss.HINGE, 0.1),
    21: Problem("ONECLASS_SVM", "one-class SVM", Task.ONE_CLASS, Loss.HINGE, 0.01),
}

"""From rows and settings to a model."""

from pylinear import progress
from pylinear.errors import PylinearError
from pylinear.model import Model
from pylinear.problems import Task
from pylinear.settings import Settings
from pylinear.workflow.budget import make_room
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.trainer import Trainer
lazy from pylinear.workflow.calibration import calibrate


def train(data: Dataset, settings: Settings, start: Model | None = None) -> Model:
    """Train on all rows of positive weight; `start` only shortens the way to the optimum."""
    if start:
        require_startable(settings)
    calibration = None
    if settings.calibrate:
        with progress.part(0.8, "calibrating"):
            calibration = calibrate(data, settings)
    trainer = Trainer(make_room(data, settings), settings)
    with progress.part(1):
        solution = trainer.solve([settings], trainer.weights_from(start) if start else None)
    return trainer.model(solution)._replace(calibration=calibration, encoding=data.encoding)


def require_startable(settings: Settings) -> None:
    if settings.problem.task is Task.ONE_CLASS:
        raise PylinearError(f"a model to start from has no effect with -s {settings.solver}")

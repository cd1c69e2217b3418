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
lazy from pylinear.workflow.classes import find_classes
lazy from pylinear.workflow.defaults import with_defaults
lazy from pylinear.workflow.fitting import fit, require_room_for_parts


def train(data: Dataset, settings: Settings, start: Model | None = None) -> Model:
    """Train on all rows of positive weight; `start` only shortens the way to the optimum."""
    if start:
        require_startable(settings, start)
    if settings.mapping:
        settings = with_defaults(data, settings)
    if settings.calibrate and not settings.is_one_problem:  # before the folds are trained
        require_room_for_parts(data, settings, len(find_classes(data, settings).labels))
    calibration = None
    if settings.calibrate:
        with progress.part(0.8, "calibrating"):
            calibration = calibrate(data, settings)
    with progress.part(1):
        model = (
            _solved(data, settings, start) if settings.is_one_problem else fit(data, [settings])[0]
        )
    return model._replace(calibration=calibration, encoding=data.encoding)


def _solved(data: Dataset, settings: Settings, start: Model | None) -> Model:
    trainer = Trainer(make_room(data, settings), settings)
    solution = trainer.solve([settings], trainer.weights_from(start) if start else None)
    return trainer.model(solution, settings)


def require_startable(settings: Settings, start: Model | None = None) -> None:
    if not settings.is_one_problem or (start and (start.one_vs_one or start.cells)):
        raise PylinearError("-i is not for models of pairs or cells, or for --components all")
    if settings.problem.task is Task.ONE_CLASS:
        raise PylinearError(f"a model to start from has no effect with -s {settings.solver}")

"""Cross validation of the whole choice, which each fold makes from its own training rows."""

from pylinear import parallel, progress
from pylinear.settings import Settings
from pylinear.workflow.auto.choice import choose
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.fitting import tally_held_out
from pylinear.workflow.metrics import Detail, Tally
from pylinear.workflow.training import train
from pylinear.workflow.validation import Validation

CHOICE_SHARE = 0.75  # of the time; the rest is for training the choice


def cross_validate_choice(data: Dataset, settings: Settings, validation: Validation) -> list[Tally]:
    """Each fold's tally of its held-out rows."""
    metric, folds = validation.metric(settings), validation.unshared_folds(data, settings)
    n_at_once = min(parallel.thread_count(), folds.n_folds) if data.X.whole is not None else 1

    def assess(number: int) -> Tally:
        training, held_out = folds.split(number)
        training = training._replace(budget=training.budget / n_at_once)
        with progress.part(CHOICE_SHARE):
            chosen = choose(training, settings, metric).settings
        model = train(training, chosen)
        return tally_held_out(training, held_out, [model], metric.details | Detail.MOMENTS)[0]

    return folds.each(assess, range(folds.n_folds))

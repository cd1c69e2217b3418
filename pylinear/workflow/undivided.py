"""Models of one set of rows, which may be one cell's: by pairs or not, and mapped or exact."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from pylinear.model import Model
from pylinear.settings import Settings
from pylinear.workflow.assembly import blank_model, widened
from pylinear.workflow.budget import make_room
from pylinear.workflow.classes import Classes, present_among
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.preparation import prepare_with, scaled, sigma_of_rows
from pylinear.workflow.trainer import Trainer
lazy from pylinear.workflow.exact import fit_exact
lazy from pylinear.workflow.pairwise import fit_pairs

if TYPE_CHECKING:  # a NamedTuple's annotations would set off a lazy import
    from pylinear.features.mapping import Mapping
    from pylinear.features.scaling import Scaling


class Shared(NamedTuple):
    """What is settled before the rows are divided."""

    classes: Classes  # the rows may lack some
    scaling: Scaling | None
    mapping: Mapping | None = None  # if all cells have the same


def fit_undivided(data: Dataset, variants: Sequence[Settings], shared: Shared) -> list[Model]:
    settings, labels = variants[0], shared.classes.labels
    classes = present_among(data, shared.classes)
    if len(classes.labels) == 1 < len(labels):
        models = [blank_model(data, variant, classes.labels) for variant in variants]
    elif settings.has_exact_kernel:
        rows = scaled(data, shared.scaling)
        is_paired = settings.has_pairs(len(labels))
        own = [variant._replace(one_vs_one=is_paired) for variant in variants]
        models = fit_exact(rows, own, classes, sigma_of_rows(rows, settings))
        models = [model._replace(scaling=shared.scaling) for model in models]
    else:
        data = make_room(data, settings._replace(one_vs_one=False))
        features = prepare_with(data, settings, shared.scaling, shared.mapping)
        if settings.has_pairs(len(classes.labels)):
            models = fit_pairs(data, variants, classes, features)
        else:
            models = Trainer(data, settings, features, classes).models(variants)
    return widened(models, [blank_model(data, variant, labels) for variant in variants])

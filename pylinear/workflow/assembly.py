"""Models from parts: their common fields, the subproblems' outcomes, and absent classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pylinear.arrays import Array
from pylinear.errors import warn
from pylinear.model import Model
from pylinear.reductions import one_vs_rest
from pylinear.settings import ALL_ROWS, Settings
from pylinear.workflow.dataset import Dataset
lazy from pylinear.features.landmarks import Landmarks, Owners
lazy from pylinear.reductions import one_vs_one

RECORDED_SETTINGS = (
    "C", "p", "nu", "eps", "free_bias", "class_weights", "balanced", "scale", "fixed_norm", "seed",
    "bits", "cells", "softmax", "l1_ratio",
)  # fmt: skip


def blank_model(data: Dataset, settings: Settings, labels: Array) -> Model:
    """A model without weights, which scores 0."""
    zeros = np.zeros(settings.n_targets(len(labels)))
    record = {name: getattr(settings, name) for name in RECORDED_SETTINGS}
    count = settings.n_components(len(data.feature_ids)) if settings.mapping else None
    record["components"] = "all" if count == ALL_ROWS else count
    if data.from_arrays:
        record["from_arrays"] = True
    return Model(
        solver=settings.solver,
        weights=np.zeros((0, len(zeros))),
        feature_ids=data.feature_ids,
        index_range=data.index_range,
        bias=settings.bias,
        bias_weights=zeros,
        offsets=zeros,
        rho=0.0,
        labels=labels,
        training=record | {"n_samples": data.n_rows} | total_outcome([]),
        one_vs_one=settings.has_pairs(len(labels)),
    )


def total_outcome(records: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """How training ended, over independent subproblems."""
    return {
        "objective": float(sum(record["objective"] for record in records)),
        "duality_gap": float(sum(record["duality_gap"] for record in records)),
        "iterations": max((record["iterations"] for record in records), default=0),
        "converged": all(record["converged"] for record in records),
        "gap_is_estimated": any(record.get("gap_is_estimated") for record in records),
    }


def warn_of_no_convergence(settings: Settings) -> None:
    warn(
        "reaching max number of iterations: the objective is not proved to be within "
        f"{settings.tolerance:g} of the optimum; --scale or a smaller -c may help"
    )


def widened(models: list[Model], blanks: list[Model]) -> list[Model]:
    """Models of some of the classes, in the targets of `blanks`, which have all and in the same
    order. An absent class is certain to lose, and a lone one to win."""
    labels, first = blanks[0].labels, models[0]
    if len(first.labels) == len(labels):
        return models
    present, n_targets = np.flatnonzero(np.isin(labels, first.labels)), len(blanks[0].offsets)
    if blanks[0].one_vs_one:
        targets, constants = one_vs_one.among_all(present, len(labels))
    else:
        targets, constants = one_vs_rest.among_all(present, n_targets)
    mapping, half = first.mapping, 0.5 if first.problem.softmax else 1.0  # a softmax subtracts
    owners = mapping.owners if isinstance(mapping, Landmarks) else None
    if isinstance(mapping, Landmarks) and owners:
        everyone = Owners(present[owners.classes], len(labels))
        mapping = Landmarks(mapping.sigma, mapping.seed, mapping.landmarks, everyone)

    def spread(columns: Array) -> Array:
        out = np.zeros((len(columns), n_targets))
        if len(
            targets
        ):  # two classes have one column, which is for the first and against the other
            is_split = columns.shape[1] < len(targets)
            out[:, targets] = columns * [half, -half] if is_split else columns
        return out

    def spread_by_owner(weights: Array, classes: Array) -> Array:
        others = np.arange(len(present) - 1)
        others = present[others + (others >= classes[:, None])]
        out = np.zeros((len(weights), len(labels) - 1))
        np.put_along_axis(out, others - (others > present[classes, None]), weights, axis=1)
        return out

    return [
        model._replace(
            labels=labels,
            one_vs_one=blank.one_vs_one,
            mapping=mapping,
            weights=spread_by_owner(model.weights, owners[0]) if owners else spread(model.weights),
            bias_weights=spread(model.bias_weights[None])[0],
            offsets=spread(model.offsets[None])[0] + constants,
        )
        for model, blank in zip(models, blanks, strict=True)
    ]


def side_by_side(models: Sequence[Model]) -> Model:
    """One that gives the scores of all, for models that `fit` returned together."""
    cells = models[0].cells
    if cells:
        cells = cells._replace(
            intercepts=np.hstack([m.cells.intercepts for m in models if m.cells])
        )
    return models[0]._replace(
        weights=np.hstack([model.weights for model in models]),
        bias_weights=np.hstack([model.bias_weights for model in models]),
        offsets=np.hstack([model.offsets - model.rho for model in models]),
        rho=0.0,
        cells=cells,
    )

"""A model in words and figures."""

from typing import Any

import numpy as np

from pylinear.model import Model
from pylinear.problems import Task

N_HEAVIEST = 10
MAX_LISTED = 30  # labels
FLAGS = ("free_bias", "balanced", "fixed_norm")


def heaviest(model: Model) -> list[dict[str, Any]]:
    """The features with the largest weights after scaling; mapped ones have no names to list."""
    if model.mapping:
        return []
    weights = model.scaled_weights
    sizes = np.maximum(weights.max(axis=1), -weights.min(axis=1))
    rows = [row for row in np.argsort(-sizes, kind="stable")[:N_HEAVIEST] if sizes[row]]
    targets = np.abs(weights[rows]).argmax(axis=1)
    return [
        {
            "index": int(model.feature_ids[row]),
            "weight": float(weights[row, target]),
            "label": int(model.labels[target]) if len(model.labels) else None,
        }
        for row, target in zip(rows, targets, strict=True)
    ]


def lines(model: Model) -> list[str]:
    problem, record, mapping = model.problem, model.training, model.mapping
    names = {Task.REGRESSION: ("C", "p"), Task.ONE_CLASS: ("nu",)}.get(problem.task, ("C",))
    given = [name for name in (*names, "eps") if record.get(name) is not None]
    settings = [f"{name} = {record[name]}" for name in given]
    settings += [flag.replace("_", " ") for flag in FLAGS if record.get(flag)]
    labels = " ".join(map(str, model.labels[:MAX_LISTED]))
    if len(model.labels) > MAX_LISTED:
        labels += f" ... ({len(model.labels)})"
    rows, targets = model.weights.shape
    facts = {
        "solver": f"-s {model.solver}, {problem.description} ({problem.name})",
        "settings": ", ".join([*settings, f"bias = {model.bias:g}"]),
        "class weights": record.get("class_weights"),
        "labels": labels,
        "features": f"{len(model.feature_ids)}, up to index {model.index_range[1]}",
        "scale": record.get("scale"),
        "mapping": mapping and f"{mapping.name}, sigma = {mapping.sigma:g}, seed = {mapping.seed}",
        "weights": f"{rows} x {targets}, of which {np.count_nonzero(model.weights)} are not 0",
        "rho": model.rho,
        "calibrated": model.calibration is not None and "yes",
        "training rows": record.get("n_samples"),
        "objective": record.get("objective"),
        "converged": "converged" in record and _convergence(record),
    }
    described = [f"{name:<14} {value}" for name, value in facts.items() if value]
    if features := heaviest(model):
        described.append("heaviest features" + ", after scaling" * (model.folded_scale is not None))
    for feature in features:
        towards = "" if feature["label"] is None else f"  for label {feature['label']}"
        described.append(f"{feature['index']:>14} {feature['weight']:+.6g}{towards}")
    return described


def _convergence(record: dict[str, Any]) -> str:
    verdict = "yes" if record["converged"] else "NO"
    steps, gap = record.get("iterations"), record.get("duality_gap")
    return f"{verdict}, after {steps} iterations, with a gap of {gap}"

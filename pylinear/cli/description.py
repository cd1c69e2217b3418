"""A model in words and figures."""

from typing import Any

import numpy as np

from pylinear.cli import table_options
from pylinear.cli.common import printable, word
from pylinear.model import Model
from pylinear.problems import Task

N_HEAVIEST = 10
N_HEAVIEST_NAMED = 40  # a table's weights can be read, so more are listed
MAX_LISTED = 30  # labels
FLAGS = ("free_bias", "balanced", "fixed_norm")


def heaviest(model: Model) -> list[dict[str, Any]]:
    """The features with the largest weights after scaling; mapped ones have no names to list."""
    if model.mapping or model.cells or model.one_vs_one:
        return []
    weights = model.scaled_weights
    sizes = np.maximum(weights.max(axis=1), -weights.min(axis=1))
    count = N_HEAVIEST_NAMED if model.encoding else N_HEAVIEST
    names = model.encoding and model.encoding.feature_names()
    rows = [row for row in np.argsort(-sizes, kind="stable")[:count] if sizes[row]]
    targets = np.abs(weights[rows]).argmax(axis=1)
    return [
        {
            "index": int(model.feature_ids[row]),
            "weight": float(weights[row, target]),
            "label": model.label_name(model.labels[target]) if len(model.labels) else None,
        }
        | ({"name": names[row]} if names else {})
        for row, target in zip(rows, targets, strict=True)
    ]


def lines(model: Model) -> list[str]:
    problem, record, mapping = model.problem, model.facts(), model.mapping
    names = {Task.REGRESSION: ("C", "p"), Task.ONE_CLASS: ("nu",)}.get(problem.task, ("C",))
    given = [name for name in (*names, "l1_ratio", "eps") if record.get(name) is not None]
    settings = [f"{name} = {record[name]}" for name in given]
    settings += [flag.replace("_", " ") for flag in FLAGS if record.get(flag)]
    labels = " ".join(map(word, record["labels"][:MAX_LISTED]))
    if len(model.labels) > MAX_LISTED:
        labels += f" ... ({len(model.labels)})"
    rows, targets = model.weights.shape
    facts = {
        "solver": f"-s {model.solver}, {problem.description} ({problem.name})",
        "settings": ", ".join([*settings, f"bias = {model.bias:g}"]),
        "class weights": record.get("class_weights"),
        "label column": model.encoding and printable(model.encoding.label),
        "labels": labels,
        "features": _features(model),
        "left out": model.encoding and printable(", ".join(model.encoding.left_out)),
        "scale": record.get("scale"),
        "mapping": mapping and f"{mapping.name}, sigma = {mapping.sigma:g}, seed = {mapping.seed}",
        "models": structure(model),
        "weights": f"{rows} x {targets}, of which {np.count_nonzero(model.weights)} are not 0",
        "rho": model.rho,
        "calibrated": model.calibration is not None and "yes",
        "training rows": record.get("n_samples"),
        "objective": record.get("objective"),
        "plan": isinstance(plan := record.get("plan"), dict) and _plan(plan),
        "converged": "converged" in record and _convergence(record),
    }
    described = [f"{name:<14} {value}" for name, value in facts.items() if value]
    if features := heaviest(model):
        described.append("heaviest features" + ", after scaling" * (model.folded_scale is not None))
    titles = [printable(str(feature.get("name", feature["index"]))) for feature in features]
    width = max([14, *map(len, titles)])
    for title, feature in zip(titles, features, strict=True):
        towards = "" if feature["label"] is None else f"  for label {word(feature['label'])}"
        described.append(f"{title:>{width}} {feature['weight']:+.6g}{towards}")
    return described


def structure(model: Model) -> str:
    """Empty unless the model has pairs or cells."""
    parts = [f"{model.n_targets} pairs of classes"] if model.one_vs_one else []
    if model.cells:
        parts.append(f"{len(model.cells.intercepts)} cells")
    return " in each of ".join(parts)


def _features(model: Model) -> str:
    if model.encoding:
        return f"{len(model.feature_ids)}, from {table_options.columns(model.encoding)}"
    return f"{len(model.feature_ids)}, up to index {model.index_range[1]}"


def _convergence(record: dict[str, Any]) -> str:
    verdict = "yes" if record["converged"] else "NO"
    steps, gap = record.get("iterations"), record.get("duality_gap")
    kind = "an estimated" if record.get("gap_is_estimated") else "a"
    shown = f"{gap:.3g}" if isinstance(gap, float) else gap
    return f"{verdict}, after {steps} iterations, with {kind} duality gap of {shown}"


def _plan(plan: dict[str, Any]) -> str:
    facts = [", then ".join(map(str, np.ravel(np.array(plan.get("methods", ()), object))))]
    if "preconditioning" in plan:
        facts.append(f"preconditioner: {plan['preconditioning']}")
    if (size := plan.get("batch_size", 1)) != 1:
        facts.append(f"{size} targets share each pass")
    return printable("; ".join(facts))

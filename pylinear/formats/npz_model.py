"""The `.npz` model: which arrays it has, and what each must be before anything uses it."""

import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pylinear.arrays import Array, checked
from pylinear.formats.archive import read_arrays, write_arrays
from pylinear.formats.output import Writable
from pylinear.formats.source import Source
from pylinear.model import Model
from pylinear.parallel import over_ranges
from pylinear.problems import SOLVERS, Task
from pylinear.settings import MAPPINGS, SOFTMAX_SOLVERS
lazy from pylinear.features import nystroem
lazy from pylinear.features.encoding import Encoding
lazy from pylinear.features.fourier import Fourier
lazy from pylinear.features.hadamard import Hadamard
lazy from pylinear.features.landmarks import Landmarks
lazy from pylinear.features.scaling import Scaling
lazy from pylinear.reductions.cells import Cells
lazy from pylinear.reductions.one_vs_one import n_pairs

FORMAT_VERSION = 2
MAPPING_PREFIX = "mapping_"
_CHECK_BLOCK = 1 << 17  # values at a time, so that the flags stay in the cache
_OWN_KEYS = ("format_version", "solver", "bias", "mapping", "sigma", "index_range", "one_vs_one")


def write(model: Model, file: Writable) -> None:
    mapping = model.mapping
    meta = {"C": None, "seed": 0, **model.training} | {
        "format_version": FORMAT_VERSION,
        "solver": model.solver,
        "bias": float(model.bias),
        "mapping": mapping.name if mapping else None,
        "sigma": float(mapping.sigma) if mapping else None,
        "one_vs_one": model.one_vs_one,
        "index_range": [int(index) for index in model.index_range],
    }
    if mapping:
        meta["seed"] = int(mapping.seed)
    arrays = {
        "meta": np.array(json.dumps(meta, sort_keys=True)),
        "labels": np.asarray(model.labels, np.int64),
        "feature_ids": np.asarray(model.feature_ids, np.int64),
        "weights": np.asarray(model.weights, np.float64),
        "bias_weights": np.asarray(model.bias_weights, np.float64),
        "offsets": np.asarray(model.offsets, np.float64),
        "rho": np.array(model.rho, np.float64),
    }
    if mapping:
        arrays |= {MAPPING_PREFIX + key: array for key, array in mapping.arrays().items()}
    if model.scaling:
        arrays |= {"scaling_scale": model.scaling.scale, "scaling_shift": model.scaling.shift}
    if model.calibration is not None:
        arrays["calibration"] = model.calibration
    if model.folded_scale is not None:
        arrays["folded_scale"] = model.folded_scale
    if model.encoding:
        arrays["encoding"] = model.encoding.to_array()
    if model.cells:
        arrays |= model.cells.arrays()
    write_arrays(arrays, file)


def read(source: Source) -> Model:
    """Raises ValueError, with the cause, unless the model is whole and consistent."""
    arrays = read_arrays(source)
    meta = _read_meta(arrays)
    for key, array in arrays.items():
        if array.dtype.kind == "f" and not _is_finite(array.reshape(-1)):
            raise ValueError(f"{key!r} holds a value that is not finite")

    problem = SOLVERS[meta["solver"]]
    labels = checked(arrays, "labels", np.int64, None)
    if (problem.task is Task.CLASSIFICATION) != bool(len(labels)):
        raise ValueError(f"{len(labels)} labels do not suit solver {meta['solver']}")
    if len(set(labels.tolist())) < len(labels):
        raise ValueError("a label appears twice")
    feature_ids = checked(arrays, "feature_ids", np.int64, None)
    least, greatest = meta["index_range"]
    if np.any(feature_ids[1:] <= feature_ids[:-1]):
        raise ValueError("'feature_ids' is not in ascending order")
    if len(feature_ids) and not least <= feature_ids[0] <= feature_ids[-1] <= greatest:
        raise ValueError("'feature_ids' goes outside 'index_range'")

    n_inputs, n_targets = len(feature_ids), problem.n_targets(len(labels))
    if is_paired := meta.get("one_vs_one", False):
        if is_paired is not True or len(labels) < 3:
            raise ValueError("'one_vs_one' in 'meta' does not suit the labels")
        n_targets = n_pairs(len(labels))
    transforms: dict[str, Any] = {"one_vs_one": is_paired}
    if meta["mapping"]:
        transforms |= _read_transforms(arrays, meta, n_inputs, is_paired * len(labels))
    if "cell_starts" in arrays:
        transforms["cells"] = Cells.restore(arrays, n_inputs, n_targets)
    shape = _weights_shape(transforms.get("mapping"), transforms.get("cells"), n_inputs, n_targets)
    if "calibration" in arrays:
        transforms["calibration"] = checked(arrays, "calibration", np.float64, 2, n_targets)
    if "folded_scale" in arrays:
        transforms["folded_scale"] = checked(arrays, "folded_scale", np.float64, n_inputs)
    if "encoding" in arrays:
        text = checked(arrays, "encoding", np.uint8, None)
        transforms["encoding"] = Encoding.restore(text, n_inputs, labels)
    return Model(
        solver=meta["solver"],
        weights=checked(arrays, "weights", np.float64, *shape),
        feature_ids=feature_ids,
        index_range=(least, greatest),
        bias=float(meta["bias"]),
        bias_weights=checked(arrays, "bias_weights", np.float64, n_targets),
        offsets=checked(arrays, "offsets", np.float64, n_targets),
        rho=float(checked(arrays, "rho", np.float64)),
        labels=labels,
        training={key: value for key, value in meta.items() if key not in _OWN_KEYS},
        **transforms,
    )


def _weights_shape(
    mapping: Any, cells: Cells | None, n_inputs: int, n_targets: int
) -> tuple[int, int]:
    n_rows = mapping.n_outputs if mapping else n_inputs
    if mapping and isinstance(mapping, Landmarks):  # which the cells part among themselves
        if cells and (cells.starts[-1] != n_rows or "whitening" in mapping.arrays()):
            raise ValueError("the cells do not fit the mapping's landmarks")
        return n_rows, mapping.owners.n_classes - 1 if mapping.owners else n_targets
    if cells and not np.isin(np.diff(cells.starts), (0, n_rows)).all():
        raise ValueError("a cell's weights do not fit the features")
    return cells.starts[-1] if cells else n_rows, n_targets


def _read_meta(arrays: dict[str, Array]) -> dict[str, Any]:
    try:
        meta = json.loads(arrays["meta"].tobytes().decode("utf-32"))
        version = meta["format_version"]
    except KeyError, TypeError, ValueError, RecursionError:
        raise ValueError("it is an archive, but has no 'meta' entry from pylinear") from None
    if type(version) is int and version > FORMAT_VERSION:
        raise ValueError(f"its format_version is {version}, newer than ours; upgrade pylinear")
    mapping, sigma, index_range = (meta.get(key) for key in ("mapping", "sigma", "index_range"))
    meta = {"softmax": False, "l1_ratio": None} | meta  # which format 1 lacks
    ratio = meta["l1_ratio"]
    is_sound = {
        "format_version": type(version) is int and version >= 1,
        "solver": type(meta.get("solver")) is int and meta["solver"] in SOLVERS,
        "bias": _is_real(meta.get("bias")),
        "C": meta.get("C") is None or _is_real(meta["C"]),
        "softmax": meta["softmax"] is False
        or (meta["softmax"] is True and meta.get("solver") in SOFTMAX_SOLVERS),
        "l1_ratio": ratio is None or (_is_real(ratio) and 0 <= ratio <= 1),
        "mapping": mapping in (None, *MAPPINGS),
        "sigma": mapping is None or (_is_real(sigma) and sigma > 0),
        "seed": type(meta.get("seed")) is int,
        "index_range": isinstance(index_range, list)
        and len(index_range) == 2
        and all(type(index) is int and 0 <= index < 2**63 for index in index_range),
    }
    for key, sound in is_sound.items():
        if not sound or key not in meta:
            raise ValueError(f"{key!r} in 'meta' is missing or invalid")
    return dict(meta)


def _read_transforms(
    arrays: dict[str, Array], meta: dict[str, Any], n_inputs: int, n_paired: int
) -> dict[str, Any]:
    own = {
        key.removeprefix(MAPPING_PREFIX): array
        for key, array in arrays.items()
        if key.startswith(MAPPING_PREFIX)
    }
    restorers: dict[str, Callable[..., Any]] = {
        "rff": partial(Fourier.restore, "rff"),
        "orf": partial(Fourier.restore, "orf"),
        "sorf": Hadamard.restore,
        "nystroem": partial(nystroem.restore, n_paired=n_paired),
    }
    mapping = restorers[meta["mapping"]](meta["sigma"], meta["seed"], n_inputs, own)
    if not any(key.startswith("scaling_") for key in arrays):
        return {"mapping": mapping}
    parts = (checked(arrays, f"scaling_{key}", np.float64, n_inputs) for key in Scaling._fields)
    scaling = Scaling(*parts)
    if scaling.shift.any():
        raise ValueError("'scaling_shift' is not 0, as it must be before a mapping")
    return {"mapping": mapping, "scaling": scaling}


def _is_real(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def _is_finite(values: Array) -> bool:
    def check(start: int, stop: int) -> bool:
        blocks = (values[i : min(i + _CHECK_BLOCK, stop)] for i in range(start, stop, _CHECK_BLOCK))
        return all(np.isfinite(block).all() for block in blocks)

    return all(over_ranges(check, len(values), work=len(values)))

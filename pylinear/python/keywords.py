"""The keywords that `train`, `cross_validate` and `search` share, and the settings they give."""

from collections.abc import Callable, Iterable, Mapping
from operator import index
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from pylinear import memory
from pylinear.errors import PylinearError
from pylinear.settings import ALL_ROWS, CHOOSABLE, METRIC_NAMES, Settings
lazy from pylinear.tables.roles import with_table_defaults

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Keywords(TypedDict, total=False):
    """Each is the option of `pylinear-train` with that name. None is the same as leaving it out."""

    label: str | None
    ignore: Iterable[str]
    categorical: Iterable[str]
    solver: int | None
    C: float | None
    p: float | None
    nu: float
    eps: float | None
    bias: float | None
    free_bias: bool
    softmax: bool
    l1_ratio: float | None
    class_weight: Mapping[Any, float] | Literal["balanced"] | None
    sample_weight: ArrayLike | None
    scale: Literal["auto", "minmax", "maxabs", "standard", "none"] | None
    mapping: Literal["rff", "orf", "sorf", "nystroem"] | None
    components: int | Literal["all"] | None
    sigma: float | None
    fixed_norm: bool
    bits: int | None
    one_vs_one: bool
    cells: int | None
    calibrate: bool
    seed: int
    threads: int | None
    memory: int | str | None
    zero_based: bool


_OF_ROWS = ("label", "ignore", "categorical", "class_weight", "sample_weight", "zero_based")
_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("solver", "bits", "cells", "seed", "threads"), index),
    **dict.fromkeys(("C", "p", "nu", "eps", "bias", "l1_ratio", "sigma"), float),
    **dict.fromkeys(("free_bias", "softmax", "fixed_norm", "one_vs_one", "calibrate"), bool),
    **dict.fromkeys(("scale", "mapping"), str),
    "components": lambda count: ALL_ROWS if count == "all" else index(count),
    "memory": lambda size: memory.parse_size(size) if isinstance(size, str) else size,
}


def given_settings(keywords: Keywords) -> dict[str, Any]:
    """By their names in `Settings`."""
    for name in keywords.keys() - _READERS.keys() - {*_OF_ROWS}:
        raise TypeError(f"unexpected keyword argument {name!r}")
    named = {name: value for name, value in keywords.items() if value is not None}
    return {name: _READERS[name](value) for name, value in named.items() if name in _READERS}


def is_of_table(keywords: Keywords) -> bool:
    return keywords.get("label") is not None or any(map(keywords.get, ("ignore", "categorical")))


def settings_of(keywords: Keywords, auto: bool, metric: str | None) -> Settings:
    """A table's class weights are left out, as they need its labels."""
    if metric not in (None, *METRIC_NAMES):
        raise PylinearError(f"metric must be one of {', '.join(METRIC_NAMES)}, not {metric!r}")
    given, weights, is_table = (
        given_settings(keywords),
        keywords.get("class_weight"),
        is_of_table(keywords),
    )
    by_class = weights.items() if isinstance(weights, Mapping) and not is_table else ()
    is_balanced = isinstance(weights, str) and weights == "balanced"
    is_known = weights is None or is_balanced or isinstance(weights, Mapping)
    if not is_known or any(label != int(label) for label, _ in by_class):
        raise PylinearError("class_weight must be 'balanced', or map whole labels to weights")
    settings = Settings(
        class_weights=tuple((int(label), float(weight)) for label, weight in by_class),
        balanced=is_balanced,
        unset=CHOOSABLE.difference(given),
        **given,
    )
    if auto and "solver" not in given:
        settings = settings.for_auto(metric)
    return (with_table_defaults(settings, given) if is_table else settings).validated()

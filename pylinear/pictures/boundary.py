"""Rows drawn over a model's boundary and margins, with the support vectors ringed."""

from math import isqrt

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pylinear.arrays import Array
from pylinear.matrix import Dense, Stored
from pylinear.model import Model
from pylinear.pictures.canvas import new_axes
from pylinear.pictures.plane import plane_for
from pylinear.problems import Loss, Task
from pylinear.workflow.prediction import finite_scores

MAX_POINTS = 3000
MAX_LEGEND_CLASSES = 12
GRID_CELLS = 200_000_000  # grid points times features
ON_THE_MARGIN = 0.01  # a solver leaves a support vector's margin about this near to 1


def draw(model: Model, X: Stored, y: Array) -> Figure:
    figure, axes = new_axes()
    scores = finite_scores(model, X)
    parts = [model.problem.description]
    if model.problem.task is not Task.ONE_CLASS and model.training.get("C") is not None:
        parts.append(f"C = {model.training['C']}")
    if model.mapping:
        parts.append(f"{model.mapping.name}, σ = {model.mapping.sigma:.3g}")
    axes.set_title(", ".join(parts), parse_math=False)
    if model.problem.task is Task.REGRESSION:
        _regression(axes, model, X, y, scores[:, 0])
    else:
        _classes(axes, model, X, y, scores)
    figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize="small")
    return figure


def _classes(axes: Axes, model: Model, X: Stored, y: Array, scores: Array) -> None:
    plane = plane_for(model, X)
    points = plane.coordinates(X)
    if X.shape[1] < 2:
        points[:, 1] = np.arange(len(points))
    side = min(max(isqrt(GRID_CELLS // max(X.shape[1], 1)), 20), 250)
    grid = np.meshgrid(*(_span(values, side) for values in points.T))
    grid_scores = plane.scores(model, np.column_stack([part.ravel() for part in grid]))

    labels = np.union1d(model.labels if len(model.labels) else [-1, 1], y)
    palette = matplotlib.colormaps["tab10" if len(labels) <= 10 else "tab20"]
    colours = palette(np.arange(len(labels)) % palette.N)
    regions = np.searchsorted(labels, model.rule.decide(grid_scores)).reshape(side, side)
    axes.pcolormesh(*grid, colours[regions, :3], alpha=0.13, rasterized=True)
    _lines(axes, model, grid, grid_scores)

    size = np.clip(4000 / len(y), 5, 22)
    for label, colour in zip(labels, colours, strict=True):
        name = _legend_text(model.label_name(label)) if len(labels) <= MAX_LEGEND_CLASSES else None
        axes.scatter(*points[y == label].T, s=size, color=colour, linewidths=0, label=name)  # type: ignore[misc]
    if model.problem.loss is not Loss.LOGISTIC:
        _ring(axes, points[_is_support(model, y, scores)], size)
    note = "" if plane.is_faithful else "; lines are those of the plane through the mean"
    _name_axes(axes, plane.names[0] + note, plane.names[1])


def _lines(axes: Axes, model: Model, grid: tuple[Array, ...], scores: Array) -> None:
    def contour(values: Array, level: float, style: str) -> None:
        if (values < level).any() and (values > level).any():
            surface = values.reshape(grid[0].shape)
            axes.contour(*grid, surface, [level], colors="k", linestyles=style, linewidths=1)

    has_margins = model.problem.task is Task.CLASSIFICATION
    deciding = model.rule.calibrated(scores)  # the boundary follows these, the margins the scores
    if len(model.labels) > 2:
        for lead in _leads(deciding):
            contour(lead, 0, "solid")
        is_joint = model.problem.couples(len(model.labels))
        for column, lead in zip(scores.T, _leads(scores), strict=True):
            contour(lead if is_joint else np.where(lead > 0, column, np.nan), 1, "dashed")
    else:
        contour(deciding[:, 0], 0, "solid")
        for level in (-1, 1) if has_margins else ():
            contour(scores[:, 0] - scores[:, 1:].sum(axis=1), level, "dashed")
    axes.plot([], "k-", linewidth=1, label="boundary")
    if has_margins:
        axes.plot([], "k--", linewidth=1, label="margins")


def _leads(scores: Array) -> list[Array]:
    """Each class's score less the best of the others."""
    runner_up, top = np.sort(scores, axis=1)[:, -2:].T
    return [column - np.where(column == top, runner_up, top) for column in scores.T]


def _is_support(model: Model, y: Array, scores: Array) -> Array:
    """Whether each row is on or inside the margin of some target."""
    if model.problem.task is Task.ONE_CLASS:
        return np.asarray(scores[:, 0] <= ON_THE_MARGIN * scores.std())
    member = y[:, None] == model.labels[: scores.shape[1]]
    if model.problem.loss is Loss.CRAMMER_SINGER:
        own = (scores * member).sum(axis=1, keepdims=True)
        margins = np.where(member, np.inf, own - scores)
    else:
        margins = np.where(member, scores, -scores)
    return np.asarray(margins.min(axis=1) <= 1 + ON_THE_MARGIN)


def _regression(axes: Axes, model: Model, X: Stored, y: Array, predicted: Array) -> None:
    """Against the feature if there is only one, and otherwise against the prediction."""
    if X.shape[1] == 1:
        x = X.dot(np.ones((1, 1)))[:, 0]
        line = _span(x, 400)
        fit, name = model.scores(Dense(line[:, None]))[:, 0], model.feature_names()[0]
    else:
        x, name = predicted, "prediction"
        fit = line = _span(x, 2)
    size, band = np.clip(4000 / len(y), 5, 22), model.training.get("p")
    axes.scatter(x, y, s=size, linewidths=0, label="rows")
    axes.plot(line, fit, "k-", linewidth=1, label="model")
    if isinstance(band, float | int):
        axes.plot(line, fit + band, "k--", linewidth=1, label="± p")
        axes.plot(line, fit - band, "k--", linewidth=1)
        _ring(
            axes, np.column_stack([x, y])[np.abs(y - predicted) >= band * (1 - ON_THE_MARGIN)], size
        )
    _name_axes(axes, name, model.encoding.label if model.encoding else "label")


def _name_axes(axes: Axes, across: str, up: str) -> None:
    axes.set_xlabel(across, parse_math=False)
    axes.set_ylabel(up, parse_math=False)


def _legend_text(label: float | str) -> str:
    """Matplotlib sets text between dollars as a formula, and hides a name that starts with _."""
    return " " + label.replace("$", r"\$") if isinstance(label, str) else f"{label:.15g}"


def _ring(axes: Axes, points: Array, size: float) -> None:
    style = {"facecolors": "none", "edgecolors": "k", "linewidths": min(size / 30, 0.7)}
    axes.scatter(*points.T, s=3 * size, label="support vectors", **style)  # type: ignore[misc, arg-type]


def _span(values: Array, count: int) -> Array:
    padding = 0.08 * np.ptp(values) or 1
    return np.linspace(values.min() - padding, values.max() + padding, count)

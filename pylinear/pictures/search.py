"""A search as a curve over one setting, or a heat map over two."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pylinear.pictures.canvas import new_axes
from pylinear.workflow.metrics import Metric
from pylinear.workflow.search import Trial

MAX_TICKS = 12


def draw(trials: Sequence[Trial], best: Trial, searched: list[str], metric: Metric) -> Figure:
    """Of more than two settings, the outer ones are held at their best."""
    figure, axes = new_axes()
    varied = [name for name in searched if len(set(_values(trials, name))) > 1] or searched[-1:]
    for name in varied[:-2]:
        trials = [t for t in trials if getattr(t.settings, name) == getattr(best.settings, name)]
    title = f"CV {metric.title}" + (f" ({metric.unit})" if metric.unit else "")
    if len(varied) == 1:
        _curve(axes, trials, best, varied[0], title)
    else:
        _heat_map(figure, axes, trials, best, varied[-2:], title, metric.is_loss)
    choice = ", ".join(f"{name} = {getattr(best.settings, name):g}" for name in searched)
    axes.set_title(f"Best: {choice} ({best.score:g}{metric.unit})")
    return figure


def _values(trials: Sequence[Trial], name: str) -> list[float]:
    return [getattr(trial.settings, name) for trial in trials]


def _curve(axes: Axes, trials: Sequence[Trial], best: Trial, name: str, title: str) -> None:
    x = _values(trials, name)
    mean, spread = np.array([trial.mean_and_spread for trial in trials]).T
    axes.fill_between(x, mean - spread, mean + spread, alpha=0.2, label="spread over folds")
    axes.plot(x, mean, marker=".", label="mean")
    axes.plot(_values([best], name), best.mean_and_spread[0], "r*", markersize=14, label="best")
    axes.set(xlabel=name, ylabel=title, xscale="log" if name in ("C", "sigma") else "linear")
    axes.grid(alpha=0.3)
    axes.legend()


def _heat_map(
    figure: Figure,
    axes: Axes,
    trials: Sequence[Trial],
    best: Trial,
    names: list[str],
    title: str,
    is_loss: bool,
) -> None:
    (ys, rows), (xs, columns) = (np.unique(_values(trials, n), return_inverse=True) for n in names)
    scores = np.full((len(ys), len(xs)), np.nan)
    scores[rows, columns] = [trial.score for trial in trials]
    colours = "viridis_r" if is_loss else "viridis"
    figure.colorbar(axes.imshow(scores, colours, origin="lower", aspect="auto"), label=title)
    position = next(number for number, trial in enumerate(trials) if trial is best)
    axes.plot(columns[position], rows[position], "r*", markersize=14)
    for axis, values, name in ((axes.yaxis, ys, names[0]), (axes.xaxis, xs, names[1])):
        ticks = range(0, len(values), -(-len(values) // MAX_TICKS))
        axis.set_ticks(ticks, [f"{values[tick]:.3g}" for tick in ticks])
        axis.set_label_text(name)
    axes.tick_params("x", labelrotation=45)

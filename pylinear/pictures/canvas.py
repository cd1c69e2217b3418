"""Figures as bytes, drawn without a screen."""

import os
from io import BytesIO

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pylinear.errors import PylinearError

# Without a date, the same picture gives the same bytes.
METADATA: dict[str, dict[str, None]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}


def format_of(path: str) -> str:
    kind = os.path.splitext(path)[1].removeprefix(".").lower() or "png"
    if kind not in METADATA:
        raise PylinearError(f"can't draw {path}: a picture's name ends in .png, .svg or .pdf")
    return kind


def new_axes() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.4, 5.2), dpi=110, layout="constrained")
    return figure, figure.add_subplot()


def render(figure: Figure, kind: str) -> bytes:
    picture = BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "pylinear"}):
        figure.savefig(picture, format=kind, metadata=METADATA[kind])
    return picture.getvalue()

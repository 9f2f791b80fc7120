"""Draws the report's charts with matplotlib. Their data come from `report/chart.rs` in the core."""

import json
import math
from typing import Any, TypedDict

import numpy as np

from fobo._numbers import Array

try:
    from matplotlib import pyplot, rcParams
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import to_rgba
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator
except ModuleNotFoundError as error:
    error.add_note("Study.plot needs matplotlib: pip install matplotlib")
    raise


class Scale(TypedDict):
    limits: tuple[float, float]
    is_log: bool
    is_integer: bool
    labels: list[str] | None


class Series(TypedDict):
    mark: str
    color: str
    label: str
    paths: list[list[tuple[float, float]]]


class Annotation(TypedDict):
    point: tuple[float, float]
    side: str
    text: str


class Chart(TypedDict):
    x: Scale
    y: Scale
    x_title: str
    y_title: str
    series: list[Series]
    annotations: list[Annotation]


MAX_COLUMNS = 3
# More dots than this are drawn smaller.
MAX_LARGE_DOTS = 400
COLORS = {
    "model": "#1f6fd0",
    "random": "#d9760a",
    "given": "#9350c4",
    "pruned": "#3aa76d",
    "low-fidelity": "#c4a000",
    "failed": "#cf3f34",
    "plain": "#7c8794",
    "faint": "#7c879459",
}
SHADE_DEPTHS = [0, 0.14, 0.29, 0.45, 0.62, 0.8, 1]
LINE_STYLES: dict[str, dict[str, Any]] = {
    "dots": {"linestyle": "", "marker": "o", "markersize": 4.5, "markeredgewidth": 0},
    "small-dots": {"linestyle": "", "marker": "o", "markersize": 2.5, "markeredgewidth": 0},
    "rings": {"linestyle": "", "marker": "o", "markersize": 7, "markeredgewidth": 2},
    "line": {"linewidth": 1.6},
    "thin-line": {"linewidth": 0.8, "alpha": 0.45},
    "dashed-line": {"linewidth": 0.8, "linestyle": "--"},
}
ANNOTATION_STYLES: dict[str, dict[str, Any]] = {
    "above": {"xytext": (0, 2), "ha": "center", "va": "bottom"},
    "right": {"xytext": (4, 0), "ha": "left", "va": "center"},
}


def draw_figure(charts_json: str) -> Figure:
    """A pyplot figure with one `Axes` for each chart."""
    charts: list[Chart] = json.loads(charts_json)
    row_count = math.ceil(len(charts) / MAX_COLUMNS)
    column_count = math.ceil(len(charts) / row_count)
    width, height = rcParams["figure.figsize"]
    scale = 1 if len(charts) == 1 else 0.75
    size = (scale * width * column_count, scale * height * row_count)
    figure = pyplot.figure(figsize=size, layout="constrained")
    for index, chart in enumerate(charts):
        draw_chart(figure.add_subplot(row_count, column_count, index + 1), chart)
    return figure


def draw_chart(axes: Axes, chart: Chart) -> None:
    # Names and labels are the user's text, in which `$` and `_` are no markup.
    plain_text: dict[str, Any] = {"parse_math": False, "usetex": False}
    for name, scale in ("x", chart["x"]), ("y", chart["y"]):
        set_scale(axes, name, scale)
    set_ticks(axes.xaxis, chart["x"], plain_text)
    set_ticks(axes.yaxis, chart["y"], plain_text)
    axes.set_xlabel(chart["x_title"], **plain_text)
    axes.set_ylabel(chart["y_title"], **plain_text)
    for series in chart["series"]:
        draw_series(axes, series)
    for annotation in chart["annotations"]:
        axes.annotate(
            annotation["text"],
            annotation["point"],
            textcoords="offset points",
            fontsize="small",
            bbox={"facecolor": axes.get_facecolor(), "alpha": 0.75, "linewidth": 0, "pad": 0.5},
            **ANNOTATION_STYLES[annotation["side"]],
            **plain_text,
        )
    if any(series["label"] for series in chart["series"]):
        legend = axes.legend(
            loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize="small"
        )
        pyplot.setp(legend.get_texts(), **plain_text)


def set_scale(axes: Axes, name: str, scale: Scale) -> None:
    low, high = scale["limits"]
    set_axis_scale = axes.set_xscale if name == "x" else axes.set_yscale
    if scale["is_log"] and low > 0:
        set_axis_scale("log")
    elif scale["is_log"]:
        set_axis_scale("symlog", linthresh=-high)
    axes.set(**{f"{name}lim": (low, high)})


def set_ticks(axis: Axis, scale: Scale, text_style: dict[str, Any]) -> None:
    if scale["labels"] is not None:
        axis.set_ticks(range(len(scale["labels"])), scale["labels"], **text_style)
    elif scale["is_integer"] and not scale["is_log"]:
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def draw_series(axes: Axes, series: Series) -> None:
    mark, color, label = series["mark"], get_color(series["color"]), series["label"]
    paths = [np.array(path) for path in series["paths"]]
    if mark in ("area", "band"):
        style: dict[str, Any] = (
            {"alpha": 0.2, "linewidth": 0} if mark == "band" else {"linewidth": 0.4}
        )
        axes.add_collection(PolyCollection(paths, color=color, label=label, **style), autolim=False)
        return
    is_dense = mark == "dots" and sum(map(len, paths)) > MAX_LARGE_DOTS
    style = LINE_STYLES["small-dots" if is_dense else mark] | {"color": color}
    if mark == "rings":
        style["markerfacecolor"] = axes.get_facecolor()
    for index, path in enumerate(paths):
        # A line of one point would be invisible.
        marker: dict[str, Any] = {"marker": "."} if len(path) == 1 else {}
        axes.plot(*path.T, label="" if index else label, **(marker | style))
        if mark.endswith("dots"):
            draw_edge_dots(axes, path, style)


def draw_edge_dots(axes: Axes, points: Array, style: dict[str, Any]) -> None:
    """Marks the points beyond the limits at the edge. Their series keeps the true numbers."""
    clipped = np.clip(points, *np.transpose([axes.get_xlim(), axes.get_ylim()]))
    is_outside = (clipped != points).any(axis=1)
    if is_outside.any():
        axes.plot(*clipped[is_outside].T, label="_edge", **style)


def get_color(name: str) -> tuple[float, ...]:
    """The RGBA color of a role. The foreground and the background follow matplotlib's style."""
    if name.startswith("shade"):
        depth = SHADE_DEPTHS[int(name.removeprefix("shade"))]
        background, best = np.array([to_rgba(rcParams["axes.facecolor"]), to_rgba("#3f93e0")])
        return tuple(background + (0.06 + 0.94 * depth) * (best - background))
    return to_rgba(rcParams["text.color"] if name == "foreground" else COLORS[name])

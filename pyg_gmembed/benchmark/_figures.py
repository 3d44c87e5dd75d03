"""A comparison's pictures. Each has a panel for each graph or family, and a line for each space."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from pyg_gmembed._support.export import escaped
from pyg_gmembed.benchmark._tables import TITLES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LEAST_ERROR = 1e-3  # below it the axis is linear, so that an exact 0 has a place
_MARKERS = "os^vD<>pP*hX"
_UNTRAINED = {"constant": ":", "bounds": "--"}  # their line styles


class Point(NamedTuple):
    panel: str
    space: str
    x: float
    y: float | None


def figures(rows: list[dict[str, Any]]) -> dict[str, Figure]:
    by_floats, by_distance, by_size = [], [], []
    most_floats = max(row.get("floats", 0) for row in rows)
    for row in rows:
        graph = str(row["graph"])
        space = row["space"]
        floats = row.get("floats", 0)
        by_floats.append(Point(graph, space, floats, row["mean_distortion"]))
        if floats < most_floats:
            continue
        for octave in row.get("by_distance", []):
            by_distance.append(Point(graph, space, octave["from"], octave["mean_distortion"]))
        family = graph.partition(":")[0] if ":" in graph else "Graphs"
        by_size.append(Point(family, space, row["nodes"], row["worst_case_distortion"]))

    error, worst_case = TITLES["mean_distortion"], TITLES["worst_case_distortion"]
    drawn = {
        "error-by-floats": _figure(by_floats, "Floats a node", error),
        "error-by-distance": _figure(by_distance, "True distance, up to twice this", error),
        "worst-case-by-size": _figure(by_size, "Nodes", worst_case),
    }
    return {name: figure for name, figure in drawn.items() if figure is not None}


def _figure(points: list[Point], x_label: str, y_label: str) -> Figure | None:
    """None if no line would have two points."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullLocator, StrMethodFormatter

    panels = _curves(points)
    if not panels:
        return None
    spaces = list(dict.fromkeys(point.space for point in points))
    across = min(3, len(panels))
    down = math.ceil(len(panels) / across)
    figure = Figure(figsize=(3.8 * across + 1.6, 3.3 * down), layout="constrained")
    lines = {}
    for place, (title, curves) in enumerate(panels.items(), 1):
        ax = figure.add_subplot(down, across, place, xscale="log", xlabel=x_label, ylabel=y_label)
        for space, curve in curves.items():
            style = _style(space, spaces.index(space))
            (lines[space],) = ax.plot(list(curve), list(curve.values()), **style)
        ax.set_title(escaped(title), parse_math=False)
        _scale_vertically(ax, is_error=y_label == TITLES["mean_distortion"])
        ax.spines[["top", "right"]].set_visible(False)
        ticks = sorted({x for curve in curves.values() for x in curve})
        ax.set_xticks(ticks[:: math.ceil(len(ticks) / 8)])
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        ax.xaxis.set_minor_locator(NullLocator())
    labels = [escaped(space) for space in lines]
    legend = figure.legend(lines.values(), labels, loc="outside right upper", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _scale_vertically(ax: Axes, is_error: bool) -> None:
    """By logarithms, or a constant's line would flatten all the others."""
    from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

    if is_error:
        ax.set_yscale("symlog", linthresh=_LEAST_ERROR, linscale=0.3)
        ax.set_ylim(bottom=max(0, ax.get_ylim()[0]))
    else:
        ax.set_yscale("log")
        ax.set_ylim(1, max(2, ax.get_ylim()[1]))
    low, high = ax.get_ylim()
    if low > 0 and high < 100 * low:  # too few powers of ten to read values from
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5)))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.yaxis.set_minor_locator(NullLocator())


def _curves(points: Iterable[Point]) -> dict[str, dict[str, dict[float, float]]]:
    """By panel, space and rising x: the mean over the seeds."""
    values = defaultdict(list)
    for panel, space, x, y in points:
        if y is not None and math.isfinite(y):
            values[panel, space, x].append(y)
    panels: dict[str, dict[str, dict[float, float]]] = {}
    for (panel, space, x), seeds in values.items():
        curves = panels.setdefault(panel, {})
        curves[space] = dict(sorted((curves.get(space, {}) | {x: statistics.fmean(seeds)}).items()))
    return {title: curves for title, curves in panels.items() if max(map(len, curves.values())) > 1}


def _style(space: str, number: int) -> dict[str, Any]:
    if space in _UNTRAINED:
        return {"color": "black", "linestyle": _UNTRAINED[space], "linewidth": 1}
    marker = _MARKERS[number % len(_MARKERS)]
    return {"color": f"C{number}", "marker": marker, "markersize": 4, "linewidth": 1.2}

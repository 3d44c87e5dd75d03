"""The rows of a comparison, and their tables and figures."""

from __future__ import annotations

import math
import re
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tabulate import tabulate

from pyg_gmembed._support.files import aligned, escaped, replacing, to_json, write_csv

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


Row = dict[str, Any]

BASELINES = {"constant": ":", "bounds": "--"}  # the rows that need no training, and their lines
FORMS = {"mean_distortion": ".4f", "worst_case_distortion": ".3g", "map": ".3f"}
_TITLES = {
    "mean_distortion": "Mean relative error",
    "worst_case_distortion": "Worst-case distortion",
    "map": "Neighbour mAP",
}
_LABELS = ("graph", "nodes", "space", "pairs", "bytes_per_node")
_MEASURES = (*FORMS, "alpha", "seconds")
_HEADINGS = ("graph", "nodes", "space", "error", "worst case", "mAP", "seconds", "bytes", "pairs")

_LATEX_SYMBOLS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, these two would belong to the line break before them
    "*": "{*}",
    **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
}

_LEAST_ERROR = 1e-3  # below it the axis is linear, so that an exact 0 has a place
_MARKERS = "os^vD<>pP*hX"


@dataclass(frozen=True)
class Results:
    """What `compare` measured. Printing it gives a table."""

    rows: list[dict[str, Any]]
    """One for each graph, budget, space and seed."""

    def summary(self) -> list[dict[str, Any]]:
        """One row for each graph, budget and space: means over seeds, and ``…_std`` deviations."""
        groups: dict[tuple[str, int | None, str], list[Row]] = {}
        for row in self.rows:
            groups.setdefault((row["graph"], row.get("floats"), row["space"]), []).append(row)
        summary = []
        for group in groups.values():
            rows = [row for row in group if "error" not in row] or group
            merged = {label: rows[0][label] for label in _LABELS} | {"seeds": 0}
            for name in _MEASURES:
                values = [row[name] for row in rows if row[name] is not None]
                has_spread = len(values) > 1 and all(map(math.isfinite, values))
                merged[name] = statistics.fmean(values) if values else None
                merged[f"{name}_std"] = statistics.stdev(values) if has_spread else None
            errors = [row["error"] for row in group if "error" in row]
            merged["seeds"] = len(group) - len(errors)
            summary.append(
                merged | {"floats": rows[0].get("floats"), "error": next(iter(errors), None)}
            )
        return summary

    def to_markdown(self, measure: str = "mean_distortion") -> str:
        """A table with a row for each graph, a column for each space, and the best in bold.

        Args:
            measure: ``"mean_distortion"``, ``"worst_case_distortion"`` or ``"map"``.
        """
        heading, *body = _grid(self.summary(), measure, _markdown_text, _markdown_score)
        return tabulate(body, heading, "github", disable_numparse=True)

    def to_latex(self, measure: str = "mean_distortion") -> str:
        """The table of `to_markdown` as a ``tabular``, which needs the package booktabs."""
        heading, *body = _grid(self.summary(), measure, _latex_text, _latex_score)
        sides = ["left", *["right"] * (len(heading) - 1)]
        # tabulate's own booktabs format would escape the bold, and its raw one has plain rules.
        table = tabulate(body, heading, "latex_raw", disable_numparse=True, colalign=sides)
        for rule in (r"\toprule", r"\midrule", r"\bottomrule"):
            table = table.replace("\n\\hline\n", f"\n{rule}\n", 1)
        return table

    def figures(self) -> dict[str, Figure]:
        """Matplotlib figures by name, of those that the rows allow.

        ``"error-by-floats"`` needs several budgets. ``"error-by-distance"`` is at the largest
        budget. So is ``"worst-case-by-size"``, which needs graphs of several sizes, and has a panel
        for each family, such as ``tree:…``.
        """
        by_floats, by_distance, by_size = [], [], []
        most_floats = max(row.get("floats", 0) for row in self.rows)
        for row in self.rows:
            graph = str(row["graph"])
            space = row["space"]
            floats = row.get("floats", 0)
            by_floats.append(_Point(graph, space, floats, row["mean_distortion"]))
            if floats < most_floats:
                continue
            for octave in row.get("by_distance", []):
                by_distance.append(_Point(graph, space, octave["from"], octave["mean_distortion"]))
            family = graph.partition(":")[0] if ":" in graph else "Graphs"
            by_size.append(_Point(family, space, row["nodes"], row["worst_case_distortion"]))

        error, worst_case = _TITLES["mean_distortion"], _TITLES["worst_case_distortion"]
        drawn = {
            "error-by-floats": _figure(by_floats, "Floats a node", error),
            "error-by-distance": _figure(by_distance, "True distance, up to twice this", error),
            "worst-case-by-size": _figure(by_size, "Nodes", worst_case),
        }
        return {name: figure for name, figure in drawn.items() if figure is not None}

    def save(self, folder: str | PathLike[str]) -> None:
        """Write results.json with every row, results.csv, .md and .tex, and `figures` as PDF."""
        summary = self.summary()
        titles = _TITLES.items()
        texts = {
            "results.json": [to_json({"summary": summary, "rows": self.rows})],
            "results.md": [f"## {title}\n\n{self.to_markdown(key)}\n" for key, title in titles],
            "results.tex": [f"% {title}\n{self.to_latex(key)}\n" for key, title in titles],
        }
        for name, parts in texts.items():
            with replacing(Path(folder) / name) as draft:
                draft.write_text("\n".join(parts), "utf-8")
        with (
            replacing(Path(folder) / "results.csv") as draft,
            draft.open("w", encoding="utf-8-sig", newline="") as file,
        ):
            write_csv(file, [list(summary[0]), *(list(row.values()) for row in summary)])
        for name, figure in self.figures().items():
            with replacing(Path(folder) / f"{name}.pdf") as draft:
                figure.savefig(draft)

    def __str__(self) -> str:
        table: list[list[Any]] = [list(_HEADINGS)]
        for row in self.summary():
            scores = [_cell(row, measure) for measure in FORMS]
            seconds = None if row["seconds"] is None else f"{row['seconds']:.1f}"
            cost = seconds, row["bytes_per_node"], row["error"] or row["pairs"]
            table.append([row["graph"], row["nodes"], row["space"], *scores, *cost])
        return aligned(table)


def _cell(row: Row, measure: str) -> str:
    """A measure as text: its mean over the seeds, and their deviation if there are several."""
    mean = row[measure]
    spread = row[f"{measure}_std"]
    form = FORMS[measure]
    if mean is None:
        return ""
    text = f"{mean:{form}}" + ("" if spread is None else f" ± {spread:{form}}")
    return text + " (some seeds failed)" * bool(row.get("error"))


def _markdown_text(label: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", escaped(label))


def _markdown_score(shown: str, is_best: bool) -> str:
    return f"**{shown}**" if is_best else shown


def _latex_text(label: str) -> str:
    return escaped(label).translate(str.maketrans(_LATEX_SYMBOLS))


def _latex_score(shown: str, is_best: bool) -> str:
    shown = shown.replace("±", r"$\pm$").replace("inf", r"$\infty$")
    return rf"\textbf{{{shown}}}" if is_best else shown


def _grid(
    summary: list[Row], measure: str, text: Callable[[str], str], score: Callable[[str, bool], str]
) -> list[list[str]]:
    """A table's cells, with labels formatted by ``text`` and numbers by ``score``."""
    if measure not in FORMS:
        raise ValueError(f"'measure' must be one of {', '.join(FORMS)}, not {measure!r}.")
    spaces = list(dict.fromkeys(row["space"] for row in summary))
    has_budgets = len({row["floats"] for row in summary}) > 1
    lines: dict[tuple[str, int], dict[str, Row]] = {}
    for row in summary:
        lines.setdefault((row["graph"], row["floats"]), {})[row["space"]] = row

    grid = [["Graph", "Nodes", *["Floats"] * has_budgets, *map(text, spaces)]]
    for (graph, floats), rows in lines.items():
        scored = {space: row for space, row in rows.items() if row[measure] is not None}
        choose = max if measure == "map" else min
        best = choose((_rounded(row, measure) for row in scored.values()), default=None)
        cells = {
            space: score(_cell(row, measure), _rounded(row, measure) == best)
            for space, row in scored.items()
        }
        nodes = next(iter(rows.values()))["nodes"]
        labels = [text(str(graph)), f"{nodes:,}", *[str(floats)] * has_budgets]
        grid.append(labels + [cells.get(space, "") for space in spaces])
    return grid


def _rounded(row: Row, measure: str) -> float:
    return float(format(row[measure], FORMS[measure]))


class _Point(NamedTuple):
    panel: str
    space: str
    x: float
    y: float | None


def _figure(points: list[_Point], x_label: str, y_label: str) -> Figure | None:
    """A panel for each graph or family and a line for each space, unless none has two points."""
    from matplotlib.figure import Figure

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
            means = [statistics.fmean(curve[x]) for x in sorted(curve)]
            (lines[space],) = ax.plot(sorted(curve), means, **style)
        ax.set_title(escaped(title), parse_math=False)
        _scale_vertically(ax, is_error=y_label == _TITLES["mean_distortion"])
        ax.spines[["top", "right"]].set_visible(False)
        ticks = sorted({x for curve in curves.values() for x in curve})
        ax.set_xticks(ticks[:: math.ceil(len(ticks) / 8)])
        ax.xaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
    labels = [escaped(space) for space in lines]
    legend = figure.legend(lines.values(), labels, loc="outside right upper", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _scale_vertically(ax: Axes, is_error: bool) -> None:
    """Make the vertical axis logarithmic, or a constant's line would flatten all the others."""
    from matplotlib.ticker import LogLocator

    if is_error:
        ax.set_yscale("symlog", linthresh=_LEAST_ERROR, linscale=0.3)
        ax.set_ylim(bottom=max(0, ax.get_ylim()[0]))
    else:
        ax.set_yscale("log")
        ax.set_ylim(1, max(2, ax.get_ylim()[1]))
    low, high = ax.get_ylim()
    if low > 0 and high < 100 * low:  # too few powers of ten to read values from
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5)))
    ax.yaxis.set_major_formatter("{x:g}")


def _curves(points: Iterable[_Point]) -> dict[str, dict[str, dict[float, list[float]]]]:
    """The seeds' finite values by panel, space and x. A panel needs a curve of two points."""
    panels: dict[str, dict[str, dict[float, list[float]]]] = {}
    for panel, space, x, y in points:
        if y is not None and math.isfinite(y):
            panels.setdefault(panel, {}).setdefault(space, {}).setdefault(x, []).append(y)
    return {title: curves for title, curves in panels.items() if max(map(len, curves.values())) > 1}


def _style(space: str, number: int) -> dict[str, Any]:
    if space in BASELINES:
        return {"color": "black", "linestyle": BASELINES[space], "linewidth": 1}
    marker = _MARKERS[number % len(_MARKERS)]
    return {"color": f"C{number}", "marker": marker, "markersize": 4, "linewidth": 1.2}

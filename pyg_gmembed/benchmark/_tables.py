"""A comparison's summary as tables for a paper: a row for each graph, a column for each space."""

import re
from collections.abc import Callable
from typing import Any

from tabulate import tabulate

from pyg_gmembed._support.export import escaped

Row = dict[str, Any]

FORMS = {"mean_distortion": ".4f", "worst_case_distortion": ".3g", "map": ".3f"}
TITLES = {
    "mean_distortion": "Mean relative error",
    "worst_case_distortion": "Worst-case distortion",
    "map": "Neighbour mAP",
}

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


def cell(row: Row, measure: str) -> str:
    """The mean over the seeds, and their deviation if there are several."""
    mean = row[measure]
    spread = row[f"{measure}_std"]
    form = FORMS[measure]
    if mean is None:
        return ""
    text = f"{mean:{form}}" + ("" if spread is None else f" ± {spread:{form}}")
    return text + " (some seeds failed)" * bool(row.get("error"))


def markdown(summary: list[Row], measure: str) -> str:
    def text(label: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", escaped(label))

    def score(shown: str, is_best: bool) -> str:
        return f"**{shown}**" if is_best else shown

    heading, *body = _grid(summary, measure, text, score)
    return tabulate(body, heading, "github", disable_numparse=True)


def latex(summary: list[Row], measure: str) -> str:
    def text(label: str) -> str:
        return escaped(label).translate(str.maketrans(_LATEX_SYMBOLS))

    def score(shown: str, is_best: bool) -> str:
        shown = shown.replace("±", r"$\pm$").replace("inf", r"$\infty$")
        return rf"\textbf{{{shown}}}" if is_best else shown

    heading, *body = _grid(summary, measure, text, score)
    sides = ["left", *["right"] * (len(heading) - 1)]
    # tabulate's own booktabs format would escape the bold, and its raw one has plain rules.
    table = tabulate(body, heading, "latex_raw", disable_numparse=True, colalign=sides)
    for rule in (r"\toprule", r"\midrule", r"\bottomrule"):
        table = table.replace("\n\\hline\n", f"\n{rule}\n", 1)
    return table


def _grid(
    summary: list[Row], measure: str, text: Callable[[str], str], score: Callable[[str, bool], str]
) -> list[list[str]]:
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
            space: score(cell(row, measure), _rounded(row, measure) == best)
            for space, row in scored.items()
        }
        nodes = next(iter(rows.values()))["nodes"]
        labels = [text(str(graph)), f"{nodes:,}", *[str(floats)] * has_budgets]
        grid.append(labels + [cells.get(space, "") for space in spaces])
    return grid


def _rounded(row: Row, measure: str) -> float:
    return float(format(row[measure], FORMS[measure]))

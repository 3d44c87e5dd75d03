"""The rows of a comparison."""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyg_gmembed._support.atomic import replacing
from pyg_gmembed._support.export import aligned, to_json, write_csv
from pyg_gmembed.benchmark import _figures, _tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LABELS = ("graph", "nodes", "space", "pairs", "bytes_per_node")
_MEASURES = (*_tables.FORMS, "alpha", "seconds")
_HEADINGS = ("graph", "nodes", "space", "error", "worst case", "mAP", "seconds", "bytes", "pairs")


@dataclass(frozen=True)
class Results:
    """What `compare` measured. Printing it gives a table."""

    rows: list[dict[str, Any]]
    """One for each graph, budget, space and seed."""

    def summary(self) -> list[dict[str, Any]]:
        """One row for each graph, budget and space: means over seeds, and ``…_std`` deviations."""
        groups: dict[tuple[str, int | None, str], list[dict[str, Any]]] = {}
        for row in self.rows:
            groups.setdefault((row["graph"], row.get("floats"), row["space"]), []).append(row)
        summary = []
        for group in groups.values():
            rows = [row for row in group if "error" not in row] or group
            merged = {label: rows[0][label] for label in _LABELS} | {"seeds": 0}
            for name in _MEASURES:
                values = [row[name] for row in rows if row[name] is not None]
                has_spread = len(values) > 1 and all(map(isfinite, values))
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
        return _tables.markdown(self.summary(), measure)

    def to_latex(self, measure: str = "mean_distortion") -> str:
        """The table of `to_markdown` as a ``tabular``, which needs the package booktabs."""
        return _tables.latex(self.summary(), measure)

    def figures(self) -> dict[str, Figure]:
        """Matplotlib figures by name, of those that the rows allow.

        ``"error-by-floats"`` needs several budgets. ``"error-by-distance"`` is at the largest
        budget. So is ``"worst-case-by-size"``, which needs graphs of several sizes, and has a panel
        for each family, such as ``tree:…``.
        """
        return _figures.figures(self.rows)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write results.json with every row, results.csv, .md and .tex, and `figures` as PDF."""
        summary = self.summary()
        with replacing(Path(folder) / "results.json") as draft:
            draft.write_text(to_json({"summary": summary, "rows": self.rows}), "utf-8")
        with (
            replacing(Path(folder) / "results.csv") as draft,
            draft.open("w", encoding="utf-8-sig", newline="") as file,
        ):
            write_csv(file, [list(summary[0]), *(list(row.values()) for row in summary)])

        titles = _tables.TITLES.items()
        tables = {
            "results.md": [f"## {title}\n\n{self.to_markdown(key)}\n" for key, title in titles],
            "results.tex": [f"% {title}\n{self.to_latex(key)}\n" for key, title in titles],
        }
        for name, parts in tables.items():
            with replacing(Path(folder) / name) as draft:
                draft.write_text("\n".join(parts), "utf-8")
        for name, figure in self.figures().items():
            with replacing(Path(folder) / f"{name}.pdf") as draft:
                figure.savefig(draft)

    def __str__(self) -> str:
        table: list[list[Any]] = [list(_HEADINGS)]
        for row in self.summary():
            scores = [_tables.cell(row, measure) for measure in _tables.FORMS]
            seconds = None if row["seconds"] is None else f"{row['seconds']:.1f}"
            cost = seconds, row["bytes_per_node"], row["error"] or row["pairs"]
            table.append([row["graph"], row["nodes"], row["space"], *scores, *cost])
        return aligned(table)

"""The rows of a comparison."""

import statistics
from dataclasses import dataclass
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import Any

from pyg_gmembed._atomic import replacing
from pyg_gmembed._export import aligned, to_json, write_csv

_LABELS = ("graph", "nodes", "space", "pairs", "bytes_per_node")
_FORMS = {"mean_distortion": ".4f", "worst_case_distortion": ".3g", "map": ".3f"}
_MEASURES = (*_FORMS, "alpha", "seconds")
_HEADINGS = ("graph", "nodes", "space", "error", "worst case", "mAP", "seconds", "bytes", "pairs")


@dataclass(frozen=True)
class Results:
    """What `compare` measured. Printing it gives a table."""

    rows: list[dict[str, Any]]
    """One for each graph, space and seed."""

    def summary(self) -> list[dict[str, Any]]:
        """One row for each graph and space: means over the seeds, and ``…_std`` deviations."""
        groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
        for row in self.rows:
            groups.setdefault((row["graph"], row["space"]), []).append(row)
        summary = []
        for rows in groups.values():
            merged = {label: rows[0][label] for label in _LABELS} | {"seeds": len(rows)}
            for name in _MEASURES:
                values = [row[name] for row in rows if row[name] is not None]
                has_spread = len(values) > 1 and all(map(isfinite, values))
                merged[name] = statistics.fmean(values) if values else None
                merged[f"{name}_std"] = statistics.stdev(values) if has_spread else None
            summary.append(merged)
        return summary

    def save(self, folder: str | PathLike[str]) -> None:
        """Write results.json, with every row, and results.csv, with the summary."""
        summary = self.summary()
        with replacing(Path(folder) / "results.json") as draft:
            draft.write_text(to_json({"summary": summary, "rows": self.rows}), "utf-8")
        with (
            replacing(Path(folder) / "results.csv") as draft,
            draft.open("w", encoding="utf-8-sig", newline="") as file,
        ):
            write_csv(file, [list(summary[0]), *(list(row.values()) for row in summary)])

    def __str__(self) -> str:
        def shown(row: dict[str, Any], name: str, form: str) -> str:
            mean, spread = row[name], row[f"{name}_std"]
            if mean is None:
                return ""
            return f"{mean:{form}}" + ("" if spread is None else f" ± {spread:{form}}")

        table = [list(_HEADINGS)]
        for row in self.summary():
            scores = [shown(row, name, form) for name, form in _FORMS.items()]
            cost = f"{row['seconds']:.1f}", row["bytes_per_node"], row["pairs"]
            table.append([row["graph"], row["nodes"], row["space"], *scores, *cost])
        return aligned(table)

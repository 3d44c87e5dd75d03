"""Reports in words."""

from typing import Any

from pyg_gmembed._support.export import aligned

_PAIRS = {
    "held out": "{:,} pairs that training did not see",
    "all": "all {:,} pairs, which include those that training saw",
    "sampled": "{:,} sampled pairs, which include some that training saw",
    "given": "the {:,} given pairs",
}
_RIVALS = {
    "lower_bound": "the landmarks' lower bound",
    "upper_bound": "the landmarks' upper bound",
    "constant": "a constant",
}
_OTHER_SCORES = {
    "map": "Neighbour mAP",
    "max_relative_error": "Largest relative error",
    "alpha": "Exponent alpha",
    "worst_case_distortion": "Worst-case distortion of these pairs, at that alpha",
    "paper_distortion": "The same with the true W2 on its lower side, as in the paper",
}


def evaluation(report: dict[str, Any]) -> str:
    pairs = _PAIRS[report["pairs"]].format(report["num_pairs"])
    if report["components"] > 1:
        pairs += f", in {report['components']:,} components"
    lines = [f"Mean relative error on {pairs}", _mean_errors(report)]
    if "lengths" in report:
        lines.insert(0, f"Distances are in {report['lengths']} lengths, not in hops.")
    if count := report["other_components"]:
        error = report["other_components_distortion"]
        lines.append(
            f"In the {count:,} components with no such pair, the estimate's error is {error:.4f}, "
            "on pairs that training mostly saw."
        )
    if report["edge_distortion"] is not None:
        lines += ["The estimate's error on edges", _edge_errors(report)]
    for kind, rival in _RIVALS.items():
        error = report[f"{kind}_distortion"]
        if error is not None and error < report["mean_distortion"]:
            lines.append(f"On this graph {rival} beats the estimate.")
    if count := report["coincident_nodes"]:
        lines.append(f"{count:,} nodes share their point with a node at a positive distance.")
    lines += ["", "The estimate's error by true distance"]
    lines += [aligned(map(_distance_row, report["by_distance"])), ""]
    known = {label: report[key] for key, label in _OTHER_SCORES.items() if report[key] is not None}
    lines.append(aligned((label, f"{score:.4g}") for label, score in known.items()))
    lines.append(f"The points lie in {report['space']}.")
    return "\n".join(lines)


def _mean_errors(report: dict[str, Any]) -> str:
    interval = report["confidence_interval"]
    spread = "" if interval is None else "95% interval {:.4f} to {:.4f}; ".format(*interval)
    rows = [
        ("estimate", "mean", f"{spread}{report['point_bytes_per_node']} bytes a node"),
        ("clamped to the bounds", "clamped", f"{report['bytes_per_node']} bytes a node in all"),
        ("lower bound alone", "lower_bound", ""),
        ("upper bound alone", "upper_bound", ""),
        ("the best constant", "constant", ""),
    ]
    return aligned(
        (f"  {label}", f"{error:.4f}", remark)
        for label, kind, remark in rows
        if (error := report[f"{kind}_distortion"]) is not None
    )


def _edge_errors(report: dict[str, Any]) -> str:
    rows = [("  all, which training mostly saw", f"{report['edge_distortion']:.4f}")]
    if (error := report["unseen_edge_distortion"]) is not None:
        rows.append((f"  the {report['unseen_edges']:,} that it did not see", f"{error:.4f}"))
    return aligned(rows)


def _distance_row(row: dict[str, Any]) -> tuple[str, str, str]:
    span = f"  {row['from']:g} to under {row['below']:g}"
    unseen = "all" if row["unseen_pairs"] == row["pairs"] else f"{row['unseen_pairs']:,}"
    return span, f"{row['mean_distortion']:.4f}", f"{row['pairs']:,} pairs, {unseen} unseen"


def facts(found: dict[str, Any]) -> str:
    labels = {
        "nodes": "Nodes",
        "edges": "Edges",
        "components": "Components",
        "largest_component": "Nodes in the largest",
        "diameter": "Diameter",
        "aspect_ratio": "Aspect ratio",
        "spectral_radius": "Spectral radius",
        "is_tree": "A tree",
        "is_two_hop": "A 2-hop graph",
        "hyperbolicity": "Gromov hyperbolicity",
        "indistinguishable": f"Share that {found['landmarks']} landmarks cannot tell apart",
    }
    rows = []
    for key, label in labels.items():
        if (value := found.get(key)) is not None:
            shown = ("yes" if value else "no") if isinstance(value, bool) else value
            remark = "(an estimate, from below)" if key in found["estimates"] else ""
            rows.append((label, shown, remark))
    return aligned(rows)

"""Reports in words."""

from typing import Any

from pyg_gmembed._support.files import aligned

_PAIRS = {
    "held out": "{:,} held-out pairs, of which training saw only the edges",
    "all": "all {:,} pairs, which include those that training saw",
    "sampled": "{:,} sampled pairs, which include some that training saw",
    "given": "the {:,} given pairs",
}
_RIVALS = {
    "lower_bound": "the landmarks' lower bound",
    "upper_bound": "the landmarks' upper bound",
    "constant": "a constant",
}
_ROUNDING = 5e-5  # of an error as it is shown
_OTHER_SCORES = {
    "map": "Neighbour mAP of the points",
    "max_relative_error": "Largest relative error",
    "alpha": "Exponent alpha",
    "worst_case_distortion": "Worst-case distortion of the points, at that alpha",
    "paper_distortion": "The same with the true W2 on its lower side, as in the paper",
}


def summary(report: dict[str, Any]) -> str:
    """The mean error beside its rivals, and whatever else a user should not miss."""
    pairs = _PAIRS[report["pairs"]].format(report["num_pairs"])
    if report["components"] > 1:
        pairs += f", in {report['components']:,} components"
    lines = [f"Mean relative error on {pairs}", _mean_errors(report)]
    if "lengths" in report:
        lines.insert(0, f"Distances are in {report['lengths']} lengths, not in hops.")
    if report["directed"]:
        lines.append(f"A path leads from u to v for {report['reachable_share']:.1%} of all pairs.")
    if count := report["other_components"]:
        error = report["other_components_distortion"]
        lines.append(
            f"In the {count:,} components with no such pair, the error is {error:.4f}, "
            "on pairs that training mostly saw."
        )
    if (error := report["edge_distortion"]) is not None:
        lines.append(f"On edges, the error is {error:.4f}.")
    if (error := report["unseen_edge_distortion"]) is not None:
        lines.append(
            f"On the {report['unseen_edges']:,} that training did not see, it is {error:.4f}."
        )
    least = (report["confidence_interval"] or [report["mean_distortion"]])[0]
    for kind, rival in _RIVALS.items():
        error = report[f"{kind}_distortion"]
        if error is not None and error < least - _ROUNDING:
            lines.append(f"On this graph {rival} does better.")
    return "\n".join(lines)


def evaluation(report: dict[str, Any]) -> str:
    lines = [summary(report), "", "The error by true distance"]
    lines += [aligned(map(_distance_row, report["by_distance"])), ""]
    known = {label: report[key] for key, label in _OTHER_SCORES.items() if report[key] is not None}
    lines.append(aligned((label, f"{score:.4g}") for label, score in known.items()))
    lines.append(f"The points lie in {report['space']}.")
    if count := report["coincident_nodes"]:
        lines.append(f"{count:,} nodes share their point with a node at a positive distance.")
    return "\n".join(lines)


def _mean_errors(report: dict[str, Any]) -> str:
    rows = [
        ["the answer", "mean", f"{report['bytes_per_node']} bytes a node"],
        ["the points alone", "points", f"{report['point_bytes_per_node']} bytes a node"],
        ["the lower bound alone", "lower_bound", ""],
        ["the upper bound alone", "upper_bound", ""],
        ["the best constant", "constant", ""],
    ]
    rows = rows if report["uses_table"] else rows[1:]
    if (interval := report["confidence_interval"]) is not None:
        rows[0][2] += "; 95% interval {:.4f} to {:.4f}".format(*interval)
    return aligned(
        (f"  {label}", f"{error:.4f}", remark)
        for label, kind, remark in rows
        if (error := report[f"{kind}_distortion"]) is not None
    )


def _distance_row(row: dict[str, Any]) -> tuple[str, str, str]:
    span = f"  {row['from']:g} to under {row['below']:g}"
    unseen = "all" if row["unseen_pairs"] == row["pairs"] else f"{row['unseen_pairs']:,}"
    return span, f"{row['mean_distortion']:.4f}", f"{row['pairs']:,} pairs, {unseen} unseen"


def facts(found: dict[str, Any]) -> str:
    labels = {
        "nodes": "Nodes",
        "edges": "Edges",
        "directed": "Directed",
        "reachable_share": "Share of pairs with a path",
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

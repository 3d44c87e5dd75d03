"""Reports in words."""

from typing import Any

from pyg_gmembed._export import aligned

_PAIRS = {
    "held out": "{:,} pairs that training did not see",
    "all": "all {:,} pairs, which include those that training saw",
    "sampled": "{:,} sampled pairs, which include some that training saw",
}


def evaluation(report: dict[str, Any]) -> str:
    interval = report["confidence_interval"]
    spread = "" if interval is None else "95% interval {:.4f} to {:.4f}; ".format(*interval)
    rows = [
        (
            "  estimate",
            f"{report['mean_distortion']:.4f}",
            f"{spread}{report['point_bytes_per_node']} bytes a node",
        )
    ]
    if report["clamped_distortion"] is not None:
        rows += [
            (
                "  clamped to the bounds",
                f"{report['clamped_distortion']:.4f}",
                f"{report['bytes_per_node']} bytes a node in all",
            ),
            ("  lower bound alone", f"{report['lower_bound_distortion']:.4f}", ""),
            ("  upper bound alone", f"{report['upper_bound_distortion']:.4f}", ""),
        ]
    lines = [
        f"Mean relative error on {_PAIRS[report['pairs']].format(report['num_pairs'])}",
        aligned(rows),
    ]
    if report["best"] != "estimate":
        lines.append(
            f"On this graph the landmarks' {report['best'].replace('_', ' ')} beats the estimate."
        )

    rows = [
        (
            f"  {row['from']:g} to under {row['below']:g}",
            f"{row['mean_distortion']:.4f}",
            f"{row['pairs']:,} pairs",
        )
        for row in report["by_distance"]
    ]
    lines += ["", "The estimate's error by true distance", aligned(rows), ""]
    others = {
        "Error on edges, seen or not": "edge_distortion",
        "Neighbour mAP": "map",
        "Largest relative error": "max_relative_error",
        "Worst-case distortion": "worst_case_distortion",
        "Exponent alpha": "alpha",
    }
    lines.append(
        aligned(
            (label, f"{report[key]:.4g}")
            for label, key in others.items()
            if report[key] is not None
        )
    )
    return "\n".join(lines)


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
    return aligned(
        (
            label,
            ("yes" if found[key] else "no") if isinstance(found[key], bool) else found[key],
            "(an estimate, from below)" if key in found["estimates"] else "",
        )
        for key, label in labels.items()
        if found.get(key) is not None
    )

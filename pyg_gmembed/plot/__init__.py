"""Pictures of a graph, and of an embedding's points without the help of its landmark table.

Each picture is drawn on given or new axes, which are returned.
"""

from pyg_gmembed.plot._charts import (
    densities,
    distortion_curve,
    error_by_distance,
    estimates,
    training_curve,
)
from pyg_gmembed.plot._nodes import drawing_height as drawing_height, layout, node_errors, nodes

__all__ = [
    "densities",
    "distortion_curve",
    "error_by_distance",
    "estimates",
    "layout",
    "node_errors",
    "nodes",
    "training_curve",
]

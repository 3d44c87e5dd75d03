"""Pictures of an embedding's points, without the help of its landmark table.

Each function draws on given or new axes, and returns them.
"""

from pyg_gmembed.plot._charts import (
    densities,
    distortion_curve,
    error_by_distance,
    estimates,
    training_curve,
)
from pyg_gmembed.plot._nodes import drawing_height as drawing_height, node_errors

__all__ = [
    "densities",
    "distortion_curve",
    "error_by_distance",
    "estimates",
    "node_errors",
    "training_curve",
]

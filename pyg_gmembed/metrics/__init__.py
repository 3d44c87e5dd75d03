"""Streaming metrics, with ``update``, ``compute`` and ``reset`` as in PyG."""

from pyg_gmembed.metrics._distortion import (
    DistortionCurve,
    MaxRelativeError,
    MeanDistortion,
    WorstCaseDistortion,
)
from pyg_gmembed.metrics._ranking import NeighborMAP

__all__ = [
    "DistortionCurve",
    "MaxRelativeError",
    "MeanDistortion",
    "NeighborMAP",
    "WorstCaseDistortion",
]

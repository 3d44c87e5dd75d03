"""Streaming metrics, with ``update``, ``compute`` and ``reset`` as in PyG.

Each takes ``distributed=True``, with which ``compute`` covers all ranks of the process group. One
that is made after ``import torchmetrics`` also works in a ``MetricCollection`` and in Lightning's
``self.log``.
"""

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

"""Streaming metrics, with ``update``, ``compute`` and ``reset`` as in PyG.

Where torchmetrics is installed, each is one of its ``Metric``s. In a process group, ``compute``
covers all ranks, so every rank must call it.
"""

from pyg_gmembed.metrics._metrics import (
    DistortionCurve,
    MaxRelativeError,
    MeanDistortion,
    NeighborMAP,
    WorstCaseDistortion,
)

__all__ = [
    "DistortionCurve",
    "MaxRelativeError",
    "MeanDistortion",
    "NeighborMAP",
    "WorstCaseDistortion",
]

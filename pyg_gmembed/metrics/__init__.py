"""Streaming metrics, with ``update``, ``compute`` and ``reset`` as in PyG.

Where torchmetrics is installed, each is one of its ``Metric``s. In a process group, ``compute``
covers all ranks, so every rank must call it.
"""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)

__all__ = [
    "DistortionCurve",
    "MaxRelativeError",
    "MeanDistortion",
    "NeighborMAP",
    "WorstCaseDistortion",
]

"""Layers for your own training loop: encoders, the output layer, the decoder and the loss."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)

__all__ = [
    "DistanceBias",
    "DistanceDecoder",
    "DistortionLoss",
    "GaussianMixtureHead",
    "GraphMixtureHead",
    "LandmarkEncoder",
    "LandmarkSetEncoder",
    "MixtureReadout",
    "ProbabilisticTransformer",
    "ShortestPathBias",
]

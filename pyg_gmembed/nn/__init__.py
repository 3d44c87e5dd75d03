"""Layers for your own training loop: encoders, the output layer, the decoder and the loss."""

from pyg_gmembed.nn._bias import DistanceBias
from pyg_gmembed.nn._decoder import DistanceDecoder
from pyg_gmembed.nn._encoder import LandmarkEncoder, ProbabilisticTransformer
from pyg_gmembed.nn._head import GaussianMixtureHead
from pyg_gmembed.nn._loss import DistortionLoss
from pyg_gmembed.nn._readout import MixtureReadout
from pyg_gmembed.nn._set_encoder import LandmarkSetEncoder

__all__ = [
    "DistanceBias",
    "DistanceDecoder",
    "DistortionLoss",
    "GaussianMixtureHead",
    "LandmarkEncoder",
    "LandmarkSetEncoder",
    "MixtureReadout",
    "ProbabilisticTransformer",
]

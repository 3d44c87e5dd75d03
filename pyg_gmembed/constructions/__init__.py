"""The networks that the paper's proofs build by hand: float64 modules that need no training."""

from pyg_gmembed.constructions._euclidean import EuclideanEncoder
from pyg_gmembed.constructions._lift import IsometricLift
from pyg_gmembed.constructions._memorizer import Memorizer
from pyg_gmembed.constructions._yarotsky import product_network, square_network

__all__ = ["EuclideanEncoder", "IsometricLift", "Memorizer", "product_network", "square_network"]

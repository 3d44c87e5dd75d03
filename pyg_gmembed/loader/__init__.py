"""Batches of pairs with exact distances, and a neighbour sampler that needs no extension."""

from pyg_gmembed.loader._neighbor_sampler import UniformNeighborSampler
from pyg_gmembed.loader._pair_loader import DistancePairLoader

__all__ = ["DistancePairLoader", "UniformNeighborSampler"]

"""Graphs for experiments, as in-memory PyG datasets: `GraphFamily` of many, the others of one.

The generated ones are seeded and work offline. `RealGraph` downloads the literature's graphs.
"""

from pyg_gmembed.datasets._expanders import LPSGraph, MargulisGraph, RandomRegularGraph, SextetGraph
from pyg_gmembed.datasets._generated import (
    BalancedTree,
    CocktailPartyGraph,
    CompleteBipartiteGraph,
    FriendshipGraph,
    RandomAcyclicGraph,
    RandomGraph,
    RandomTree,
    SphereGraph,
    WheelGraph,
)
from pyg_gmembed.datasets._graph_family import GraphFamily
from pyg_gmembed.datasets._real import RealGraph, catalogue as catalogue

__all__ = [
    "BalancedTree",
    "CocktailPartyGraph",
    "CompleteBipartiteGraph",
    "FriendshipGraph",
    "GraphFamily",
    "LPSGraph",
    "MargulisGraph",
    "RandomAcyclicGraph",
    "RandomGraph",
    "RandomRegularGraph",
    "RandomTree",
    "RealGraph",
    "SextetGraph",
    "SphereGraph",
    "WheelGraph",
]

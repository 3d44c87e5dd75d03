"""Where true distances come from: a graph, a set of graphs, a matrix, a sphere, or your own."""

from pyg_gmembed.distances._distances import Distances
from pyg_gmembed.distances._edit import EditDistances
from pyg_gmembed.distances._graph import (
    GraphDistances,
    GraphLike as GraphLike,
    as_distances as as_distances,
    graph_of_arcs as graph_of_arcs,
    read_index as read_index,
)
from pyg_gmembed.distances._metric import MatrixDistances, SphereDistances

__all__ = ["Distances", "EditDistances", "GraphDistances", "MatrixDistances", "SphereDistances"]

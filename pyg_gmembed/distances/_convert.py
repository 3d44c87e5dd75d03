"""The distances of whatever `fit` takes."""

from collections.abc import Sequence
from typing import TypeAlias

import networkx as nx
import torch
from scipy.sparse import sparray, spmatrix
from torch_geometric.data import Data, HeteroData

from pyg_gmembed._graphs.convert import as_graph, warn_of_labels
from pyg_gmembed._graphs.graph import Graph, InputGraph, places
from pyg_gmembed._kernels.arcs import distinct_arcs
from pyg_gmembed._support.feedback import warn
from pyg_gmembed.distances._distances import Distances
from pyg_gmembed.distances._graph import GraphDistances
from pyg_gmembed.distances._metric import MatrixDistances

GraphLike: TypeAlias = Graph | Data | HeteroData | nx.Graph | sparray | spmatrix | Distances


def as_distances(
    given: GraphLike,
    length_attr: str | None,
    order: Sequence[str] | None = None,
    warns: bool = False,
) -> Distances:
    """If the nodes have the names in ``order``, they get that order."""
    if isinstance(given, MatrixDistances) and (place := places(given.names, order)) is not None:
        nodes = torch.from_numpy(place.argsort())
        return MatrixDistances(given.between(nodes, nodes), order)
    if isinstance(given, Distances):
        if getattr(given, "directed", False):
            raise ValueError("Every space is symmetric: use GraphDistances(data, directed=False).")
        return given

    graph = as_graph(given, length_attr).in_order(order)
    distances = GraphDistances(graph)
    if warns and (reason := _direction(graph, distances.num_edges)):
        warn(f"Direction is ignored, as every space is symmetric, but {reason}.")
    if warns:
        warn_of_labels(given)
    return distances


def _direction(graph: InputGraph, num_edges: int) -> str | None:
    if graph.is_directed:
        return "the graph is directed"
    if len(graph.tails) == num_edges:
        return None
    threads = torch.get_num_threads()
    _, num_arcs = distinct_arcs(graph.tails, graph.heads, graph.num_nodes, False, threads)
    two_way = num_arcs - num_edges
    return f"only {two_way} of {num_edges} edges go both ways" if 0 < two_way < num_edges else None

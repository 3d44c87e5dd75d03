"""The kinds of graph that `fit` takes, as distances and names."""

import warnings
from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from os import PathLike
from typing import TypeAlias

import networkx as nx
import numpy as np
import torch
from scipy.sparse import issparse, sparray, spmatrix
from torch import Tensor
from torch_geometric.data import Data, Dataset, HeteroData

from pyg_gmembed._graphs import LENGTH_ATTR
from pyg_gmembed._graphs.edges import from_scipy, read_edges, warn_of_hops
from pyg_gmembed._graphs.hetero import homogeneous, node_counts
from pyg_gmembed._kernels.arcs import distinct_arcs
from pyg_gmembed._storage.graph_fields import text_names
from pyg_gmembed.distances import Distances, GraphDistances, MatrixDistances
from pyg_gmembed.io import Graph

GraphLike: TypeAlias = Graph | Data | HeteroData | nx.Graph | sparray | spmatrix | Distances


def as_distances(
    graph: GraphLike,
    length_attr: str | None,
    order: Sequence[str] | None = None,
    warn: bool = False,
) -> Distances:
    """The graph's distances and names. If it has the names in ``order``, it gets that order."""
    if isinstance(graph, Distances):
        if getattr(graph, "directed", False):
            raise ValueError("Every space is symmetric: use GraphDistances(data, directed=False).")
        place = _places(text_names(graph), order) if isinstance(graph, MatrixDistances) else None
        if place is not None:
            return MatrixDistances(graph.between(place.argsort(), place.argsort()), order)
        return graph

    data, names = _as_data(graph, length_attr)
    if names is not None:
        names = [str(name) for name in names]
        if len(names) != data.num_nodes:
            raise ValueError(f"There are {len(names)} names for {data.num_nodes} nodes.")
        if (place := _places(names, order)) is not None:
            tails, heads, lengths, count = read_edges(data, length_attr)
            index = place[torch.from_numpy(np.stack([tails, heads]))]
            data = Data(edge_index=index, edge_length=lengths, num_nodes=count)
            names, length_attr = order, LENGTH_ATTR
    distances = GraphDistances(data, length_attr)
    distances.names = names
    if isinstance(graph, HeteroData) and names is not order:
        distances._node_types = node_counts(graph)
    if warn and (reason := _direction(data, distances)):
        warnings.warn(
            f"Direction is ignored, as every space is symmetric, but {reason}.", stacklevel=3
        )
    if warn and isinstance(graph, nx.Graph):
        _warn_of_labels(graph)
    return distances


def length_attr_of(graph: GraphLike, length_attr: str | None) -> str | None:
    """The attribute with the lengths, which a `GraphDistances` has chosen for itself."""
    return graph._length_attr if isinstance(graph, GraphDistances) else length_attr


def _warn_of_labels(graph: nx.Graph) -> None:
    for k, node in enumerate(graph):
        if isinstance(node, Integral) and node != k and 0 <= int(node) < len(graph):
            warnings.warn(
                f"The graph's labels are not indices: node {node} has index {k}. The embedding's "
                "methods take indices, so look labels up with embedding.index(labels).",
                stacklevel=4,
            )
            return


def _as_data(graph: GraphLike, length_attr: str | None) -> tuple[Data, Sequence[str] | None]:
    if isinstance(graph, Graph):
        return graph
    if isinstance(graph, Data):
        return graph, None
    if isinstance(graph, HeteroData):
        names = [f"{kind}:{k}" for kind, count in node_counts(graph).items() for k in range(count)]
        return homogeneous(graph, length_attr), names
    if isinstance(graph, nx.Graph):
        return _from_networkx(graph, length_attr)
    if issparse(graph):
        return from_scipy(graph, length_attr), None
    hint = ""
    if isinstance(graph, str | PathLike):
        hint = " Read a file with read_graph(path)."
    elif isinstance(graph, Dataset):
        hint = " Take one of a dataset's graphs, as dataset[0]."
    elif isinstance(graph, Tensor | np.ndarray):
        hint = " Wrap it as MatrixDistances(matrix) or Data(edge_index=...)."
    raise TypeError(
        f"Expected a Graph, a Data, a networkx graph, a sparse matrix or a Distances, "
        f"not a {type(graph).__name__}.{hint}"
    )


def _from_networkx(graph: nx.Graph, length_attr: str | None) -> Graph:
    names = [str(node) for node in graph]
    index = {node: k for k, node in enumerate(graph)}
    if len(set(names)) < len(names):
        raise ValueError(f"Several nodes are called {Counter(names).most_common(1)[0][0]!r}.")
    edges = list(graph.edges(data=True))
    ends = torch.tensor([(index[u], index[v]) for u, v, _ in edges], dtype=torch.long)
    data = Data(edge_index=ends.view(-1, 2).T, num_nodes=len(names), directed=graph.is_directed())
    if length_attr is not None and any(length_attr in values for _, _, values in edges):
        for u, v, values in edges:
            if length_attr not in values:
                raise ValueError(f"The edge from {u!r} to {v!r} has no '{length_attr}'.")
        lengths = [float(values[length_attr]) for _, _, values in edges]
        data[length_attr] = torch.tensor(lengths, dtype=torch.float64)
    elif length_attr == LENGTH_ATTR:
        warn_of_hops(name for _, _, values in edges for name in values)
    return Graph(data, names)


def _places(names: Sequence[str] | None, order: Sequence[str] | None) -> Tensor | None:
    """Where each name stands in ``order``, if that holds the same names in another order."""
    if names is None or order is None or len(names) != len(order) or list(names) == list(order):
        return None
    place = {name: k for k, name in enumerate(order)}
    if len(place) < len(order) or place.keys() != set(names):
        return None
    return torch.tensor([place[name] for name in names])


def _direction(data: Data, distances: GraphDistances) -> str | None:
    if data.get("directed") is True:
        return "the graph is directed"
    tails, heads, _, _ = read_edges(data, None)
    if len(tails) == distances.num_edges:
        return None
    _, arcs = distinct_arcs(tails, heads, distances.num_nodes, False, torch.get_num_threads())
    two_way = arcs - distances.num_edges
    mixed = 0 < two_way < distances.num_edges
    return f"only {two_way} of {distances.num_edges} edges go both ways" if mixed else None

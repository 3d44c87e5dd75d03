"""From what the user brought to a `Network`, its hub-averse lengths and its attributes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch_geometric.data import Data

from pyg_gmembed._graphs.convert import as_graph
from pyg_gmembed._graphs.direction import one_way_arcs, summed_weights
from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed._graphs.tables.table import is_table
from pyg_gmembed.distances import Distances, GraphDistances, GraphLike
from pyg_gmembed.io import read_attributes
from pyg_gmembed.pretraining._network import Network

_WEIGHT_RANGE = 1e6  # the most that a weight may differ from the median, either way


def input_graph(
    given: GraphLike, length_attr: str | None, weight_attr: str | None, attributes: Any = False
) -> InputGraph:
    """With the ``attributes`` that `pretrain` was asked to use."""
    if isinstance(given, GraphDistances):
        graph = given.as_input()
    elif isinstance(given, Distances):
        raise ValueError("Pretraining needs a graph's edges. For distances alone, use fit.")
    else:
        graph = as_graph(given, length_attr, weight_attr)
    if attributes is True and isinstance(given, Data) and "node_type" in given:
        return replace(graph, attributes=[_without_padding(given.x, given.node_type)])
    if isinstance(attributes, bool | np.bool_):
        return graph if attributes else replace(graph, attributes=())
    types = graph.node_types or {}
    if not types and not isinstance(attributes, Mapping):
        return replace(
            graph, attributes=[_by_id(attributes, graph.names or range(graph.num_nodes))]
        )
    if not isinstance(attributes, Mapping) or not attributes.keys() <= set(types):
        raise ValueError(
            "'attributes' must be True, False or a matrix, or for a HeteroData a dict with a "
            f"matrix for some of its node types. This graph's are {list(types)}."
        )
    matrices = [_by_id(attributes.get(kind), range(count)) for kind, count in types.items()]
    return replace(graph, attributes=matrices)


def _by_id(attributes: Any, ids: Sequence[Any]) -> Any:
    """A DataFrame's rows in the order of the nodes. A matrix has that order already."""
    if not is_table(attributes) or not hasattr(attributes, "columns"):
        return attributes
    return read_attributes(attributes, list(map(str, ids))).x[: len(ids)]


def _without_padding(x: Any, node_type: Any) -> Any:
    """``to_homogeneous`` gives rows of NaN to the node types that have no ``x``."""
    if not (isinstance(x, Tensor) and isinstance(node_type, Tensor) and x.layout == torch.strided):
        return x
    has_values = ~x.isnan().reshape(len(x), -1).all(1)
    return x.index_put((~torch.isin(node_type, node_type[has_values]),), x.new_zeros(()))


def network_of(graph: InputGraph, plain: GraphDistances, directed: bool | None) -> Network:
    """``plain`` is the same graph without direction."""
    directed = bool(one_way_arcs(graph, directed).any())
    matrix = summed_weights(graph, directed)
    matrix.eliminate_zeros()
    if graph.weights is not None and matrix.nnz:
        sizes = np.abs(matrix.data) / np.median(np.abs(matrix.data))
        matrix.data = np.sign(matrix.data) * sizes.clip(1 / _WEIGHT_RANGE, _WEIGHT_RANGE)
    matrix = matrix.astype(np.float32)
    if graph.lengths is not None and (typical := _typical(graph.lengths)):
        entries = matrix.tocoo()
        matrix.data /= 1 + _lengths_between(plain, entries.row, entries.col) / typical
        matrix.data = np.sign(matrix.data) * np.abs(matrix.data).clip(_WEIGHT_RANGE**-2)
    return Network(matrix, directed)


def hub_averse(graph: InputGraph, plain: GraphDistances, network: Network) -> GraphDistances:
    """The ties, with each length times log(1 + √(deg u · deg v) / (1 + common neighbours)).

    Hubs and bridges put nearly every pair a few hops apart. These lengths keep communities apart.
    Where the graph has no lengths, a strong tie is short.
    """
    ends, common = network.triangles
    tails, heads = ends.numpy()
    if graph.lengths is None:
        lengths = 1 / network.ties.weight(ends).double()
    else:
        lengths = torch.from_numpy(_lengths_between(plain, tails, heads))
    mean_degree = network.ties.degree[ends].prod(0).double().sqrt()
    lengths = lengths * (mean_degree / (1 + common)).log1p()
    ties = replace(graph, tails=tails, heads=heads, lengths=lengths.numpy(), is_zone=None)
    return GraphDistances(ties, directed=False)


def _lengths_between(plain: GraphDistances, tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """The least length with which each of these edges is listed, in either direction."""
    entries = plain.edge_lengths().numpy(), tuple(plain.edges().numpy())
    return csr_array(entries, (plain.num_nodes, plain.num_nodes))[tails, heads]


def _typical(lengths: np.ndarray) -> float:
    return float(np.median(lengths[lengths > 0])) if lengths.any() else 0.0

"""The graph as pretraining sees it: signed links, the positive ones, and hub-averse lengths."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy.sparse import csr_array, triu, vstack
from torch import Tensor

from pyg_gmembed import io
from pyg_gmembed._kernels.graph import to_csr
from pyg_gmembed.distances import Distances, GraphDistances, GraphLike
from pyg_gmembed.distances.adjacency import Neighborhoods
from pyg_gmembed.io.graph import InputGraph, summed_weights
from pyg_gmembed.io.names import Names

WEIGHT_RANGE = 1e6  # the most that a weight may differ from the median, either way
_SHORT_SHARE = 0.1  # of the edges


class Links(NamedTuple):
    """A graph's distinct links, whatever their weights."""

    edges: Tensor  # [2, E] int32, with an undirected edge once
    weights: Tensor | None  # [E] float32, in the unit below, unless all are 1
    weight_unit: float | None  # the median of their sizes, if the graph has weights
    lengths: Tensor | None  # [E] float64

    def relative(self) -> np.ndarray:
        """``[E]``: the weights, or ones."""
        return (
            np.ones(self.edges.size(1)) if self.weights is None else self.weights.double().numpy()
        )

    def network(self, num_nodes: int, directed: bool) -> "Network":
        """In which a long link is weak, and one of weight 0 is left out."""
        weights = self.relative()
        if self.lengths is not None and (lengths := self.lengths.numpy()).any():
            weights = weights / (1 + lengths / np.median(lengths[lengths > 0]))
            weights = np.sign(weights) * np.abs(weights).clip(WEIGHT_RANGE**-2)
        kept = torch.from_numpy(weights != 0)
        values = torch.from_numpy(weights).float()[kept]
        return Network.of_edges(self.edges[:, kept], values, num_nodes, directed)


class Network:
    """``matrix`` has float32 weights and no self-loops. It is symmetric unless ``directed``."""

    def __init__(self, matrix: csr_array, directed: bool) -> None:
        self.arcs = Neighborhoods(matrix)
        self.directed = directed
        self.num_nodes = matrix.shape[0]

    @classmethod
    def of_edges(cls, edges: Tensor, weights: Tensor, count: int, directed: bool) -> Self:
        """The reverse of `edges`."""
        matrix = csr_array((weights.numpy(), tuple(edges.int().numpy())), (count, count))
        return cls(matrix if directed else matrix + matrix.T, directed)

    def edges(self) -> tuple[Tensor, Tensor]:
        """``[2, E]``, with an undirected edge once, and their weights."""
        matrix = self.arcs.matrix
        entries = matrix.tocoo() if self.directed else triu(matrix)
        return torch.from_numpy(np.stack(entries.coords)).int(), torch.tensor(entries.data)

    def is_joined(self, ends: Tensor) -> Tensor:
        """Whether each of ``[2, P]`` pairs has an arc, of either sign and direction."""
        return self.arcs.has_edge(ends) | self.arcs.has_edge(ends.flip(0))

    @cached_property
    def has_signs(self) -> bool:
        return bool((self.arcs.matrix.data < 0).any())

    @cached_property
    def positive(self) -> Neighborhoods:
        """The arcs of positive weight, both ways."""
        if not (self.directed or self.has_signs):
            return self.arcs
        positive = self.arcs.matrix.maximum(0)
        return Neighborhoods(positive.maximum(positive.T).tocsr())

    @cached_property
    def out_and_in(self) -> Neighborhoods:
        """Row u has the arcs from node u, and row N + u those into it."""
        return Neighborhoods(vstack([self.arcs.matrix, self.arcs.matrix.T.tocsr()], "csr"))

    @cached_property
    def triangles(self) -> tuple[Tensor, Tensor]:
        """``[2, E]``: each edge once. And how many neighbours its ends have in common."""
        ends = torch.from_numpy(np.stack(triu(self.positive.matrix).coords)).long()
        return ends, self.positive.common(ends, torch.ones(self.num_nodes))


def input_graph(
    given: GraphLike,
    length_attr: str | None,
    weight_attr: str | None,
    directed: bool | None = None,
    like: Names | None = None,
) -> InputGraph:
    """The arcs, with their weights and the nodes' ``x``."""
    if isinstance(given, GraphDistances):
        return given.as_input()
    if isinstance(given, Distances):
        raise ValueError("Pretraining needs a graph's edges. For distances alone, use fit.")
    graph = io.as_graph(given, length_attr, weight_attr, directed, like)
    if graph.names is None and hasattr(given, "node_type"):
        return replace(graph, attributes=[_without_padding(given.x, given.node_type)])
    return graph


def _without_padding(x: Any, node_type: Any) -> Any:
    """``to_homogeneous`` gives rows of NaN to the node types that have no ``x``."""
    if not (isinstance(x, Tensor) and isinstance(node_type, Tensor) and x.layout == torch.strided):
        return x
    has_values = ~x.isnan().reshape(len(x), -1).all(1)
    return x.index_put((~torch.isin(node_type, node_type[has_values]),), x.new_zeros(()))


def distinct_links(graph: InputGraph, directed: bool) -> Links:
    """Each link once, with the sum of its weights and its least length in either direction."""
    listed = summed_weights(replace(graph, weights=None), directed)
    ends = np.stack((listed.tocoo() if directed else triu(listed)).coords)
    weights = lengths = unit = None
    if graph.weights is not None and ends.size:
        sums = summed_weights(graph, directed)[tuple(ends)]
        unit = float(np.median(np.abs(sums[sums != 0]))) if sums.any() else 1.0
        relative = np.sign(sums) * np.abs(sums / unit).clip(1 / WEIGHT_RANGE, WEIGHT_RANGE)
        weights = torch.from_numpy(relative).float() if (relative != 1).any() else None
    if graph.lengths is not None and ends.size:
        lengths = torch.from_numpy(_least_lengths(graph, *ends))
    return Links(torch.from_numpy(ends).int(), weights, unit, lengths)


def _least_lengths(graph: InputGraph, tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """The least length with which each of these edges is listed, in either direction."""
    offsets, ends, lengths = to_csr(graph.tails, graph.heads, graph.lengths, graph.num_nodes, True)
    rows = lengths, ends.astype(np.int64), offsets.astype(np.int64)
    return csr_array(rows, (graph.num_nodes, graph.num_nodes))[tails, heads]


def hub_averse(graph: InputGraph, network: Network) -> GraphDistances:
    """Positive edges, with their lengths times log(1 + √(deg u · deg v) / (1 + common neighbours)).

    Hubs and bridges put nearly every pair a few hops apart. These lengths keep communities apart.
    Where the graph has no lengths, a strong edge is short.
    """
    ends, common = network.triangles
    tails, heads = ends.numpy()
    if graph.lengths is None:
        lengths = 1 / network.positive.weight(ends).double()
    else:
        lengths = torch.from_numpy(_least_lengths(graph, tails, heads))
        if lengths.any():  # a closed road's 1e30 would overflow, and is far enough at this
            lengths.clamp_(max=WEIGHT_RANGE * np.quantile(lengths[lengths > 0], _SHORT_SHARE))
    mean_degree = network.positive.degree[ends].prod(0).double().sqrt()
    lengths = lengths * (mean_degree / (1 + common)).log1p()
    edges = replace(graph, tails=tails, heads=heads, lengths=lengths.numpy(), is_zone=None)
    return GraphDistances(edges, directed=False)

"""The edge lengths that `pretrain` embeds."""

import torch
from torch import Tensor

from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed.distances import Distances, GraphDistances


def distinct_edges(graph: GraphDistances) -> tuple[Tensor, Tensor]:
    """``[2, E]``: each edge once. And their lengths."""
    arcs = graph.edges()
    is_first = arcs[0] < arcs[1]
    return arcs[:, is_first], graph.edge_lengths()[is_first]


class HubAverse(GraphDistances):
    """A graph with each length times log(1 + √(deg u · deg v) / (1 + common neighbours)).

    Hubs and bridges put nearly every pair a few hops apart. These lengths keep communities apart.
    """

    def __init__(self, given: Distances) -> None:
        if not isinstance(given, GraphDistances):
            raise ValueError("Pretraining needs a graph's edges. For distances alone, use fit.")
        edges, lengths = distinct_edges(given)
        common = given.neighborhoods.common(edges, torch.ones(given.num_nodes))
        mean_degree = given.neighborhoods.degree[edges].prod(0).double().sqrt()
        lengths = lengths * (mean_degree / (1 + common)).log1p()
        tails, heads = edges.numpy()
        super().__init__(
            InputGraph(tails, heads, lengths.numpy(), given.num_nodes, None, given.names)
        )
        self.given = given

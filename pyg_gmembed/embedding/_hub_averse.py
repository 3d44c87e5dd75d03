"""The edge lengths that `pretrain` embeds."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_gmembed._graphs.neighborhoods import Neighborhoods
from pyg_gmembed.distances import GraphDistances


def distinct_edges(graph: GraphDistances) -> tuple[Tensor, Tensor | None]:
    """``[2, E]``: each edge once. And their lengths, if they have any."""
    arcs = graph.edges()
    is_first = arcs[0] < arcs[1]
    lengths = graph._rows.lengths
    return arcs[:, is_first], None if lengths is None else torch.from_numpy(lengths)[is_first]


class HubAverse(GraphDistances):
    """A graph with each length times log(1 + √(deg u · deg v) / (1 + common neighbours)).

    Hubs and bridges put nearly every pair a few hops apart. These lengths keep communities apart.
    """

    def __init__(self, given: GraphDistances) -> None:
        edges, lengths = distinct_edges(given)
        neighborhoods = Neighborhoods(edges, given.num_nodes)
        common = neighborhoods.common(edges, torch.ones(given.num_nodes))
        mean_degree = neighborhoods.degree[edges].prod(0).double().sqrt()
        factor = (mean_degree / (1 + common)).log1p()
        derived = factor if lengths is None else factor * lengths
        super().__init__(Data(edge_index=edges, edge_length=derived, num_nodes=given.num_nodes))
        self.names = given.names
        self.given = given

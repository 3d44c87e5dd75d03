"""The GNN that turns whole graphs into mixtures."""

from typing import Self

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import GINEConv, global_mean_pool

from pyg_gmembed._support.state import State, under
from pyg_gmembed.io import GraphSet, labels_of
from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.nn import GraphMixtureHead
from pyg_gmembed.transforms import AddDistanceProfile

# Saved models rely on these three.
_WIDTH = 64
_LAYERS = 4
_HOPS = 6

_MOST_LABELS = 256
_GRAPHS_AT_ONCE = 512


class _Input(nn.Module):
    """An attribute as numbers: one-hot where it holds labels, and else standardised."""

    labels: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self, labels: Tensor, centre: Tensor, spread: Tensor) -> None:
        super().__init__()
        for name, value in [("labels", labels), ("centre", centre), ("spread", spread)]:
            self.register_buffer(name, value)
        self.width = len(labels) + len(centre)

    @classmethod
    def of(cls, rows: Tensor) -> Self:
        """With very many labels, the common ones count, and the rows count as numbers too."""
        found = labels_of(rows)
        labels, counts = (torch.empty(0).long() if found is None else found).unique(
            return_counts=True
        )
        common = labels[counts.argsort(descending=True, stable=True)[:_MOST_LABELS]]
        if found is not None and len(labels) <= _MOST_LABELS:
            return cls(common, torch.empty(0), torch.empty(0))
        spread, centre = torch.std_mean(rows.double(), 0, correction=0)
        return cls(common, centre, spread.where(spread > 0, 1))

    def forward(self, rows: Tensor) -> Tensor:
        parts = [torch.ones(len(rows), 1)]
        if len(self.labels):
            if (labels := labels_of(rows)) is None:
                raise ValueError(
                    "These graphs have continuous values where the dataset has labels."
                )
            parts.append((labels[:, None] == self.labels).float())
        if len(self.centre):
            parts.append(((rows.double() - self.centre) / self.spread).float())
        return torch.cat(parts, 1)


class _SmoothGINE(GINEConv):
    def message(self, x_j: Tensor, edge_attr: Tensor) -> Tensor:
        return nn.functional.silu(x_j + self.lin(edge_attr))


class GraphEncoder(nn.Module):
    """Residual GINE layers on labels and distance profiles, each of which sees the graph's mean."""

    unit: Tensor  # about one node's share of a distance

    def __init__(self, nodes: _Input, edges: _Input, directed: bool, dim: int) -> None:
        super().__init__()
        self.nodes, self.edges = nodes, edges
        self.first = nn.Linear(1 + nodes.width + 3 * _HOPS, _WIDTH)
        edge_dim = (1 + edges.width) * (2 if directed else 1)
        self.convs = nn.ModuleList(_SmoothGINE(_mlp(), edge_dim=edge_dim) for _ in range(_LAYERS))
        self.contexts = nn.ModuleList(nn.Linear(_WIDTH, _WIDTH) for _ in range(_LAYERS))
        self.last = nn.Linear((_LAYERS + 1) * _WIDTH, _WIDTH)
        self.last_context = nn.Linear((_LAYERS + 1) * _WIDTH, _WIDTH)
        self.head = GraphMixtureHead(_WIDTH, dim)
        self.register_buffer("unit", torch.ones(()))

    @classmethod
    def for_graphs(cls, graphs: GraphSet, dim: int) -> Self:
        return cls(_Input.of(graphs.x), _Input.of(graphs.edge_x), graphs.directed, dim)

    @classmethod
    def from_state(cls, state: State, directed: bool) -> Self:
        inputs = _Input(**under("nodes", state)), _Input(**under("edges", state))
        with torch.device("meta"):
            encoder = cls(*inputs, directed, len(state["head.linear.bias"]))
        encoder.load_state_dict(state, assign=True)
        return encoder

    def forward(self, graphs: GraphSet) -> GaussianMixture:
        """The graphs' mixtures, in the unit of their distances."""
        chunks = torch.arange(len(graphs)).split(_GRAPHS_AT_ONCE)
        x = torch.cat([self._node_features(graphs[chunk]) for chunk in chunks])
        z = self.head(x, torch.repeat_interleave(graphs.sizes), len(graphs))
        return GaussianMixture(z.weight, z.mean * self.unit, z.std)

    def _node_features(self, graphs: GraphSet) -> Tensor:
        if len(graphs.x) == 0:
            return torch.empty(0, _WIDTH)
        edge_index, edge_x = graphs.edge_index, self.edges(graphs.edge_x)
        shape = Data(edge_index=edge_index, num_nodes=len(graphs.x))
        profile = AddDistanceProfile(_HOPS)(shape).distance_profile
        if graphs.directed:  # messages go both ways, and know which
            edge_index = torch.cat([edge_index, edge_index.flip(0)], 1)
            edge_x = torch.block_diag(edge_x, edge_x)
        batch = torch.repeat_interleave(graphs.sizes)

        def with_context(x: Tensor, whole: Tensor, layer: nn.Module) -> Tensor:
            return x + layer(global_mean_pool(whole, batch, len(graphs))).index_select(0, batch)

        layers = [self.first(torch.cat([self.nodes(graphs.x), profile], 1))]
        for conv, context in zip(self.convs, self.contexts, strict=True):
            x = layers[-1]
            layers.append(x + conv((x, with_context(x, x, context)), edge_index, edge_x))
        x = torch.cat(layers, 1)
        return nn.functional.silu(with_context(self.last(x), x, self.last_context))


def _mlp() -> nn.Module:
    return nn.Sequential(
        nn.Linear(_WIDTH, _WIDTH), nn.LayerNorm(_WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH)
    )

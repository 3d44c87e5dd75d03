"""What a result of `pretrain` keeps beside its mixtures and features."""

from __future__ import annotations

import math
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from pyg_gmembed._graphs.neighborhoods import Neighborhoods
from pyg_gmembed._storage.embedding_file import write_embedding
from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed._support.indices import as_nodes
from pyg_gmembed.embedding import Embedding

if TYPE_CHECKING:
    from pyg_gmembed.distances import Distances, GraphLike


class Record(NamedTuple):
    edges: Tensor  # [2, E] int32, with an undirected edge once
    weights: Tensor | None  # [E] float32, unless all are 1
    directed: bool
    weight_attr: str | None
    edge_types: list[list[Any]] | None  # source, relation, target, and number of `typed_edges`
    typed_edges: Tensor | None  # [2, A] int32: a `HeteroData`'s arcs, type by type
    has_attributes: bool
    attributes: Tensor | None  # [N, A] float16: their leading components
    appended_scale: float  # the factor on features that are appended to `x`

    def check(self, num_nodes: int) -> None:
        """The kernels trust a file's arrays."""
        layouts: list[Any] = [(self.edges, torch.int32, (2, self.edges.size(1)))]
        if self.weights is not None:
            layouts.append((self.weights, torch.float32, (self.edges.size(1),)))
        if self.attributes is not None:
            layouts.append((self.attributes, torch.float16, (num_nodes, self.attributes.size(1))))
        if self.typed_edges is not None:
            count = sum(own[3] for own in self.edge_types or ())
            layouts.append((self.typed_edges, torch.int32, (2, count)))
            as_nodes(self.typed_edges, num_nodes, "typed_edges")
        is_whole = all(t.dtype == dtype and t.shape == shape for t, dtype, shape in layouts)
        if not (is_whole and math.isfinite(self.appended_scale)):
            raise TypeError("a part of what was pretrained has the wrong type or shape")
        as_nodes(self.edges, num_nodes, "edges")

    def links_of(self, edge_type: Sequence[str], num_nodes: int) -> Neighborhoods | None:
        """One relation's arcs, both ways unless the graph is directed. None if it has no types."""
        if self.edge_types is None or self.typed_edges is None:
            return None
        names = [tuple(own[:3]) for own in self.edge_types]
        if tuple(edge_type) not in names:
            raise ValueError(f"'edge_type' must be one of {names}, not {edge_type!r}.")
        parts = self.typed_edges.split([own[3] for own in self.edge_types], 1)
        arcs = parts[names.index(tuple(edge_type))]
        return Neighborhoods.of_arcs(
            arcs if self.directed else torch.cat([arcs, arcs.flip(0)], 1), num_nodes
        )


class HubAverseEmbedding(Embedding):
    """An embedding whose distances are in hub-averse lengths, and whose file keeps the record."""

    def __init__(self, state: EmbeddingState, record: Record) -> None:
        super().__init__(state)
        self._record = record

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return super().evaluate(*args, **kwargs) | {"lengths": "hub-averse"}

    def save(self, path: str | PathLike[str], bounds: bool = True) -> None:
        write_embedding(self.state, path, bounds, self._record._asdict())

    def distances_of(self, graph: GraphLike) -> Distances:
        from pyg_gmembed.distances import GraphDistances
        from pyg_gmembed.pretraining._input import hub_averse, input_graph, network_of

        names = self.state.graph.length_attr, self._record.weight_attr
        given = input_graph(graph, *names).in_order(self.state.graph.names)
        plain = GraphDistances(given, directed=False)
        super().distances_of(plain)  # refuses another graph
        return hub_averse(given, plain, network_of(given, plain, self._record.directed))

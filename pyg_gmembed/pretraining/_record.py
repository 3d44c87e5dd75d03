"""What a result of `pretrain` keeps beside its mixtures and features."""

import math
from collections.abc import Sequence
from os import PathLike
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyg_gmembed._support.checks import as_nodes
from pyg_gmembed.distances import Distances, GraphDistances, GraphLike
from pyg_gmembed.distances.adjacency import Neighborhoods
from pyg_gmembed.embedding import Embedding
from pyg_gmembed.embedding.files import write_embedding
from pyg_gmembed.embedding.state import EmbeddingState
from pyg_gmembed.pretraining._links import RANKER_SIZE
from pyg_gmembed.pretraining._network import Links, distinct_links, hub_averse, input_graph


class Record(NamedTuple):
    edges: Tensor  # this and the next three are the `Links`
    weights: Tensor | None
    weight_unit: float | None
    lengths: Tensor | None
    directed: bool
    weight_attr: str | None
    edge_types: list[list[Any]] | None  # source, relation, target, and number of `typed_edges`
    typed_edges: Tensor | None  # [2, A] int32: a `HeteroData`'s arcs, type by type
    has_attributes: bool
    attributes: Tensor | None  # [N, A] float16: their leading components
    appended_scale: float  # the factor on features that are appended to `x`
    ranker: Tensor | None = None  # the weights of the network that ranks links, once trained

    @property
    def links(self) -> Links:
        return Links(self.edges, self.weights, self.weight_unit, self.lengths)

    def check(self, num_nodes: int) -> None:
        """The kernels trust a file's arrays."""
        layouts: list[Any] = [(self.edges, torch.int32, (2, self.edges.size(1)))]
        if self.weights is not None:
            layouts.append((self.weights, torch.float32, (self.edges.size(1),)))
        if self.lengths is not None:
            layouts.append((self.lengths, torch.float64, (self.edges.size(1),)))
        if self.ranker is not None:
            layouts.append((self.ranker, torch.float32, (RANKER_SIZE,)))
        if self.attributes is not None:
            layouts.append((self.attributes, torch.float16, (num_nodes, self.attributes.size(1))))
        if self.typed_edges is not None:
            count = sum(own[3] for own in self.edge_types or ())
            layouts.append((self.typed_edges, torch.int32, (2, count)))
            as_nodes(self.typed_edges, num_nodes, "typed_edges")
        is_whole = all(t.dtype == dtype and t.shape == shape for t, dtype, shape in layouts)
        if not (is_whole and math.isfinite(self.appended_scale + (self.weight_unit or 0))):
            raise TypeError("a part of what was pretrained has the wrong type or shape")
        as_nodes(self.edges, num_nodes, "edges")

    def links_of(self, edge_type: Sequence[str] | None, num_nodes: int) -> Neighborhoods:
        """The links of one relation, or all. They go both ways unless the graph is directed."""
        arcs = self.edges
        if edge_type and self.edge_types and self.typed_edges is not None:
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

        names, directed = self.state.graph.names, self._record.directed
        attrs = self.state.graph.length_attr, self._record.weight_attr
        given = input_graph(graph, *attrs, directed, names).in_order(names)
        super().distances_of(GraphDistances(given, directed=False))  # refuses another graph
        return hub_averse(given, distinct_links(given, directed).network(given.num_nodes, directed))

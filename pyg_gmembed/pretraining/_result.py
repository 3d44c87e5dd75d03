"""What `pretrain` gives. Opening one does not import PyG."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from pyg_gmembed._graphs.neighborhoods import Neighborhoods
from pyg_gmembed._storage.embedding_file import write_embedding
from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed._support.feedback import warn
from pyg_gmembed._support.indices import Nodes, as_nodes
from pyg_gmembed._support.isolation import standard_settings
from pyg_gmembed.embedding import (
    Embedding,
    by_node_type,
    node_features,
    pair_features,
    pairs_of_type,
)

if TYPE_CHECKING:
    from pyg_gmembed.distances import Distances, GraphLike

_HOPS = 8


class HubAverseEmbedding(Embedding):
    """An embedding whose distances are in hub-averse lengths, and whose file keeps the edges."""

    def __init__(self, state: EmbeddingState, edges: Tensor) -> None:
        super().__init__(state)
        if edges.dtype != torch.int32 or edges.dim() != 2 or len(edges) != 2:
            raise TypeError("'edges' has the wrong type or shape")
        as_nodes(edges, self.num_nodes, "edges")
        self.edges = edges  # each of them once

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return super().evaluate(*args, **kwargs) | {"lengths": "hub-averse"}

    def save(self, path: str | PathLike[str], bounds: bool = True) -> None:
        write_embedding(self.state, path, bounds, {"edges": self.edges})

    def distances_of(self, graph: GraphLike) -> Distances:
        from pyg_gmembed.pretraining._hub_averse import HubAverse

        given = graph.given if isinstance(graph, HubAverse) else graph
        return HubAverse(super().distances_of(given))


class Pretrained:
    """Features for a graph's nodes and pairs. `pretrain` and `load` give one.

    It answers no distances: for those, use `fit`.

    >>> import networkx as nx
    >>> from pyg_gmembed import pretrain
    >>> pretrain(nx.barbell_graph(10, 2))
    Pretrained(num_nodes=22)
    """

    def __init__(self, state: EmbeddingState, edges: Tensor) -> None:
        self.embedding = HubAverseEmbedding(state, edges)
        """The mixtures behind the features. Their distances are in hub-averse lengths, not hops."""

    @property
    def num_nodes(self) -> int:
        """The number of nodes, N."""
        return self.embedding.num_nodes

    @property
    def names(self) -> Sequence[str]:
        """The nodes' names. A graph without any has its indices as text."""
        return self.embedding.names

    def index(self, names: Any) -> Tensor:
        """The indices of named nodes, as in `Embedding.index`."""
        return self.embedding.index(names)

    def features(self) -> Tensor | dict[str, Tensor]:
        """A vector for each node, as input to another model.

        They are the points' coordinates plus their neighbourhood means, partly whitened. Each
        component lies around a centre of its own.

        Returns:
            ``[N, F]`` with F ≤ 128, in centred columns and rows of about unit length. For a
            ``HeteroData``, a dict with each node type's rows.

        >>> import networkx as nx
        >>> from pyg_gmembed import pretrain
        >>> x = pretrain(nx.barbell_graph(10, 2)).features()
        >>> bool(x[0] @ x[1] > 0 > x[0] @ x[21])
        True
        """
        return by_node_type(self.embedding.state, self._features)

    @standard_settings()
    def pair_features(
        self, edge_label_index: Nodes, edge_type: tuple[str, str, str] | None = None
    ) -> Tensor:
        """A vector for each pair of nodes, as input to a link predictor. Every entry is finite.

        Embed only edges that carry no label, or the features give the labels away. A pair that is
        an edge of the embedded graph gets a warning.

        | Column | Content |
        |---|---|
        | 0 | log(0.01 + e / (e + u)), for the points' estimate e and the decoder's unit u |
        | 1, 2 | log(0.01 + the distance) between the two nodes' `features`, and their cosine |
        | 3, 4 | Across components, 1 and the logarithm of the smaller one's size. Otherwise 0. |
        | 5, 6, 7 | log(1 + x) of the lower degree, the higher, and the Adamic–Adar index |

        Args:
            edge_label_index: ``[2, P]`` node indices.
            edge_type: For a ``HeteroData``, the edge type whose ends they number.

        >>> import networkx as nx
        >>> from pyg_gmembed import pretrain
        >>> pretrain(nx.path_graph(20)).pair_features([[0, 0], [2, 19]]).shape
        torch.Size([2, 8])
        """
        state, graph = self.embedding.state, self._neighborhoods
        ends = pairs_of_type(state, edge_label_index, edge_type)
        if leaked := int(graph.has_edge(ends).sum()):
            warn(
                f"{leaked} of the {ends.size(1)} pairs are edges of the embedded graph, so their "
                "features give their labels away. Split the edges first, and embed only those that "
                "carry no label, as RandomLinkSplit(disjoint_train_ratio=0.3) leaves them."
            )
        degree = graph.degree[ends]
        adamic_adar = graph.common(ends, 1 / graph.degree.clamp(min=2).log())
        counts = torch.stack([degree.amin(0), degree.amax(0), adamic_adar], 1).log1p()
        return torch.cat([pair_features(state, self._features, ends), counts.float()], 1)

    def nearest(self, u: Nodes, k: int = 10, **options: Any) -> tuple[Tensor, Tensor]:
        """The nodes whose points lie closest, as in `Embedding.nearest`, in hub-averse lengths."""
        return self.embedding.nearest(u, k, **{"clamp": False} | options)

    def save(self, path: str | PathLike[str], bounds: bool = True) -> None:
        """Write one file for `load`, as `Embedding.save` does."""
        self.embedding.save(path, bounds)

    def __repr__(self) -> str:
        return f"Pretrained(num_nodes={self.num_nodes})"

    @cached_property
    def _neighborhoods(self) -> Neighborhoods:
        edges = self.embedding.edges
        return Neighborhoods(torch.cat([edges, edges.flip(0)], 1), self.num_nodes)

    @cached_property
    def _features(self) -> Tensor:
        return node_features(self.embedding.state, self._with_neighbourhood_means)

    def _with_neighbourhood_means(self, x: Tensor) -> Tensor:
        mean = x
        for _ in range(_HOPS):
            mean = self._neighborhoods.mean(mean)
            x += mean
        return x

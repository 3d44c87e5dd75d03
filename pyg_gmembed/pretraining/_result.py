"""What `pretrain` gives. Opening one does not import PyG."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, pad

from pyg_gmembed._graphs.names import NodeNames, is_named
from pyg_gmembed._graphs.node_types import end_ranges
from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed._support.checks import as_count
from pyg_gmembed._support.feedback import warn
from pyg_gmembed._support.indices import Nodes, as_nodes, as_selection
from pyg_gmembed._support.isolation import standard_settings, training_settings
from pyg_gmembed._support.linalg import CHUNK
from pyg_gmembed._support.memory import require_memory
from pyg_gmembed._warm_start.features import aligned, with_old_rows
from pyg_gmembed._warm_start.nodes import inverted, new_indices, require_all
from pyg_gmembed.embedding import as_frame, by_node_type, pair_features, pairs_of_type
from pyg_gmembed.pretraining._links import Links
from pyg_gmembed.pretraining._network import Network
from pyg_gmembed.pretraining._recommender import Recommender
from pyg_gmembed.pretraining._record import HubAverseEmbedding, Record
from pyg_gmembed.pretraining._similar import nearest_rows
from pyg_gmembed.pretraining._structure import mixture_features

if TYPE_CHECKING:
    import pandas

    from pyg_gmembed.distances import GraphLike


class Pretrained:
    """Features for a graph's nodes and pairs, and its likeliest new links.

    `pretrain` and `load` give one. It answers no distances: for those, use `fit`.

    >>> import networkx as nx
    >>> from pyg_gmembed import pretrain
    >>> pretrain(nx.barbell_graph(10, 2))
    Pretrained(num_nodes=22, dim=128)
    """

    def __init__(self, state: EmbeddingState, record: Record) -> None:
        self._record = record
        self.embedding = HubAverseEmbedding(state, record)
        """The mixtures, which are one block of the features. Their lengths are hub-averse."""

    @classmethod
    def from_parts(cls, state: EmbeddingState, parts: dict[str, Any]) -> Pretrained:
        """@private"""
        record = Record(**parts)
        record.check(len(state.raw))
        return cls(state, record)

    @property
    def num_nodes(self) -> int:
        """The number of nodes, N."""
        return self.embedding.num_nodes

    @property
    def directed(self) -> bool:
        """Whether the edges' direction counts."""
        return self._record.directed

    @property
    def names(self) -> NodeNames:
        """A list of the nodes' names, as in `Embedding.names`."""
        return self.embedding.names

    def index(self, names: Any) -> Tensor:
        """The indices of named nodes, as in `Embedding.index`."""
        return self.embedding.index(names)

    def features(self) -> Tensor | dict[str, Tensor]:
        """A vector for each node, as input to another model.

        Returns:
            ``[N, dim]``, in centred columns and rows of about unit length. For a
            ``HeteroData``, a dict with each node type's rows.

        >>> import networkx as nx
        >>> from pyg_gmembed import pretrain
        >>> x = pretrain(nx.barbell_graph(10, 2)).features()
        >>> bool(x[0] @ x[1] > 0 > x[0] @ x[21])
        True
        """
        return by_node_type(self.embedding.state, self._features)

    def to_frame(self) -> pandas.DataFrame:
        """The `features` as a pandas table, indexed by the nodes' ids, as in `Embedding.to_frame`.

        >>> import pandas as pd
        >>> from pyg_gmembed import pretrain
        >>> ratings = pd.DataFrame({"user": [1, 1, 2], "item": [1, 2, 2]})
        >>> pretrain(ratings).to_frame().loc["item"].shape
        (2, 128)
        """
        return as_frame(self.names, self._features)

    @standard_settings()
    def pair_features(
        self, edge_label_index: Nodes, edge_type: tuple[str, str, str] | None = None
    ) -> Tensor:
        """A vector for each pair of nodes, as input to a link predictor. Every entry is finite.

        Embed only edges that carry no label, or the features give the labels away. A pair that is
        an edge of the embedded graph gets a warning. Only columns 13 to 18 tell (u, v) from
        (v, u), and they are 0 in an undirected graph.

        | Column | Content |
        |---|---|
        | 0 | log(0.01 + e / (e + u)), for the points' estimate e and the decoder's unit u |
        | 1, 2 | log(0.01 + the distance) in the mixtures' block of the features, and the cosine |
        | 3, 4 | Across components, 1 and the logarithm of the smaller one's size. Otherwise 0. |
        | 5, 6, 7 | log(1 + x) of the lower degree, the higher, and the Adamic–Adar index |
        | 8 to 11 | The log-chance that a walk joins them in 2 hops, 3, 4, and 5 to 10 |
        | 12 | The cosine of their attributes, or 0 |
        | 13 to 16 | log(1 + x) of the out-degrees of u and v, and of their in-degrees |
        | 17, 18 | log(1 + x) of the paths u → w → v, and the sign of an arc v → u |
        | 19 | The cosine of their `features` |

        Args:
            edge_label_index: ``[2, P]`` node indices.
            edge_type: For a ``HeteroData``, the edge type whose ends they number.

        >>> import networkx as nx
        >>> from pyg_gmembed import pretrain
        >>> pretrain(nx.path_graph(20)).pair_features([[0, 0], [2, 19]]).shape
        torch.Size([2, 20])
        """
        state = self.embedding.state
        ends = pairs_of_type(state, self.names, edge_label_index, edge_type)
        if leaked := int(self._links.network.arcs.has_edge(ends).sum()):
            warn(
                f"{leaked} of the {ends.size(1)} pairs are edges of the embedded graph, so their "
                "features give their labels away. Split the edges first, and embed only those that "
                "carry no label, as RandomLinkSplit(disjoint_train_ratio=0.3) leaves them."
            )
        cosines = [cosine_similarity(*self._features[part]) for part in ends.split(CHUNK, 1)]
        of_points = pair_features(state, self._mixture_features, ends)
        return torch.cat([of_points, self._links.columns(ends), torch.cat(cosines)[:, None]], 1)

    @standard_settings()
    def recommend(
        self,
        nodes: Nodes,
        k: int = 20,
        *,
        among: Nodes | None = None,
        edge_type: tuple[str, str, str] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The likeliest new links from some nodes. The first call trains a ranker, for seconds.

        Links that exist are left out, but in a directed graph, one that answers an arc is new. In a
        ``HeteroData``, a node gets only the types to which its own type has links.

        Args:
            nodes: Node indices.
            k: How many to find for each.
            among: A mask or indices, to which the answers are kept.
            edge_type: For a ``HeteroData``. Then ``nodes`` are numbered within its source type, and
                ``among`` and the answers within its target type. Only that relation's links are
                left out.

        Returns:
            Scores, which rank one node's answers, and indices. Each is ``[*nodes.shape, k]``, best
            first. Where too few nodes are left, they are padded with −infinity and −1.

        >>> import networkx as nx
        >>> from pyg_gmembed import pretrain
        >>> cliques = nx.barbell_graph(10, 2)
        >>> cliques.remove_edge(0, 5)
        >>> pretrain(cliques).recommend(0, k=1)[1]
        tensor([5])
        """
        sources = targets = range(self.num_nodes)
        known = None
        if edge_type is not None:
            known = self._record.links_of(edge_type, self.num_nodes)
            sources, targets = end_ranges(edge_type, self.embedding.state.graph.node_types)
        asking, k = self._query(nodes, k, sources)
        is_allowed = torch.zeros(self.num_nodes, dtype=torch.bool)
        is_allowed[targets.start : targets.stop] = self._mask(among, targets)
        score, index = self._recommender.best(
            asking.flatten() + sources.start, k, is_allowed, known
        )
        index = index.where(index < 0, index - targets.start)
        return score.view(*asking.shape, k), index.view(*asking.shape, k)

    @standard_settings()
    def nearest(
        self, u: Nodes, k: int = 10, *, among: Nodes | None = None, include_self: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The nodes with the closest `features`, by a scan. They may be linked already.

        Args:
            u: Node indices.
            k: How many to find for each.
            among: A mask or indices, to which the answers are kept.
            include_self: Whether a node may find itself.

        Returns:
            Euclidean distances and indices, each ``[*u.shape, k]`` and closest first. Where too few
            nodes are left, they are padded with infinity and −1.

        >>> import networkx as nx
        >>> from pyg_gmembed import pretrain
        >>> pretrain(nx.barbell_graph(10, 2)).nearest(0, k=1, among=[5, 20])[1]
        tensor([5])
        """
        asking, k = self._query(u, k, range(self.num_nodes))
        nodes, x = asking.flatten(), self._features
        allowed = self._mask(among, range(self.num_nodes)).nonzero().view(-1)
        found = nearest_rows(x, nodes, allowed, min(k + 1, len(allowed)))
        gap = torch.stack([(x[column] - x[nodes]).norm(dim=1) for column in found.T], 1)
        if not include_self:
            gap.masked_fill_(found == nodes[:, None], torch.inf)
        gap, order = pad(gap, (0, k), value=torch.inf).topk(k, largest=False)
        found = pad(found, (0, k)).gather(1, order).masked_fill(gap.isinf(), -1)
        return gap.view(*asking.shape, k), found.view(*asking.shape, k)

    @training_settings()
    def extend(self, graph: GraphLike, attributes: Any = True) -> Pretrained:
        """A result for a graph that has grown, in that graph's order.

        Old nodes keep their rows exactly. New ones get rows from their own edges and attributes, in
        the old columns. To refresh all rows, use ``pretrain(graph, init=self)``.

        Args:
            graph: The larger graph. Nodes are matched by name, or by index if there are no names.
            attributes: As in `pretrain`, for all nodes. They count only if they did before.

        >>> import networkx as nx
        >>> from pyg_gmembed import pretrain
        >>> pretrain(nx.path_graph(5)).extend(nx.path_graph(6)).features().shape
        torch.Size([6, 128])
        """
        from pyg_gmembed.pretraining._mixtures import with_new_points
        from pyg_gmembed.pretraining._prepared import prepare_like
        from pyg_gmembed.pretraining._recipe import all_features

        old, generator = self.embedding.state, torch.Generator().manual_seed(0)
        new = prepare_like(old, self._record, graph, attributes, generator)
        new_index = new_indices(old, new.graph.names, new.graph.num_nodes)
        require_all(old, new_index, "pretrain")
        old_index = inverted(new_index, new.graph.num_nodes)
        state = with_new_points(old, old_index, new)
        fresh = all_features(state, new.network, new.blocks, self._features.size(1), generator)
        x = aligned(fresh, self._features, old_index, new.network.ties)
        x = with_old_rows(x, self._features, old_index)
        return Pretrained(replace(state, features=x), new.record)

    def save(self, path: str | PathLike[str], bounds: bool = True) -> None:
        """Write one file for `load`, as `Embedding.save` does. It holds the features and edges."""
        self.embedding.save(path, bounds)

    def __repr__(self) -> str:
        return f"Pretrained(num_nodes={self.num_nodes}, dim={self._features.size(1)})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy builds its own caches."""
        return {"embedding": self.embedding, "_record": self._record}

    def _query(self, nodes: Nodes, k: int, within: range) -> tuple[Tensor, int]:
        asking, k = as_nodes(self._local(nodes, within), len(within), "nodes"), as_count(k, "k")
        require_memory(32 * asking.numel() * k, f"An answer with k={k:,}", "Lower 'k'.")
        return asking, k

    def _mask(self, among: Nodes | None, within: range) -> Tensor:
        if among is None:
            return torch.ones(len(within), dtype=torch.bool)
        return as_selection(self._local(among, within), len(within), "among")

    def _local(self, nodes: Nodes, within: range) -> Any:
        """Indices count from the start of a node type, and names are those of the whole graph."""
        found = self.embedding.resolved(nodes)
        return found - within.start if is_named(nodes) else found

    @cached_property
    def _features(self) -> Tensor:
        stored = self.embedding.state.features
        return self._mixture_features if stored is None else stored

    @cached_property
    def _mixture_features(self) -> Tensor:
        return mixture_features(replace(self.embedding.state, features=None), self._links.network)

    @cached_property
    def _links(self) -> Links:
        record = self._record
        network = Network.of_edges(record.edges, record.weights, self.num_nodes, record.directed)
        return Links(network, record.attributes)

    @cached_property
    def _recommender(self) -> Recommender:
        return Recommender(self._links, self.embedding.state.graph.node_types)

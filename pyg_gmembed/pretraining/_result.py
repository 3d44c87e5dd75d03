"""What `pretrain` gives. Opening one does not import PyG."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, pad

from pyg_gmembed._support.checks import Nodes, as_count, as_mask, as_nodes
from pyg_gmembed._support.devices import standard_settings, training_settings
from pyg_gmembed._support.feedback import require_memory, warn
from pyg_gmembed._support.linalg import CHUNK
from pyg_gmembed.distances import GraphLike
from pyg_gmembed.distances.adjacency import Neighborhoods
from pyg_gmembed.distances.lookup import heading_of, is_named, ranked_frame
from pyg_gmembed.embedding import features
from pyg_gmembed.embedding.files import write_embedding
from pyg_gmembed.embedding.state import EmbeddingState
from pyg_gmembed.io.graph import end_ranges
from pyg_gmembed.io.names import NodeNames
from pyg_gmembed.pretraining._input import prepare_like
from pyg_gmembed.pretraining._links import LinkScores, Recommender
from pyg_gmembed.pretraining._recipe import (
    all_features,
    mixture_features,
    nearest_rows,
    with_new_points,
)
from pyg_gmembed.pretraining._record import HubAverseEmbedding, Record

if TYPE_CHECKING:
    import pandas


class Pretrained:
    """Features for a graph's nodes and pairs, and its likeliest new links.

    `pretrain` and `load` give one. It answers no distances: for those, use `fit`. Its methods take
    nodes as those of `Embedding` do.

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
        return features.by_node_type(self.embedding.state, self._features)

    def to_frame(self) -> pandas.DataFrame:
        """The `features` as a pandas table, indexed by the nodes' ids, as in `Embedding.to_frame`.

        >>> import pandas as pd
        >>> from pyg_gmembed import pretrain
        >>> ratings = pd.DataFrame({"user": [1, 1, 2], "item": [1, 2, 2]})
        >>> pretrain(ratings).to_frame().loc["item"].shape
        (2, 128)
        """
        return features.as_frame(self.names, self._features)

    @standard_settings()
    def pair_features(
        self,
        edge_label_index: Nodes,
        edge_type: tuple[str, str, str] | None = None,
        *,
        as_frame: bool = False,
    ) -> Tensor | pandas.DataFrame:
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
            edge_label_index: ``[2, P]`` nodes, or a table with a row for each pair.
            edge_type: For a ``HeteroData``, the edge type whose ends they number.
            as_frame: Whether to return a pandas table with named columns, and a table's own index.

        >>> import networkx as nx
        >>> from pyg_gmembed import pretrain
        >>> pretrain(nx.path_graph(20)).pair_features([[0, 0], [2, 19]]).shape
        torch.Size([2, 20])
        """
        state = self.embedding.state
        ends = features.pairs_of_type(state, self.embedding.lookup, edge_label_index, edge_type)
        if leaked := int(self._known(None).has_edge(ends).sum()):
            warn(
                f"{leaked} of the {ends.size(1)} pairs are edges of the embedded graph, so their "
                "features give their labels away. Split the edges first, and embed only those that "
                "carry no label, as RandomLinkSplit(disjoint_train_ratio=0.3) leaves them."
            )
        cosines = [cosine_similarity(*self._features[part]) for part in ends.split(CHUNK, 1)]
        of_points = features.pair_features(state, self._mixture_features, ends)
        x = torch.cat([of_points, self._links.columns(ends), torch.cat(cosines)[:, None]], 1)
        return features.pair_frame(x, edge_label_index) if as_frame else x

    @standard_settings()
    def recommend(
        self,
        nodes: Nodes,
        k: int = 20,
        *,
        among: Nodes | None = None,
        edge_type: tuple[str, str, str] | None = None,
        unknown: Literal["error", "popular"] = "error",
        as_frame: bool = False,
    ) -> tuple[Tensor, Tensor] | pandas.DataFrame:
        """The likeliest new links from some nodes.

        Links that exist are left out, whatever their weight, but in a directed graph, one that
        answers an arc is new. Where there are two sides, a node gets the other side. In a
        ``HeteroData``, it gets the types to which its own type has links. The first call, or
        `save`, trains a ranker, which takes seconds.

        Args:
            nodes: Those to recommend for. Of two sides, a bare id is on the first, and a column is
                on the one that its heading names.
            k: How many to find for each.
            among: A mask or nodes, to which the answers are kept.
            edge_type: For a ``HeteroData``. Then ``nodes`` are numbered within its source type, and
                ``among`` and the answers within its target type. Only that relation's links are
                left out.
            unknown: With ``"popular"``, an id that the graph lacks gets the nodes with most links.
            as_frame: Whether to return a pandas table with the ids, ``rank`` and ``score``. It has
                each of the ``nodes`` once. Two sides stand under their own headings, and other
                nodes under ``source`` and ``target``.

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
        if unknown not in ("error", "popular"):
            raise ValueError(f"'unknown' must be 'error' or 'popular', not {unknown!r}.")
        known = self._known(None if edge_type is None else tuple(edge_type))
        strangers: dict[Any, int] | None = {} if unknown == "popular" else None
        if edge_type is None:
            asking, is_allowed, sides = self._across_sides(nodes, among, strangers)
            targets = range(self.num_nodes)
        else:
            sources, targets = end_ranges(edge_type, self.embedding.state.graph.node_types)
            asking, is_allowed = self._within_types(nodes, among, sources, targets)
            sides = None
        k = self._checked_k(k, asking)
        distinct, row = asking.unique(return_inverse=True)
        members = distinct[distinct < self.num_nodes]
        score, index = self._recommender.best(members, k, is_allowed, known)
        if strangers:
            side = list(self.names.id_types).index(sides[0]) if sides else 0
            popular = self._recommender.popular(side, k, is_allowed)
            rows = (own.expand(len(strangers), k) for own in popular)
            score, index = map(torch.cat, zip((score, index), rows, strict=True))
        score, index = score[row], index[row]
        if as_frame:
            return ranked_frame(self.names, asking, index, {"score": score}, sides, strangers or ())
        return score, index.where(index < 0, index - targets.start)

    @standard_settings()
    def nearest(
        self,
        u: Nodes,
        k: int = 10,
        *,
        among: Nodes | None = None,
        include_self: bool = False,
        as_frame: bool = False,
    ) -> tuple[Tensor, Tensor] | pandas.DataFrame:
        """The nodes with the closest `features`, by a scan. They may be linked already.

        Args:
            u: Nodes.
            k: How many to find for each.
            among: A mask or nodes, to which the answers are kept.
            include_self: Whether a node may find itself.
            as_frame: Whether to return a pandas table, as `Embedding.nearest` does.

        Returns:
            Euclidean distances and indices, each ``[*u.shape, k]`` and closest first. Where too few
            nodes are left, they are padded with infinity and −1.

        >>> import networkx as nx
        >>> from pyg_gmembed import pretrain
        >>> pretrain(nx.barbell_graph(10, 2)).nearest(0, k=1, among=[5, 20])[1]
        tensor([5])
        """
        asking = self.embedding.lookup.indices(u, "u")
        k = self._checked_k(k, asking)
        nodes, x = asking.flatten(), self._features
        allowed = self._mask(among).nonzero().view(-1)
        found = nearest_rows(x, nodes, allowed, min(k + 1, len(allowed)))
        gap = torch.stack([(x[column] - x[nodes]).norm(dim=1) for column in found.T], 1)
        if not include_self:
            gap.masked_fill_(found == nodes[:, None], torch.inf)
        gap, order = pad(gap, (0, k), value=torch.inf).topk(k, largest=False)
        found = pad(found, (0, k)).gather(1, order).masked_fill(gap.isinf(), -1)
        if as_frame:
            return ranked_frame(self.names, asking, found, {"distance": gap})
        return gap.view(*asking.shape, k), found.view(*asking.shape, k)

    @training_settings()
    def extend(
        self, graph: GraphLike, attributes: Any = True, *, append: bool | None = None
    ) -> Pretrained:
        """A result for a graph that has grown, in that graph's order.

        Old nodes keep their rows exactly. New ones get rows from their own edges and attributes, in
        the old columns. To refresh all rows, use ``pretrain(graph, init=self)``.

        Args:
            graph: The larger graph. Nodes are matched by name, or by index if there are no names.
            attributes: As in `pretrain`, for all nodes. They count only if they did before.
                With ``append``, the saved ones serve if none are given.
            append: True if ``graph`` has only new rows, which join the saved edges. Weights add up,
                and each side's new nodes follow its old ones.

        >>> import networkx as nx
        >>> from pyg_gmembed import pretrain
        >>> pretrain(nx.path_graph(5)).extend(nx.path_graph(6)).features().shape
        torch.Size([6, 128])
        """

        old, generator = self.embedding.state, torch.Generator().manual_seed(0)
        new, new_index = prepare_like(
            old, self._record, graph, attributes, append, generator, keeps_rows=True
        )
        features.require_all(old, new_index, "pretrain")
        old_index = features.inverted(new_index, new.graph.num_nodes)
        state = with_new_points(old, old_index, new.graph, new.network)
        fresh = all_features(state, new.network, new.blocks, self._features.size(1), generator)
        x = features.aligned(fresh, self._features, old_index, new.network.positive)
        x = features.with_old_rows(x, self._features, old_index)
        return Pretrained(
            replace(state, features=x), new.record._replace(ranker=self._record.ranker)
        )

    def save(self, path: str | PathLike[str], bounds: bool = True) -> None:
        """Write one file for `load`, as `Embedding.save` does.

        It holds the features, the edges and the ranker of `recommend`.
        """
        record = self._record._replace(ranker=self._recommender.ranker)
        write_embedding(self.embedding.state, path, bounds, record._asdict())

    def __repr__(self) -> str:
        return f"Pretrained(num_nodes={self.num_nodes}, dim={self._features.size(1)})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy builds its own caches."""
        return {"embedding": self.embedding, "_record": self._record}

    def _checked_k(self, k: int, asking: Tensor) -> int:
        k = as_count(k, "k")
        require_memory(32 * asking.numel() * k, f"An answer with k={k:,}", "Lower 'k'.")
        return k

    def _mask(self, among: Nodes | None, side: str | None = None) -> Tensor:
        if among is None:
            return torch.ones(self.num_nodes, dtype=torch.bool)
        return self.embedding.lookup.selection(among, "among", side)

    def _across_sides(
        self, nodes: Nodes, among: Nodes | None, strangers: dict[Any, int] | None
    ) -> tuple[Tensor, Tensor, list[str] | None]:
        """Who asks and who may be found. If all ask from one side, also it and the other."""
        lookup, names = self.embedding.lookup, self.embedding.state.graph.names
        if names is None or not names.is_two_sided:
            return lookup.indices(nodes, "nodes", None, strangers), self._mask(among), None
        first, second = names.id_types
        side = lookup.side_of(heading_of(nodes)) or first
        asking = lookup.indices(nodes, "nodes", side, strangers)
        on_second = asking[asking < self.num_nodes] >= names.sides[second].start
        used = {second if own else first for own in on_second.unique().tolist()}
        for stranger in strangers or ():
            if str(stranger).startswith(second if side == first else first):
                raise KeyError(f"There is no node {stranger!r}. Ask for its side in a column.")
        if strangers or not used:
            used.add(side)
        if len(used) > 1:
            return asking, self._mask(among), None
        sides = [first, second] if first in used else [second, first]
        return asking, self._mask(among, sides[1]), sides

    def _within_types(
        self, nodes: Nodes, among: Nodes | None, sources: range, targets: range
    ) -> tuple[Tensor, Tensor]:
        """Who asks and who may be found, where indices count from the start of a node type."""

        def local(given: Nodes, own: range) -> Any:
            return self.index(given) - own.start if is_named(given) else given

        is_allowed = torch.zeros(self.num_nodes, dtype=torch.bool)
        wanted = True if among is None else as_mask(local(among, targets), len(targets), "among")
        is_allowed[targets.start : targets.stop] = wanted
        return sources.start + as_nodes(local(nodes, sources), len(sources), "nodes"), is_allowed

    def _known(self, edge_type: tuple[str, ...] | None) -> Neighborhoods:
        """The links that exist, of one relation or of all."""
        if edge_type not in self._known_by_type:
            self._known_by_type[edge_type] = self._record.links_of(edge_type, self.num_nodes)
        return self._known_by_type[edge_type]

    @cached_property
    def _known_by_type(self) -> dict[tuple[str, ...] | None, Neighborhoods]:
        return {}

    @cached_property
    def _features(self) -> Tensor:
        stored = self.embedding.state.features
        return self._mixture_features if stored is None else stored

    @cached_property
    def _mixture_features(self) -> Tensor:
        return mixture_features(replace(self.embedding.state, features=None), self._links.network)

    @cached_property
    def _links(self) -> LinkScores:
        record = self._record
        return LinkScores(record.links.network(self.num_nodes, record.directed), record.attributes)

    @cached_property
    def _recommender(self) -> Recommender:
        names = self.embedding.state.graph.names
        counts = list(map(len, names.sides.values())) if names else [self.num_nodes]
        return Recommender(self._links, counts, self._record.ranker)

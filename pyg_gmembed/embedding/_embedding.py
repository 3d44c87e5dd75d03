"""A fitted embedding."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor

from pyg_gmembed._support.checks import Nodes, Numbers, as_count
from pyg_gmembed._support.devices import on_cpu, standard_settings
from pyg_gmembed._support.feedback import require_memory
from pyg_gmembed.distances import Distances, GraphLike, as_distances
from pyg_gmembed.distances.lookup import NodeLookup, ranked_frame
from pyg_gmembed.embedding import features
from pyg_gmembed.embedding.calibration import calibrated_rule, state_of_points
from pyg_gmembed.embedding.files import write_embedding
from pyg_gmembed.embedding.nearest import NearestNodes
from pyg_gmembed.embedding.report import evaluate
from pyg_gmembed.embedding.scored_pairs import Selection
from pyg_gmembed.embedding.state import EmbeddingState, SinglePair, blocks
from pyg_gmembed.embedding.warm_start import extended, place
from pyg_gmembed.io.graph import LENGTH_ATTR
from pyg_gmembed.io.names import NodeNames
from pyg_gmembed.nn import DistanceDecoder, LandmarkEncoder
from pyg_gmembed.spaces import Points, Space

if TYPE_CHECKING:
    import pandas


class Embedding:
    """A point for each node, a table of landmark distances and the graph's arcs, for distances.

    `fit`, `load` and `from_points` give one, on the CPU. Wherever a method asks for nodes, it
    takes the graph's own ids, alone or in lists, arrays or columns. A torch tensor holds indices.
    So do plain integers, unless the graph's ids are integers. The nodes of a ``HeteroData`` are
    numbered type by type, and have names such as ``"author:3"``.

    >>> import networkx as nx
    >>> line = Embedding.from_points(torch.arange(5.0).view(5, 1), nx.path_graph(5))
    >>> line
    Embedding(num_nodes=5, space=Normed(dim=1, p=2.0))
    """

    def __init__(self, state: EmbeddingState, num_moved: int = 0) -> None:
        self.state = state
        """@private"""

        self.num_moved = num_moved
        """In a result of `extend`, how many old nodes' landmark distances changed."""

    @classmethod
    @standard_settings()
    def from_points(
        cls,
        z: Points,
        graph: GraphLike,
        decoder: DistanceDecoder | None = None,
        *,
        holdout: int | None = None,
        length_attr: str | None = LENGTH_ATTR,
        directed: bool | None = None,
    ) -> Embedding:
        """Give any model's points the report, `nearest`, the bounds, the plots and `save`.

        Pass ``clamp=False`` to judge the model without the landmarks' help. The result has no
        encoder, so it cannot `encode`, `extend` or serve as ``init``.

        Args:
            z: One point for each node: ``[N]`` mixtures or ``[N, F]`` vectors. They are copied.
            graph: Whatever `fit` takes.
            decoder: The decoder that they were trained with. By default the estimate is MW2, or
                the Euclidean distance, times the factor with the least mean error on this graph.
            holdout: The seed with which a loader or transform kept pairs out of training. The
                report then scores those, and otherwise all pairs.
            length_attr: As in `fit`.
            directed: As in `fit`.

        >>> import networkx as nx
        >>> line = Embedding.from_points(torch.arange(0.0, 50, 10).view(5, 1), nx.path_graph(5))
        >>> line.distance(0, 4).round()
        tensor(4.)
        """

        distances = as_distances(graph, length_attr, directed)
        unit = getattr(graph, "distance_unit", None)
        return cls(state_of_points(z, distances, decoder, holdout, unit))

    @property
    def num_nodes(self) -> int:
        """The number of nodes, N."""
        return len(self.state.raw)

    @property
    def directed(self) -> bool:
        """Whether distances follow the edges' direction."""
        return self.state.landmarks.directed

    @property
    def points(self) -> Points:
        """The N points: a `GaussianMixture` in a mixture space, and a tensor in the others."""
        return self.state.points

    @property
    def names(self) -> NodeNames:
        """A list of the nodes' names, or of their indices as text. The padding −1 gives None."""
        return self.lookup.names

    @cached_property
    def lookup(self) -> NodeLookup:
        """@private"""
        return NodeLookup(self.state.graph.names, self.num_nodes)

    @property
    def space(self) -> Space:
        """Where the points live."""
        return self.decoder.space

    @property
    def encoder(self) -> LandmarkEncoder:
        """The network from landmark distances to points.

        After refinement it only imitates `points`, so use `encode` for new nodes.
        """
        return self.state.require_encoder()

    @property
    def decoder(self) -> DistanceDecoder:
        """What turns pairs of points into estimates."""
        return self.state.decoder

    @property
    def component(self) -> Tensor:
        """``[N]``: each node's connected component, whatever the direction."""
        return self.state.component

    @property
    def component_scale(self) -> Tensor:
        """``[components]``: a factor on `decoder`'s estimates: 1, unless lengths differ widely."""
        return self.state.landmarks.scale

    @property
    def landmarks(self) -> Tensor:
        """``[components, L]``: each component's landmarks, padded with −1.

        In a directed graph each stands twice: for the distances from it, then for those to it.
        """
        return self.state.landmarks.nodes

    @property
    def landmark_dist(self) -> Tensor | None:
        """``[N, L]`` float32 distances to those landmarks, or None if saved without bounds."""
        dist = self.state.landmarks.dist
        return None if dist is None else dist.float()

    @property
    def fingerprint(self) -> str:
        """What tells the embedded graph from others."""
        return self.state.graph.fingerprint

    @property
    def losses(self) -> Tensor:
        """The loss at each step of training, without the ranking term."""
        return self.state.history.losses

    def index(self, names: Any) -> Tensor:
        """The indices of nodes, by their ids or names. An unknown one is a `KeyError`.

        A tuple that labels a node, as on a networkx grid, is one id.

        Args:
            names: One id or name, or a sequence or a column of them. Even a tensor holds ids here.

        >>> import networkx as nx
        >>> Embedding.from_points(torch.eye(3), nx.path_graph("abc")).index(["c", "a"])
        tensor([2, 0])
        """
        return self.lookup.find(names)

    def distance(self, u: Nodes, v: Nodes, clamp: bool = True) -> Tensor:
        """The best answer from u to v in the graph's units, and infinity where no path leads.

        It lies within the `bounds`, which close for pairs within two hops. Elsewhere it is a
        bound or the points' estimate, by a rule that was chosen for this graph. Without the
        landmark table, it is that estimate. `GraphDistances` is exact for all pairs.

        Args:
            u: Nodes. Two single ones take a short path to the same result.
            v: Nodes that broadcast with ``u``. ``distance(u[:, None], v)`` is a whole
                table, and takes no memory beyond itself and a fixed block.
            clamp: True applies that rule, and False gives the estimate from the points alone.

        Returns:
            The distances, in the shape to which ``u`` and ``v`` broadcast.

        >>> import networkx as nx
        >>> line = Embedding.from_points(torch.arange(5.0).view(5, 1), nx.path_graph(5))
        >>> line.distance([[0], [1]], [3, 4]).round()
        tensor([[3., 4.],
                [2., 3.]])
        """
        lookup, single = self.lookup, self._single_pair
        a, b = lookup.index(u), lookup.index(v)
        if single.is_usable and lookup.is_index(a) and lookup.is_index(b) and a != b:
            return single.answer(a, b, clamp)
        with on_cpu():
            first, second = self.lookup.broadcast(u, v)
            out = torch.empty(first.shape, dtype=self.decoder.unit.dtype)
            for ends, span in blocks(first, second):
                out.view(-1)[span] = self.state.answer(ends, clamp)
        return out

    @on_cpu()
    def bounds(self, u: Nodes, v: Nodes) -> tuple[Tensor, Tensor]:
        """Certain bounds on the true distances, from the landmarks.

        A search closes them for pairs within two hops, unless the graph has lengths and a mean
        degree above 512.

        For a matrix that breaks the triangle inequality, they are widened until they hold.

        Args:
            u: Nodes.
            v: Nodes that broadcast with ``u``.

        Returns:
            The lower and the upper bounds, each in the shape to which ``u`` and ``v`` broadcast.

        >>> import networkx as nx
        >>> Embedding.from_points(torch.rand(5, 1), nx.path_graph(5)).bounds(0, 3)
        (tensor(3.), tensor(3.))
        """
        first, second = self.lookup.broadcast(u, v)
        lower = torch.empty(first.shape, dtype=torch.float32)
        upper = torch.empty_like(lower)
        for ends, span in blocks(first, second):
            lower.view(-1)[span], upper.view(-1)[span] = self.state.bounds(ends)
        return lower, upper

    @on_cpu()
    def nearest(
        self,
        u: Nodes,
        k: int = 10,
        *,
        among: Nodes | None = None,
        include_self: bool = False,
        incoming: bool = False,
        clamp: bool = True,
        as_frame: bool = False,
    ) -> tuple[Tensor, Tensor] | pandas.DataFrame:
        """The nodes that lie closest, by an exact search of the graph.

        An embedding of a matrix, or from a file without the arcs, ranks the closest points and the
        nodes with the shortest paths through a landmark. Its first call builds an index.

        Args:
            u: Nodes.
            k: How many to find for each.
            among: A mask or nodes, to which the answers are kept.
            include_self: Whether a node may find itself, as a customer who stands at a depot does.
            incoming: Whether the distances run to ``u``, as from the depot that reaches it soonest.
                It matters only in a directed graph.
            clamp: False goes by the points alone, and gives just what a full scan of them would.
            as_frame: Whether to return a pandas table with the nodes' ids, in the columns
                ``source``, ``target``, ``rank`` and ``distance``.

        Returns:
            Their distances and indices, each ``[*u.shape, k]`` and closest first. Where
            paths lead to too few, they are padded with infinity and −1.

        >>> import networkx as nx
        >>> line = Embedding.from_points(torch.arange(5.0).view(5, 1), nx.path_graph(5))
        >>> line.nearest(0, k=2, among=[2, 3, 4])[1]
        tensor([2, 3])
        """
        k = as_count(k, "k")
        nodes = self.lookup.indices(u, "u")
        if k > self.num_nodes:
            require_memory(128 * nodes.numel() * k, f"Padding to k={k:,}", "Lower 'k'.")
        mask, exact = self._mask(among, "among"), self.state.exact
        if clamp and exact is not None:
            options = {"include_self": include_self, "incoming": incoming}
            true, found = exact.nearest(nodes, k, among=mask, **options)
            answer = true.to(self.decoder.unit.dtype)
        else:
            index = self._index_among(mask, incoming and self.directed)
            answer, found = index.find(nodes.flatten(), k, clamp, include_self)
        if as_frame:
            return ranked_frame(self.names, nodes, found, {"distance": answer})
        return answer.view(*nodes.shape, k), found.view(*nodes.shape, k)

    def features(self) -> Tensor | dict[str, Tensor]:
        """A vector for each node, as input to another model. Those of `pretrain` are better.

        They are the points' coordinates, partly whitened. Each component lies around a centre of
        its own. After `extend` or ``init=``, the columns keep their meaning, and `extend` keeps the
        old rows as they are.

        Returns:
            ``[N, F]`` with F ≤ 128, in centred columns and rows of about unit length. For a
            ``HeteroData``, a dict with each node type's rows.

        >>> import networkx as nx
        >>> Embedding.from_points(torch.rand(5, 3), nx.path_graph(5)).features().shape
        torch.Size([5, 3])
        """
        return features.by_node_type(self.state, self._node_features)

    def to_frame(self) -> pandas.DataFrame:
        """The `features` as a pandas table, indexed by the nodes' ids in their own type.

        Where a graph has two sides or several node types, the index has a first level for those,
        so ``frame.loc["user"]`` is one side's table.

        >>> import networkx as nx
        >>> line = Embedding.from_points(torch.eye(3), nx.path_graph([30, 10, 20]))
        >>> line.to_frame().index.tolist()
        [30, 10, 20]
        """
        return features.as_frame(self.names, self._node_features)

    def pair_features(
        self,
        edge_label_index: Nodes,
        edge_type: tuple[str, str, str] | None = None,
        *,
        as_frame: bool = False,
    ) -> Tensor | pandas.DataFrame:
        """The first five columns of `pyg_gmembed.pretraining.Pretrained.pair_features`.

        Args:
            edge_label_index: ``[2, P]`` nodes, or a table with a row for each pair.
            edge_type: For a ``HeteroData``, the edge type whose ends they number.
            as_frame: Whether to return a pandas table with named columns, and a table's own index.

        >>> import networkx as nx
        >>> Embedding.from_points(torch.eye(3), nx.path_graph(3)).pair_features([[0], [2]]).shape
        torch.Size([1, 5])
        """
        ends = features.pairs_of_type(self.state, self.lookup, edge_label_index, edge_type)
        x = features.pair_features(self.state, self._node_features, ends)
        return features.pair_frame(x, edge_label_index) if as_frame else x

    @standard_settings()
    def encode(self, landmark_dist: Numbers, component: int | Tensor | None = None) -> Points:
        """Points for new nodes.

        Args:
            landmark_dist: ``[M, L]`` distances to a component's `landmarks`, with −1 for no path.
            component: That component, or one for each row. By default the largest.

        Returns:
            M points that `decoder` can compare with `points`.

        >>> import networkx as nx
        >>> from pyg_gmembed import fit
        >>> line = fit(nx.path_graph(5), num_landmarks=2, steps=100)
        >>> line.encode([[1.5, 2.5]])
        GaussianMixture(shape=[1], num_components=5, dim=1)
        """

        rows = torch.as_tensor(landmark_dist).detach().to("cpu", torch.float32)
        if rows.shape[1:] != self.landmarks.shape[1:] or not rows.isfinite().all():
            raise ValueError(
                f"Expected finite distances of shape [M, {self.landmarks.size(1)}], with −1 for "
                f"no path, not of shape {list(rows.shape)}."
            )
        if component is None:
            component = self.component.bincount().argmax()
        owner = torch.as_tensor(component)
        if ((owner < 0) | (owner >= len(self.landmarks))).any():
            raise IndexError(f"'component' must be from 0 to {len(self.landmarks) - 1}.")
        owner = owner.expand(len(rows))
        rows = (rows / self.component_scale[owner, None]).masked_fill(rows < 0, -1)
        with torch.no_grad():
            return self.space.project(place(self.state, rows, owner))

    @standard_settings()
    def extend(self, graph: GraphLike) -> Embedding:
        """A new embedding of a graph that has grown, in that graph's order, without training.

        Nodes are matched by name, or by index if there are no names. Old ones keep their points,
        unless their component has joined a larger one. The others are placed as `encode` does. The
        bounds hold for the new graph, so answers follow a shortcut that the landmarks can see. If
        one changes old nodes' landmark distances, ``num_moved`` and a warning say how many.

        Args:
            graph: The larger graph, as `fit` takes it. It gets this one's direction, sides and
                type of ids.

        >>> import networkx as nx
        >>> from pyg_gmembed import fit
        >>> line = fit(nx.path_graph(5), num_landmarks=2, steps=100)
        >>> line.extend(nx.path_graph(6)).num_nodes
        6
        """

        distances = self.state.graph.later_distances(graph)
        state, num_moved = extended(self.state, distances)
        state = features.with_features_of(self.state, state, distances, keeps_rows=True)
        return Embedding(replace(state, rule=calibrated_rule(state, distances)), num_moved)

    @standard_settings()
    def evaluate(
        self,
        graph: GraphLike,
        pairs: Literal["held out", "all"] | Nodes = "held out",
        *,
        nodes: Nodes | None = None,
        among: Nodes | None = None,
        ranking: bool = True,
        clamp: bool = True,
    ) -> dict[str, Any]:
        """Score the embedding against its graph. docs/concepts.md lists the report's entries.

        Args:
            graph: The graph that was embedded. Another one is an error.
            pairs: ``"held out"`` scores pairs that training did not see, or all where most
                components are too small to have any. ``"all"`` scores every pair, or a sample above
                34 million. ``[2, P]`` nodes or a table score those pairs, as often as they are
                listed. The report's ``"pairs"`` says which it was.
            nodes: A mask or nodes. Only pairs with an end among them count.
            among: A mask or nodes. Only pairs with both ends among them count.
            ranking: Whether to compute ``"map"``, which takes longest.
            clamp: False scores the points alone, as is right for comparing models.

        Returns:
            The report, as a dict of plain values.

        >>> import networkx as nx
        >>> line = Embedding.from_points(torch.arange(5.0).view(5, 1), nx.path_graph(5))
        >>> report = line.evaluate(nx.path_graph(5))
        >>> report["pairs"], report["num_pairs"], round(report["mean_distortion"], 3)
        ('all', 10, 0.0)
        """

        if isinstance(pairs, str) and pairs not in ("held out", "all"):
            raise ValueError(f"'pairs' must be 'held out', 'all' or node indices, not {pairs!r}.")
        distances = self.distances_of(graph)
        selection = Selection(
            held_out=isinstance(pairs, str) and pairs == "held out",
            given=None if isinstance(pairs, str) else self.lookup.pairs(pairs, "pairs"),
            nodes=self._mask(nodes, "nodes"),
            among=self._mask(among, "among"),
        )
        index = self._index_among(selection.among).points if ranking else None
        return evaluate(self.state, distances, index, selection, clamp)

    def save(self, path: str | PathLike[str], bounds: bool = True) -> None:
        """Write one file, which replaces an old one only once it is whole.

        Args:
            path: The file, which `load` opens.
            bounds: False leaves out the landmark table and the graph's edges, which the file
                otherwise holds. Answers then come from the points alone. `bounds` and `extend` need
                the table. So does `encode` after refinement, up to 100,000 nodes.
        """
        write_embedding(self.state, path, bounds)

    def distances_of(self, graph: GraphLike) -> Distances:
        """@private The true distances of the embedded graph, in the embedding's order."""

        record = self.state.graph
        distances = as_distances(graph, record.length_attr, record.directed, record.names)
        self.state.require_graph(distances)
        return distances

    def __repr__(self) -> str:
        return f"{type(self).__name__}(num_nodes={self.num_nodes}, space={self.space})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy builds its own caches."""
        kept = (name for name in vars(self) if not hasattr(type(self), name))
        return {name: vars(self)[name] for name in kept}

    @cached_property
    def _node_features(self) -> Tensor:
        return features.node_features(self.state)

    @cached_property
    def _single_pair(self) -> SinglePair:
        return SinglePair(self.state)

    @cached_property
    def _whole_indices(self) -> dict[bool, NearestNodes]:
        return {}

    def _index_among(self, among: Tensor | None, incoming: bool = False) -> NearestNodes:

        kept = self._whole_indices if among is None else {}
        if incoming not in kept:
            kept[incoming] = NearestNodes(self.state, among, incoming)
        return kept[incoming]

    def _mask(self, nodes: Nodes | None, name: str) -> Tensor | None:
        return None if nodes is None else self.lookup.selection(nodes, name)

"""A fitted embedding.

Methods that need a graph or training import those when they are called, so that a query does not
wait for PyG.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor

from pyg_gmembed._graphs import LENGTH_ATTR
from pyg_gmembed._storage.contents import Contents
from pyg_gmembed._storage.embedding_file import load_contents, save_contents
from pyg_gmembed._storage.names import NodeNames
from pyg_gmembed._support.checks import check_sizes
from pyg_gmembed._support.indices import Nodes, Numbers, as_mask, as_nodes, as_pairs
from pyg_gmembed._support.integers import python_integers
from pyg_gmembed._support.memory import require_memory
from pyg_gmembed.embedding import _features
from pyg_gmembed.embedding._queries import SinglePair, blocks
from pyg_gmembed.nn import DistanceDecoder, LandmarkEncoder
from pyg_gmembed.spaces import Points, Space

if TYPE_CHECKING:
    from pyg_gmembed._evaluation.point_index import PointIndex
    from pyg_gmembed._input import GraphLike
    from pyg_gmembed.distances import Distances


class Embedding:
    """A point for each node, on the CPU. `fit`, `pretrain`, `load` and `from_points` give one.

    Methods take node indices, as numbers, lists or tensors. `index` finds them from names. The
    nodes of a ``HeteroData`` are numbered type by type, and have names such as ``"author:3"``.

    >>> import networkx as nx
    >>> line = Embedding.from_points(torch.arange(5.0).view(5, 1), nx.path_graph(5))
    >>> line
    Embedding(num_nodes=5, space=Normed(dim=1, p=2.0))
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self.num_moved = 0
        """In a result of `extend`, how many old nodes' landmark distances changed."""

    @classmethod
    @python_integers
    def from_points(
        cls,
        z: Points,
        graph: GraphLike,
        decoder: DistanceDecoder | None = None,
        *,
        holdout: int | None = None,
        length_attr: str | None = LENGTH_ATTR,
    ) -> Embedding:
        """Give any model's points the report, `nearest`, the bounds, the plots and `save`.

        The result has no encoder, so it cannot `encode`, `extend` or serve as ``init``.

        Args:
            z: One point for each node: ``[N]`` mixtures or ``[N, F]`` vectors. They are copied.
            graph: Whatever `fit` takes.
            decoder: The decoder that they were trained with. By default the estimate is MW2, or
                the Euclidean distance, times the factor with the least mean error on this graph.
            holdout: The seed with which a loader or transform kept pairs out of training. The
                report then scores those, and otherwise all pairs.
            length_attr: As in `fit`.

        >>> import networkx as nx
        >>> line = Embedding.from_points(torch.arange(0.0, 50, 10).view(5, 1), nx.path_graph(5))
        >>> line.distance(0, 4).round()
        tensor(4.)
        """
        from pyg_gmembed._input import as_distances, length_attr_of
        from pyg_gmembed.embedding._given import given_contents

        distances = as_distances(graph, length_attr, warn=True)
        length_attr = length_attr_of(graph, length_attr)
        unit = getattr(graph, "distance_unit", None)
        return cls(given_contents(z, distances, decoder, holdout, length_attr, unit))

    @property
    def num_nodes(self) -> int:
        """The number of nodes, N."""
        return len(self._contents.raw)

    @property
    def points(self) -> Points:
        """The N points: a `GaussianMixture` in a mixture space, and a tensor in the others."""
        return self._contents.points

    @cached_property
    def names(self) -> Sequence[str]:
        """The nodes' names. A graph without any has its indices as text."""
        return self._contents.names or [str(k) for k in range(self.num_nodes)]

    @property
    def space(self) -> Space:
        """Where the points live."""
        return self.decoder.space

    @property
    def encoder(self) -> LandmarkEncoder:
        """The network from landmark distances to points.

        After refinement it only imitates `points`, so use `encode` for new nodes.
        """
        return self._contents.require_encoder()

    @property
    def decoder(self) -> DistanceDecoder:
        """What turns pairs of points into estimates."""
        return self._contents.decoder

    @property
    def component(self) -> Tensor:
        """``[N]``: each node's connected component."""
        return self._contents.component

    @property
    def landmarks(self) -> Tensor:
        """``[components, L]``: each component's landmarks, padded with −1."""
        return self._contents.landmarks

    @property
    def landmark_dist(self) -> Tensor | None:
        """``[N, L]`` float32 distances to those landmarks, or None if saved without bounds."""
        return None if self._contents.table is None else self._contents.table.float()

    @property
    def fingerprint(self) -> str:
        """What tells the embedded graph from others."""
        return self._contents.fingerprint

    @property
    def losses(self) -> Tensor:
        """The loss at each step of training, without the ranking term."""
        return self._contents.losses

    def index(self, names: Any) -> Tensor:
        """The indices of named nodes. An unknown name is a `KeyError` with suggestions.

        Names are compared as text. A tuple that names a node, as on a networkx grid, is one name.

        Args:
            names: One name, or a sequence of them.

        >>> import networkx as nx
        >>> Embedding.from_points(torch.eye(3), nx.path_graph("abc")).index(["c", "a"])
        tensor([2, 0])
        """
        return self._names.index(names)

    def distance(self, u: Nodes, v: Nodes, clamp: bool = False) -> Tensor:
        """Estimated distances in the graph's units, and infinity across components.

        After `pretrain`, they are in hub-averse lengths, and a warning says so.

        Args:
            u: Node indices. Two plain integers take a short path to the same result.
            v: Node indices that broadcast with ``u``. ``distance(u[:, None], v)`` is a whole
                table, and takes no memory beyond itself and a fixed block.
            clamp: Whether to confine the estimates to the `bounds`.

        Returns:
            The estimates, in the shape to which ``u`` and ``v`` broadcast.

        >>> import networkx as nx
        >>> line = Embedding.from_points(torch.arange(5.0).view(5, 1), nx.path_graph(5))
        >>> line.distance([[0], [1]], [3, 4]).round()
        tensor([[3., 4.],
                [2., 3.]])
        """
        if not clamp and self._single_pair.serves(u, v):
            return self._single_pair.estimate(u, v)
        first, second = self._pairs(u, v)
        out = torch.empty(first.shape, dtype=self.decoder.unit.dtype, device="cpu")
        for ends, span in blocks(first, second):
            estimate = self._contents.estimate(ends)
            out.view(-1)[span] = estimate.clamp(*self._contents.bounds(ends)) if clamp else estimate
        return out

    def bounds(self, u: Nodes, v: Nodes) -> tuple[Tensor, Tensor]:
        """Certain bounds on the true distances, from the landmarks.

        For a matrix that breaks the triangle inequality, they are widened until they hold.

        Args:
            u: Node indices.
            v: Node indices that broadcast with ``u``.

        Returns:
            The lower and the upper bounds, each in the shape to which ``u`` and ``v`` broadcast.

        >>> import networkx as nx
        >>> Embedding.from_points(torch.rand(5, 1), nx.path_graph(5)).bounds(0, 3)
        (tensor(3.), tensor(3.))
        """
        first, second = self._pairs(u, v)
        lower = torch.empty(first.shape, dtype=torch.float32, device="cpu")
        upper = torch.empty_like(lower)
        for ends, span in blocks(first, second):
            lower.view(-1)[span], upper.view(-1)[span] = self._contents.bounds(ends)
        return lower, upper

    def nearest(
        self, u: Nodes, k: int = 10, *, among: Nodes | None = None
    ) -> tuple[Tensor, Tensor]:
        """The other nodes whose points lie closest.

        The result is that of a full scan. The first call builds an index.

        Args:
            u: Node indices.
            k: How many to find for each.
            among: A mask or indices, to which the answers are kept. It costs an index of its own.

        Returns:
            The estimates and the indices, each ``[*u.shape, k]`` and closest first. A component
            with too few nodes pads them with infinity and −1.

        >>> import networkx as nx
        >>> line = Embedding.from_points(torch.arange(5.0).view(5, 1), nx.path_graph(5))
        >>> line.nearest(0, k=2, among=[2, 3, 4])[1]
        tensor([2, 3])
        """
        check_sizes(k=k)
        nodes = as_nodes(u, self.num_nodes, "u")
        if k > self.num_nodes:
            require_memory(64 * nodes.numel() * int(k), f"Padding to k={k:,}", "Lower 'k'.")
        index = self._index_among(self._mask(among, "among"))
        found = index.nearest(nodes.reshape(-1), k).view(*nodes.shape, k)
        estimate = self.distance(nodes.unsqueeze(-1), found.clamp(min=0))
        return estimate.masked_fill(found < 0, torch.inf), found

    def features(self) -> Tensor | dict[str, Tensor]:
        """A vector for each node, as input to another model. Those after `pretrain` are the best.

        They are the points' coordinates, to which a result of `pretrain` adds their neighbourhood
        means. They are then partly whitened. Each component lies around a centre of its own.

        Returns:
            ``[N, F]`` with F ≤ 128, in centred columns and rows of about unit length. For a
            ``HeteroData``, a dict with each node type's rows.

        >>> import networkx as nx
        >>> from pyg_gmembed import pretrain
        >>> x = pretrain(nx.barbell_graph(10, 2)).features()
        >>> bool(x[0] @ x[1] > 0 > x[0] @ x[21])
        True
        """
        x = self._node_features.clone()
        counts = self._contents.node_types
        if counts is None:
            return x
        return dict(zip(counts, x.split(list(counts.values())), strict=True))

    def pair_features(
        self, edge_label_index: Nodes, edge_type: tuple[str, str, str] | None = None
    ) -> Tensor:
        """A vector for each pair of nodes, as input to a link predictor. Every entry is finite.

        Embed only edges that carry no label, or the features give the labels away. After
        `pretrain`, a pair that is an edge of the embedded graph gets a warning.

        | Column | Content |
        |---|---|
        | 0 | log(0.01 + e / (e + u)), for the estimate e and the decoder's unit u |
        | 1, 2 | log(0.01 + the distance) between the two nodes' `features`, and their cosine |
        | 3, 4 | Across components, 1 and the logarithm of the smaller one's size. Otherwise 0. |
        | 5, 6, 7 | log(1 + x) of the lower degree, the higher, and the Adamic–Adar index |

        Args:
            edge_label_index: ``[2, P]`` node indices.
            edge_type: For a ``HeteroData``, the edge type whose ends they number.

        Returns:
            ``[P, 8]`` after `pretrain`. Other embeddings keep no edges, and give the first 5.

        >>> import networkx as nx
        >>> from pyg_gmembed import pretrain
        >>> pretrain(nx.path_graph(20)).pair_features([[0, 0], [2, 19]]).shape
        torch.Size([2, 8])
        """
        from pyg_gmembed._graphs.hetero import typed_pairs

        ends = as_pairs(edge_label_index, self.num_nodes, "edge_label_index")
        if edge_type is not None or self._contents.node_types is not None:
            ends = typed_pairs(ends, edge_type, self._contents.node_types or {})
        return _features.pair_features(self._contents, self._node_features, ends)

    def encode(self, landmark_dist: Numbers, component: int | Tensor | None = None) -> Points:
        """Points for new nodes.

        Args:
            landmark_dist: ``[M, L]`` distances to a component's `landmarks`, with −1 for no path.
            component: That component, or one for each row. By default the largest.

        Returns:
            M points in the frame of `points`, so `decoder` can compare the two.

        >>> import networkx as nx
        >>> from pyg_gmembed import fit
        >>> line = fit(nx.path_graph(5), num_landmarks=2, steps=100)
        >>> line.encode([[1.5, 2.5]])
        GaussianMixture(shape=[1], num_components=5, dim=1)
        """
        from pyg_gmembed.embedding._placing import place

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
        with torch.no_grad():
            return self.space.project(place(self._contents, rows, owner.expand(len(rows))))

    def extend(self, graph: GraphLike) -> Embedding:
        """A new embedding of a graph that has grown, in that graph's order, without training.

        Nodes are matched by name, or by index if there are no names. New ones are placed as
        `encode` does. If new edges change old nodes' landmark distances, those nodes move too,
        which is counted in ``num_moved`` and warned about. The bounds hold for the new graph.

        Args:
            graph: The larger graph, as `fit` takes it.

        >>> import networkx as nx
        >>> from pyg_gmembed import fit
        >>> line = fit(nx.path_graph(5), num_landmarks=2, steps=100)
        >>> line.extend(nx.path_graph(6)).num_nodes
        6
        """
        from pyg_gmembed._input import as_distances
        from pyg_gmembed.embedding._extension import extend

        distances = as_distances(graph, self._contents.length_attr)
        contents, moved = extend(self._contents, distances)
        if moved:
            warnings.warn(
                f"The landmark distances of {moved} of {self.num_nodes} old nodes changed. If that "
                "is many, use fit(graph, init=embedding).",
                stacklevel=2,
            )
        grown = Embedding(contents)
        grown.num_moved = moved
        return grown

    def evaluate(
        self,
        graph: GraphLike,
        pairs: Literal["held out", "all"] | Nodes = "held out",
        *,
        nodes: Nodes | None = None,
        among: Nodes | None = None,
        ranking: bool = True,
    ) -> dict[str, Any]:
        """Score the embedding against its graph. docs/concepts.md lists the report's entries.

        Args:
            graph: The graph that was embedded. Another one is an error.
            pairs: ``"held out"`` scores pairs that training did not see, or all where most
                components are too small to have any. ``"all"`` scores every pair, or a sample above
                34 million. ``[2, P]`` node indices score those pairs, as often as they are listed.
                The report's ``"pairs"`` says which it was.
            nodes: A mask or indices. Only pairs with an end among them count.
            among: A mask or indices. Only pairs with both ends among them count.
            ranking: Whether to compute ``"map"``, which takes longest.

        Returns:
            The report, as a dict of plain values.

        >>> import networkx as nx
        >>> line = Embedding.from_points(torch.arange(5.0).view(5, 1), nx.path_graph(5))
        >>> report = line.evaluate(nx.path_graph(5))
        >>> report["pairs"], report["num_pairs"], round(report["mean_distortion"], 3)
        ('all', 10, 0.0)
        """
        from pyg_gmembed._evaluation.report import evaluate
        from pyg_gmembed._evaluation.scored_pairs import Selection

        if isinstance(pairs, str) and pairs not in ("held out", "all"):
            raise ValueError(f"'pairs' must be 'held out', 'all' or node indices, not {pairs!r}.")
        distances = self._distances(graph)
        selection = Selection(
            held_out=isinstance(pairs, str) and pairs == "held out",
            given=None if isinstance(pairs, str) else as_pairs(pairs, self.num_nodes, "pairs"),
            nodes=self._mask(nodes, "nodes"),
            among=self._mask(among, "among"),
        )
        index = self._index_among(selection.among) if ranking else None
        report = evaluate(self._contents, distances, index, selection)
        return report if self._contents.edges is None else report | {"lengths": "hub-averse"}

    def save(self, path: str | PathLike[str], bounds: bool = True) -> None:
        """Write one file, which replaces an old one only once it is whole.

        Args:
            path: The file, which `load` opens.
            bounds: False leaves out the landmark table, which `bounds`, clamping and `extend` need.
                So does `encode` after refinement, but above 100,000 nodes it makes do without.
        """
        save_contents(self._contents, path, bounds)

    def __repr__(self) -> str:
        lengths = "" if self._contents.edges is None else ", lengths='hub-averse'"
        return f"Embedding(num_nodes={self.num_nodes}, space={self.space}{lengths})"

    @cached_property
    def _node_features(self) -> Tensor:
        return _features.node_features(self._contents)

    @cached_property
    def _names(self) -> NodeNames:
        return NodeNames(self.names)

    @cached_property
    def _single_pair(self) -> SinglePair:
        return SinglePair(self._contents)

    @cached_property
    def _index(self) -> PointIndex:
        return self._new_index(None)

    def _index_among(self, among: Tensor | None) -> PointIndex:
        return self._index if among is None else self._new_index(among)

    def _new_index(self, among: Tensor | None) -> PointIndex:
        from pyg_gmembed._evaluation.point_index import PointIndex

        return PointIndex(self._contents, among)

    def _mask(self, nodes: Nodes | None, name: str) -> Tensor | None:
        mask = None if nodes is None else as_mask(nodes, self.num_nodes, name)
        if mask is not None and not mask.any():
            raise ValueError(f"'{name}' has no node, so there are no pairs.")
        return mask

    def _distances(self, graph: GraphLike) -> Distances:
        from pyg_gmembed._input import as_distances
        from pyg_gmembed._storage.graph_fields import check_graph
        from pyg_gmembed.distances import GraphDistances
        from pyg_gmembed.embedding._hub_averse import HubAverse

        if isinstance(graph, HubAverse):  # an earlier call's result
            graph = graph.given
        distances = as_distances(graph, self._contents.length_attr, order=self._contents.names)
        check_graph(self._contents, distances)
        if self._contents.edges is not None and isinstance(distances, GraphDistances):
            return HubAverse(distances)
        return distances

    def _pairs(self, u: Nodes, v: Nodes) -> tuple[Tensor, Tensor]:
        if self._contents.edges is not None:
            warnings.warn(
                "A pretrained embedding's distances and bounds are in hub-averse lengths, not in "
                "hops or the graph's own lengths. For those, use fit.",
                stacklevel=3,
            )
        first, second = as_nodes(u, self.num_nodes, "u"), as_nodes(v, self.num_nodes, "v")
        try:
            return tuple(torch.broadcast_tensors(first, second))
        except RuntimeError:
            shapes = f"{list(first.shape)} and {list(second.shape)}"
            raise ValueError(f"'u' and 'v' have shapes {shapes}, which do not broadcast.") from None


def load(
    path: str | PathLike[str],
    space: Space | type[Space] | None = None,
    encoder: LandmarkEncoder | None = None,
) -> Embedding:
    """Open what `Embedding.save` wrote. No code in the file is run.

    Args:
        path: The file.
        space: A space of your own, which a file cannot build, as its class or an instance.
        encoder: An instance of your own subclass of `LandmarkEncoder`, likewise.

    >>> import tempfile
    >>> import networkx as nx
    >>> line = Embedding.from_points(torch.arange(5.0).view(5, 1), nx.path_graph(5))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     line.save(f"{folder}/line.gmembed")
    ...     load(f"{folder}/line.gmembed").num_nodes
    5
    """
    return Embedding(load_contents(path, space, encoder))

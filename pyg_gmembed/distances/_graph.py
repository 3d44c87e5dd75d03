"""Shortest-path distances of a graph, and the distances of whatever `fit` takes."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import cached_property
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed import io
from pyg_gmembed._kernels import hashing
from pyg_gmembed._support import container
from pyg_gmembed._support.checks import Nodes, as_count, as_pairs
from pyg_gmembed._support.devices import on_cpu
from pyg_gmembed._support.feedback import require_memory, warn
from pyg_gmembed._support.state import State, prefixed, under
from pyg_gmembed.distances import _searches
from pyg_gmembed.distances._compressed import CompressedGraph
from pyg_gmembed.distances._distances import Distances
from pyg_gmembed.distances._labels import HubLabels
from pyg_gmembed.distances._methods import Methods
from pyg_gmembed.distances._metric import MatrixDistances
from pyg_gmembed.distances.adjacency import Reachability
from pyg_gmembed.distances.lookup import ranked_frame
from pyg_gmembed.io.graph import LENGTH_ATTR, InputGraph, one_way_arcs, places
from pyg_gmembed.io.names import Names, load_names, save_names

if TYPE_CHECKING:
    import pandas

_MANY_PAIRS = 1 << 22  # a larger table of pairs is never listed pair by pair
_TIE = 1 + 1e-12  # so that 0.1 + 0.2 lies within 0.3
_SAVED_SETTINGS = ("num_nodes", "directed", "ignores_direction", "length_attr", "node_types")

GraphLike: TypeAlias = Any
"""A ``Data``, a networkx graph, a table, a sparse matrix, a `Graph`, or `Distances`."""


class GraphDistances(Distances):
    """Exact shortest-path distances, routes and nearest nodes, on all of torch's threads.

    Pairs are answered by the fastest of three methods: a search from both ends, a search from each
    source, or an index of hub labels. The index is built once searches have cost more than it
    will, or by `build_index`. Without it, memory is linear in the graph. Loader workers share both.

    Sums of lengths can differ among the three by rounding, up to about one part in 10¹². Of
    repeated edges the shortest counts. No path passes through a node in the mask ``data.is_zone``.
    Nodes are named as for `Embedding`: by the graph's own ids, or by a tensor of indices.

    Args:
        data: Any graph that `fit` takes, such as a ``Data`` or a SciPy sparse matrix of lengths.
        length_attr: The attribute with the edges' lengths, or ``"adj_t"`` for that matrix's
            values. Hops count if it is None, or if the graph lacks the default one.
        directed: Whether paths must follow the edges' direction. By default, if the graph has one,
            as docs/directed.md explains. Components ignore it.

    >>> from torch_geometric.data import Data
    >>> path = Data(edge_index=torch.tensor([[0, 1], [1, 2]]), num_nodes=4)
    >>> GraphDistances(path).between([2])
    tensor([[2., 1., 0., inf]])
    >>> GraphDistances(path, directed=True).between([1])
    tensor([[inf, 0., 1., inf]])
    """

    compressed: CompressedGraph
    names: Names | None

    def __init__(
        self,
        data: GraphLike,
        length_attr: str | None = LENGTH_ATTR,
        directed: bool | None = None,
    ) -> None:
        is_read = isinstance(data, InputGraph)  # a saved graph opens without PyG
        graph = data if is_read else io.as_graph(data, length_attr, None, directed)
        self.num_nodes = graph.num_nodes
        self.names = graph.names
        self.node_types = graph.node_types
        self.length_attr = graph.length_attr
        self.has_lengths = graph.lengths is not None
        one_way = one_way_arcs(graph, directed)
        self.directed = bool(one_way.any())
        self.ignores_direction = directed is not None and not directed
        self.is_zone = graph.is_zone
        self.compressed = CompressedGraph(graph, one_way)
        self.methods = Methods(self.compressed)
        """@private"""

    @property
    def num_edges(self) -> int:
        """The number of distinct edges, without self-loops."""
        return len(self.compressed.heads) // (1 if self.directed else 2)

    @property
    def has_index(self) -> bool:
        """Whether the index is built."""
        return self.methods.index is not None

    def build_index(
        self, seconds: float = 600, max_bytes: float | None = None, progress: bool | None = None
    ) -> Self:
        """Build the index now, so that a pair takes under a microsecond on most graphs.

        Where a search from both ends is about as fast, as on expanders, it stops early and leaves
        none. So it does, with a warning, once it expects to exceed a budget. Answers are exact
        either way, also after Ctrl-C.

        Args:
            seconds: About how long it may take, judged by the work that it counts.
            max_bytes: The most memory at its peak. By default, half of what is available.
            progress: Whether to show a bar. By default, on a terminal.

        >>> import networkx as nx
        >>> GraphDistances(nx.path_graph(5)).build_index().has_index
        True
        """
        for name, budget in (("seconds", seconds), ("max_bytes", max_bytes or 1)):
            if not (isinstance(budget, Real) and budget > 0):
                raise ValueError(f"'{name}' must be a number above 0, not {budget!r}.")
        if self.has_index or self.num_nodes == 0:
            return self
        if needed := self.methods.build(1e9 * seconds, max_bytes, progress):
            warn(f"An index would take over {needed}, so pairs are searched. Raise its budget.")
        return self

    def distance(self, u: Nodes, v: Nodes) -> Tensor:
        """The distance from u to v in the graph's units, and infinity where no path leads.

        Args:
            u: Nodes.
            v: Nodes that broadcast with ``u``. ``distance(u[:, None], v)`` is a whole table.

        Returns:
            float64, in the shape to which ``u`` and ``v`` broadcast.

        >>> import networkx as nx
        >>> GraphDistances(nx.path_graph("abcd")).distance("a", ["c", "d"]).tolist()
        [2.0, 3.0]
        """
        if (index := self.methods.index) is not None:
            a, b = self.lookup.index(u), self.lookup.index(v)
            if self.lookup.is_index(a) and self.lookup.is_index(b):
                return torch.from_numpy(np.array(index.pair(int(a), int(b))))
        with on_cpu():
            first, second = (side.numpy() for side in self.lookup.broadcast(u, v))
        return torch.from_numpy(self._broadcast_distances(first, second))

    def path(self, u: Nodes, v: Nodes) -> Tensor:
        """One shortest path, which is always searched for.

        Args:
            u: The node at which it starts.
            v: The node at which it ends.

        Returns:
            The indices of its nodes, with both ends. They are none where no path leads.

        >>> import networkx as nx
        >>> ring = GraphDistances(nx.cycle_graph("abcde"))
        >>> [ring.names[k] for k in ring.path("a", "d")]
        ['a', 'e', 'd']
        """
        u, v = self._one_node(u, "u"), self._one_node(v, "v")
        return torch.from_numpy(np.array([u]) if u == v else _searches.path(self.compressed, u, v))

    def within(
        self,
        u: Nodes,
        radius: float,
        *,
        among: Nodes | None = None,
        include_self: bool = False,
        incoming: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """The other nodes that are no farther than a radius from one node.

        Args:
            u: One node.
            radius: In the graph's units.
            among: As in `nearest`.
            include_self: As in `nearest`.
            incoming: As in `nearest`.

        Returns:
            Their distances and indices, each ``[M]`` and closest first.

        >>> import networkx as nx
        >>> GraphDistances(nx.path_graph(5)).within(0, 2)[1]
        tensor([1, 2])
        """
        node = self._one_node(u, "u")
        if isinstance(radius, str | list | None) or not radius >= 0:
            raise ValueError(f"'radius' must be a number of at least 0, not {radius!r}.")
        graph = self.compressed.reversed if incoming else self.compressed
        dist, index = _searches.within(graph, node, float(radius) * _TIE)
        if include_self:
            dist, index = np.append(0, dist), np.append(node, index)
        kept = slice(None) if among is None else self._mask(among)[index]
        return torch.from_numpy(dist[kept]), torch.from_numpy(index[kept])

    def nearest(
        self,
        sources: Nodes,
        k: int = 10,
        *,
        among: Nodes | None = None,
        include_self: bool = False,
        incoming: bool = False,
        as_frame: bool = False,
    ) -> tuple[Tensor, Tensor] | pandas.DataFrame:
        """The k other nodes that lie closest to each source. Ties may go either way.

        Args:
            sources: Nodes.
            k: How many to find for each.
            among: A mask or nodes, to which the answers are kept.
            include_self: Whether a node may find itself, as a customer who stands at a depot does.
            incoming: Whether the distances run to the source, as from the depot that reaches it
                soonest. It matters only in a directed graph.
            as_frame: Whether to return a pandas table with the nodes' ids, in the columns
                ``source``, ``target``, ``rank`` and ``distance``.

        Returns:
            float64 distances and indices, each ``[*sources.shape, k]`` and closest first. Where
            paths lead to too few, they are padded with infinity and −1.

        >>> import networkx as nx
        >>> GraphDistances(nx.path_graph(5)).nearest(0, k=2, among=[2, 3, 4])[1]
        tensor([2, 3])
        """
        k = as_count(k, "k")
        with on_cpu():
            asking = self.lookup.indices(sources, "sources")
        if k > self.num_nodes:
            require_memory(64 * asking.numel() * k, f"Padding to k={k:,}", "Lower 'k'.")
        nodes, mask = asking.numpy().ravel(), None if among is None else self._mask(among)
        graph = self.compressed.reversed if incoming else self.compressed
        dist, index = _searches.nearest(graph, nodes, k, mask)
        if include_self:
            own = slice(None) if mask is None else mask[nodes]
            dist[own], index[own] = np.roll(dist[own], 1, 1), np.roll(index[own], 1, 1)
            dist[own, 0], index[own, 0] = 0, nodes[own]
        values, found = (torch.from_numpy(x).view(*asking.shape, k) for x in (dist, index))
        if as_frame:
            return ranked_frame(self.lookup.names, asking, found, {"distance": values})
        return values, found

    def between(self, sources: Nodes, targets: Nodes | None = None) -> Tensor:
        """The ``[S, T]`` distances, infinite for no path: float32 hops or float64 lengths.

        Without an index it searches from each source. `distance` picks the shorter side.
        """
        ends = np.arange(self.num_nodes) if targets is None else self._checked(targets, "targets")
        return torch.from_numpy(self.methods.table(self._checked(sources, "sources"), ends))

    def paired(self, pair_index: Nodes) -> Tensor:
        ends = self.lookup.pairs(pair_index, "pair_index").contiguous().numpy()
        return torch.from_numpy(self.methods.paired(*ends))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the graph with its names, and the index if it is built, to one file.

        Args:
            path: The file, which `pyg_gmembed.load` opens. It replaces an old one only once it is
                whole.
        """
        header = {key: getattr(self, key) for key in _SAVED_SETTINGS}
        tensors = prefixed("graph", self.arcs())
        save_names(self.names, header, tensors)
        if self.methods.index is not None:
            tensors |= prefixed("labels", self.methods.index.state_dict())
        container.write(path, "index", header, tensors)

    def bare(self) -> GraphDistances:
        """@private A copy that shares the graph, without its names, caches and index."""
        other = copy.copy(self)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(other, name)
        other.names, other.methods = None, Methods(self.compressed)
        return other

    def arcs(self) -> State:
        """@private The graph as a file holds it, with an undirected edge once."""
        graph = self.as_input()
        kept = slice(None) if self.directed else graph.tails < graph.heads
        arrays = {
            "edges": np.stack([graph.tails[kept], graph.heads[kept]]).astype(np.int32),
            "lengths": None if graph.lengths is None else graph.lengths[kept],
            "is_zone": graph.is_zone,
        }
        return {name: torch.from_numpy(x) for name, x in arrays.items() if x is not None}

    @property
    def arc_bytes(self) -> int:
        """@private The size of `arcs`: two int32 and any float64 an edge, and any mask of zones."""
        zones = 0 if self.is_zone is None else self.num_nodes
        return self.num_edges * (16 if self.has_lengths else 8) + zones

    def reversed(self) -> Distances:
        return self._reversed if self.directed else self

    def undirected(self) -> GraphDistances:
        return GraphDistances(self.as_input(), directed=False) if self.directed else self

    def as_input(self) -> InputGraph:
        """@private The distinct arcs."""
        tails, heads = self.edges().numpy()
        lengths = self.compressed.lengths if self.has_lengths else None
        about = self.num_nodes, self.length_attr, self.names, self.node_types
        return InputGraph(
            tails, heads, lengths, *about, declared=[self.directed], is_zone=self.is_zone
        )

    @cached_property
    def _reversed(self) -> Distances:
        graph = self.as_input()
        return GraphDistances(replace(graph, tails=graph.heads, heads=graph.tails), directed=True)

    def _find_reachability(self) -> Reachability:
        graph = self.compressed
        return Reachability.of(graph.tails, graph.heads, graph.start, graph.place)

    def components(self) -> Tensor:
        return torch.from_numpy(self.compressed.component)

    def edges(self) -> Tensor:
        graph = self.compressed
        ends = np.empty((2, len(graph.heads)), np.int64)
        ends[0] = graph.order.repeat(np.diff(graph.offsets).astype(np.int64))
        ends[1] = graph.order[graph.heads]
        return torch.from_numpy(ends)

    def edge_lengths(self) -> Tensor:
        if self.has_lengths:
            return torch.tensor(self.compressed.lengths)
        return torch.ones(len(self.compressed.heads), dtype=torch.float64)

    def degrees(self) -> np.ndarray:
        return np.diff(self.compressed.offsets).astype(np.int64)[self.compressed.start]

    def row_cost(self) -> int:
        return self.compressed.row_cost

    def pair_cost(self) -> float:
        return self.methods.pair_cost

    def expect(self, cost: float) -> None:
        self.methods.expect(cost)

    def fingerprint(self, landmarks: Tensor | None = None) -> str:
        graph = self.compressed
        bits = graph.lengths.view(np.int64)
        if self.directed or self.is_zone is not None:  # the hash of an arc is that of its reverse
            tails, heads = self.edges().numpy()
            bits = (bits if self.has_lengths else 0) ^ (tails < heads)
            bits ^= 2 * (graph.tails >= self.num_nodes)
        return f"{hashing.hash_graph(graph.offsets, graph.heads, bits, graph.order):016x}"

    def __repr__(self) -> str:
        return (
            f"GraphDistances(num_nodes={self.num_nodes}, num_edges={self.num_edges}, "
            f"has_lengths={self.has_lengths}, directed={self.directed})"
        )

    def _checked(self, nodes: Nodes, name: str) -> np.ndarray:
        return self.lookup.indices(nodes, name).reshape(-1).numpy()

    @on_cpu()
    def _one_node(self, node: Nodes, name: str) -> int:
        if len(found := self._checked(node, name)) != 1:
            raise ValueError(f"'{name}' must be one node, not {len(found)}.")
        return int(found[0])

    @on_cpu()
    def _mask(self, among: Nodes) -> np.ndarray:
        return self.lookup.selection(among, "among").numpy()

    def _broadcast_distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For two views of one shape. A large table is searched from its shorter side."""
        sources, targets = (
            side[tuple(slice(None if stride else 1) for stride in side.strides)]
            for side in (first, second)
        )
        if first.size <= _MANY_PAIRS or sources.size * targets.size > first.size:
            return self.methods.paired(first.ravel(), second.ravel()).reshape(first.shape)
        if targets.size < sources.size:
            table = _searches.table(self.compressed.reversed, targets.ravel(), sources.ravel()).T
        else:
            table = self.methods.table(sources.ravel(), targets.ravel())
        places = (np.arange(side.size).reshape(side.shape) for side in (sources, targets))
        return table[tuple(places)].astype(np.float64, copy=False)


def graph_of_arcs(arcs: State, num_nodes: int, directed: bool) -> GraphDistances:
    """The reverse of `GraphDistances.arcs`. The kernels trust the result, so it is checked."""
    tails, heads = as_pairs(arcs["edges"], num_nodes, "edges").numpy()
    lengths = arcs["lengths"].double().numpy() if "lengths" in arcs else None
    is_zone = arcs["is_zone"].bool().numpy() if "is_zone" in arcs else None
    if lengths is not None and (lengths.shape != tails.shape or not (lengths >= 0).all()):
        raise TypeError("the edges' lengths are not one number of at least 0 each")
    if is_zone is not None and is_zone.shape != (num_nodes,):
        raise TypeError("'is_zone' has the wrong shape")
    graph = InputGraph(tails, heads, lengths, num_nodes, None, is_zone=is_zone)
    return GraphDistances(graph, directed=directed)


def read_index(path: str | PathLike[str]) -> GraphDistances:
    """The reverse of `GraphDistances.save`."""
    header, tensors = container.read(path, "index")
    with container.expecting(path, "index"):
        count = header["num_nodes"]
        distances = graph_of_arcs(under("graph", tensors), count, bool(header["directed"]))
        distances.names = load_names(header, tensors, count)
        vars(distances).update((key, header[key]) for key in _SAVED_SETTINGS)
        if saved := under("labels", tensors):
            distances.methods.index = HubLabels.from_state_dict(saved, count)
    return distances


def as_distances(
    given: GraphLike,
    length_attr: str | None,
    directed: bool | None = None,
    order: Names | None = None,
) -> Distances:
    """The true distances of whatever `fit` takes.

    ``order`` has the names under which this same graph was embedded. The nodes then get that order.
    """
    if not isinstance(given, Distances):
        graph = io.as_graph(given, length_attr, None, bool(directed) if order else directed, order)
        return GraphDistances(graph.in_order(order), directed=directed)
    is_other_way = directed not in (None, given.directed)
    if isinstance(given, MatrixDistances):
        if (place := places(given.names, order)) is not None:
            nodes = torch.from_numpy(place.argsort())
            return MatrixDistances(given.between(nodes, nodes), order, directed)
        return MatrixDistances(given.matrix, given.names, directed) if is_other_way else given
    if is_other_way and isinstance(given, GraphDistances) and given.directed:
        return given.undirected()
    if is_other_way:
        raise ValueError(f"This needs distances with directed={directed}, unlike {given}.")
    return given

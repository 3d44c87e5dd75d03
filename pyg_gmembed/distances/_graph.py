"""Shortest-path distances of a graph, and the distances of whatever `fit` takes."""

from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed import io
from pyg_gmembed._kernels import hashing, search
from pyg_gmembed._kernels.threads import ROUND_TIME, run_rounds
from pyg_gmembed._support.checks import Nodes, as_count
from pyg_gmembed.distances._compressed import WORK_PER_THREAD, CompressedGraph
from pyg_gmembed.distances._distances import Distances, no_nodes
from pyg_gmembed.distances._metric import MatrixDistances
from pyg_gmembed.distances.adjacency import Reachability
from pyg_gmembed.io.graph import LENGTH_ATTR, InputGraph, one_way_arcs, places
from pyg_gmembed.io.names import Names

_MIN_BIT_SOURCES = 6
_MIN_BIT_TIME = 3_000_000  # nanoseconds for all of a graph's searches: less does not pay to compile
_NEAREST_TIME = 100  # nanoseconds for each node that `nearest` finds

GraphLike: TypeAlias = Any
"""A ``Data``, a networkx graph, a table, a sparse matrix, a `Graph`, or `Distances`."""


class GraphDistances(Distances):
    """Shortest-path distances, searched on demand on all of torch's threads.

    Hops come from breadth-first search, 64 sources at once where the diameter is small, and lengths
    from Dijkstra's method. A search stops once its targets are settled. Of repeated edges the
    shortest counts. No path passes through a node in the mask ``data.is_zone``. Memory is linear in
    the graph, and loader workers share it. Its methods take nodes as those of `Embedding` do.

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
        graph = io.as_graph(data, length_attr, None, directed)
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

    @property
    def num_edges(self) -> int:
        """The number of distinct edges, without self-loops."""
        return len(self.compressed.heads) // (1 if self.directed else 2)

    def between(self, sources: Tensor, targets: Tensor | None = None) -> Tensor:
        """The ``[S, T]`` distances, infinite for no path: float32 hops or float64 lengths."""
        graph = self.compressed
        starts = graph.start[self._checked(sources, "sources")]
        ends = graph.place if targets is None else graph.place[self._checked(targets, "targets")]
        is_tiny = self.num_nodes * graph.plain_cost < _MIN_BIT_TIME
        if is_tiny or not graph.is_shallow or len(starts) < _MIN_BIT_SOURCES:
            return torch.from_numpy(self._search(starts, ends[None]))

        out = np.empty((len(starts), len(ends)), graph.dtype)
        parts = min(graph.threads_for(len(starts)), len(starts) // _MIN_BIT_SOURCES)
        size = search.SOURCES_AT_ONCE * max(
            1, ROUND_TIME // (search.SOURCES_AT_ONCE * graph.row_cost)
        )

        def advance(part: int, rest: slice) -> int:
            own = starts[rest][:size]
            found = out[rest]
            for k in range(0, len(own), search.SOURCES_AT_ONCE):
                rows = slice(k, k + search.SOURCES_AT_ONCE)
                search.bit_search(graph.offsets, graph.heads, own[rows], ends, found[rows])
            return len(own)

        run_rounds(advance, len(starts), parts)
        return torch.from_numpy(out)

    def paired(self, pair_index: Tensor) -> Tensor:
        first, second = self.lookup.pairs(pair_index, "pair_index")
        # Rows of targets are padded, so sources with about as many are searched together.
        _, row, count = first.unique(return_inverse=True, return_counts=True)
        group = torch.frexp(count.double()).exponent[row] // 2
        out = torch.empty(len(first), dtype=torch.float64)
        for value in group.bincount().nonzero():
            own = group == value
            out[own] = self._padded_search(first[own], second[own])
        return out

    def nearest(self, sources: Tensor, k: int) -> tuple[Tensor, Tensor]:
        graph = self.compressed
        nodes = self._checked(sources, "sources")
        if self.is_zone is None:
            return self._nearest(graph.start[nodes], k)
        dist, index = self._nearest(graph.start[nodes], as_count(k, "k") + 1)
        is_own = index == torch.from_numpy(nodes)[:, None]  # a round trip may end at a zone
        kept = is_own.argsort(dim=1, stable=True)[:, :k]
        return dist.gather(1, kept), index.gather(1, kept)

    def _nearest(self, starts: np.ndarray, k: int) -> tuple[Tensor, Tensor]:
        graph = self.compressed
        dist, index = no_nodes(len(starts), k)
        rows = graph.rows_by_length if self.has_lengths else (graph.offsets, graph.heads)
        find = search.nearest_by_length if self.has_lengths else search.nearest_by_hops
        useful = len(starts) * self.nearest_cost(k) // WORK_PER_THREAD
        parts = max(1, min(torch.get_num_threads(), useful))
        size = max(1, ROUND_TIME // min(graph.row_cost, _NEAREST_TIME * k))

        def advance(part: int, rest: slice) -> int:
            own = slice(rest.start, min(rest.start + size, rest.stop))
            find(*rows, graph.order, starts[own], index.numpy()[own], dist.numpy()[own])
            return own.stop - own.start

        run_rounds(advance, len(starts), parts)
        return dist, index

    def reversed(self) -> Distances:
        return self._reversed if self.directed else self

    def undirected(self) -> "GraphDistances":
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

    def _padded_search(self, first: Tensor, second: Tensor) -> Tensor:
        sources, row, count = first.unique(return_inverse=True, return_counts=True)
        order = row.argsort(stable=True)
        column = torch.empty_like(row)
        column[order] = torch.arange(len(row)) - (count.cumsum(0) - count)[row[order]]
        targets = sources[:, None].repeat(1, int(count.max())).index_put_((row, column), second)
        graph = self.compressed
        found = self._search(graph.start[sources.numpy()], graph.place[targets.numpy()])
        return torch.from_numpy(found)[row, column].double()

    def _search(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """One search a source, to one row of targets each or one for all. Nodes are rows here."""
        graph = self.compressed
        out = np.empty((len(sources), targets.shape[1]), graph.dtype)
        states = [graph.new_state() for _ in range(graph.threads_for(len(sources)))]

        def advance(part: int, rest: slice) -> int:
            own = targets if len(targets) == 1 else targets[rest]
            return search.search_rows(
                *graph.rows, sources[rest], own, states[part], out[rest], graph.nodes_per_round
            )

        run_rounds(advance, len(sources), len(states))
        if self.is_zone is not None:  # its search starts in one row, and finds it in another
            out[graph.order[sources, None] == graph.order[targets]] = 0
        return out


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

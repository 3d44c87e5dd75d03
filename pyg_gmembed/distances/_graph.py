"""Shortest-path distances of a graph."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_gmembed._graphs import LENGTH_ATTR
from pyg_gmembed._graphs.edges import read_edges
from pyg_gmembed._kernels import balls, bit_search, graph, hashing, search
from pyg_gmembed._kernels.threads import ROUND_TIME, run_rounds
from pyg_gmembed._support.indices import Nodes, as_nodes
from pyg_gmembed.distances._distances import Distances, no_nodes

_NO_LENGTHS = np.empty(0)
_WORK_PER_THREAD = 300_000  # nanoseconds: less does not pay for a thread
_MIN_BIT_SOURCES = 6
_MIN_BIT_TIME = 3_000_000  # nanoseconds for all of a graph's searches: less does not pay to compile
_NEAREST_TIME = 100  # nanoseconds for each node that `nearest` finds


class _Rows(NamedTuple):
    """A graph in compressed sparse rows (CSR), in stored numbers."""

    offsets: np.ndarray  # [N + 1]
    heads: np.ndarray  # [arcs]
    lengths: np.ndarray | None  # [arcs]


class GraphDistances(Distances):
    """Shortest-path distances, searched on demand on all of torch's threads.

    Hops come from breadth-first search, 64 sources at once where the diameter is small, and lengths
    from Dijkstra's method. A search stops once its targets are settled. Of repeated edges the
    shortest counts. Memory is linear in the graph, and loader workers share it.

    Args:
        data: A graph with ``edge_index`` or ``adj_t``, or a SciPy sparse matrix of lengths.
        length_attr: The attribute with the edges' lengths, or ``"adj_t"`` for that matrix's
            values. Hops count if it is None, or if the graph lacks the default one.
        directed: Whether paths must follow the edges' direction. Components still ignore it.

    >>> path = Data(edge_index=torch.tensor([[0, 1], [1, 2]]), num_nodes=4)
    >>> GraphDistances(path).between([2])
    tensor([[2., 1., 0., inf]])
    """

    _node_types: dict[str, int] | None = None  # their sizes, if it stands for a `HeteroData`

    def __init__(
        self, data: Data, length_attr: str | None = LENGTH_ATTR, directed: bool = False
    ) -> None:
        tails, ends, given, self.num_nodes = read_edges(data, length_attr)
        self.directed = directed
        self.has_lengths = given is not None
        self._length_attr = length_attr
        lengths = _NO_LENGTHS if given is None else given
        offsets, heads, arc_lengths = graph.to_csr(tails, ends, lengths, self.num_nodes, True)
        component, order, depth = graph.label_components(offsets, heads)
        if directed:
            offsets, heads, arc_lengths = graph.to_csr(tails, ends, lengths, self.num_nodes, False)

        # Nodes are stored in the order of a search, so that neighbours are close in memory.
        place = np.empty_like(order)
        place[order] = np.arange(self.num_nodes, dtype=np.uint32)
        rows = graph.renumber(offsets, heads, arc_lengths, order, place)
        self._stored = _Shared(*rows, order, place, component)
        self._diameter_bound = 2 * depth
        exact_in_float32 = not self.has_lengths and self.num_nodes <= 2**24
        self._dtype = np.float32 if exact_in_float32 else np.float64

    @property
    def num_edges(self) -> int:
        """The number of distinct edges, without self-loops."""
        return len(self._stored.heads) // (1 if self.directed else 2)

    def between(self, sources: Tensor, targets: Tensor | None = None) -> Tensor:
        """The ``[S, T]`` distances, infinite for no path: float32 hops or float64 lengths."""
        starts = self._inside(sources, "sources")
        ends = self._place if targets is None else self._inside(targets, "targets")
        is_tiny = self.num_nodes * self._plain_row_cost() < _MIN_BIT_TIME
        if is_tiny or not self._is_shallow or len(starts) < _MIN_BIT_SOURCES:
            return torch.from_numpy(self._search(starts, ends[None]))

        out = np.empty((len(starts), len(ends)), self._dtype)
        parts = min(self._parts(len(starts)), len(starts) // _MIN_BIT_SOURCES)

        offsets, heads, _ = self._rows
        size = bit_search.WIDTH * max(1, ROUND_TIME // (bit_search.WIDTH * self._row_cost()))

        def advance(part: int, rest: slice) -> int:
            own = starts[rest][:size]
            found = out[rest]
            for k in range(0, len(own), bit_search.WIDTH):
                rows = slice(k, k + bit_search.WIDTH)
                bit_search.bit_search(offsets, heads, own[rows], ends, found[rows])
            return len(own)

        run_rounds(advance, len(starts), parts)
        return torch.from_numpy(out)

    def paired(self, pair_index: Tensor) -> Tensor:
        first, second = as_nodes(pair_index, self.num_nodes, "pair_index")
        # Rows of targets are padded, so sources with about as many are searched together.
        _, row, count = first.unique(return_inverse=True, return_counts=True)
        group = torch.frexp(count.double()).exponent[row] // 2
        out = torch.empty(len(first), dtype=torch.float64)
        for value in group.bincount().nonzero():
            own = group == value
            out[own] = self._padded_search(first[own], second[own])
        return out

    def nearest(self, sources: Tensor, k: int) -> tuple[Tensor, Tensor]:
        starts = self._inside(sources, "sources")
        dist, index = no_nodes(len(starts), k)
        rows = self._rows_by_length if self.has_lengths else (self._rows.offsets, self._rows.heads)
        find = balls.nearest_by_length if self.has_lengths else balls.nearest_by_hops
        useful = len(starts) * self._nearest_cost(k) // _WORK_PER_THREAD
        parts = max(1, min(torch.get_num_threads(), useful))

        size = max(1, ROUND_TIME // min(self._row_cost(), _NEAREST_TIME * k))

        def advance(part: int, rest: slice) -> int:
            own = slice(rest.start, min(rest.start + size, rest.stop))
            find(*rows, self._stored.order, starts[own], index.numpy()[own], dist.numpy()[own])
            return own.stop - own.start

        run_rounds(advance, len(starts), parts)
        return dist, index

    def components(self) -> Tensor:
        return torch.from_numpy(self._stored.component)

    def edges(self) -> Tensor:
        order = self._stored.order.astype(np.int64)
        return torch.from_numpy(np.stack([order[self._tails], order[self._stored.heads]]))

    def __repr__(self) -> str:
        return (
            f"GraphDistances(num_nodes={self.num_nodes}, num_edges={self.num_edges}, "
            f"has_lengths={self.has_lengths}, directed={self.directed})"
        )

    @property
    def _rows(self) -> _Rows:
        lengths = self._stored.lengths if self.has_lengths else None
        return _Rows(self._stored.offsets, self._stored.heads, lengths)

    @cached_property
    def _rows_by_length(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows, each with its shortest arc first."""
        stored = self._stored
        order = np.lexsort((stored.lengths, self._tails))
        return stored.offsets, stored.heads[order], stored.lengths[order]

    @property
    def _tails(self) -> np.ndarray:
        """Where each arc starts, in stored numbers."""
        return np.arange(self.num_nodes).repeat(np.diff(self._stored.offsets).astype(np.int64))

    @property
    def _place(self) -> np.ndarray:
        """Where each node is stored."""
        return self._stored.place

    @property
    def _is_shallow(self) -> bool:
        plain = not (self.has_lengths or self.directed)
        return plain and self._diameter_bound <= bit_search.MAX_DEPTH

    @property
    def _nodes_per_round(self) -> int:
        """How many nodes plain searches meet in `ROUND_TIME`."""
        search_time = 1 + 100 * self.num_nodes + 4 * len(self._stored.heads)
        return 1 + ROUND_TIME * self.num_nodes // search_time

    def _degrees(self) -> np.ndarray:
        return np.diff(self._stored.offsets).astype(np.int64)[self._place]

    def _inside(self, nodes: Nodes, name: str) -> np.ndarray:
        return self._place[as_nodes(nodes, self.num_nodes, name).reshape(-1).numpy()]

    def _new_state(self) -> tuple[np.ndarray, ...]:
        return search.new_state(
            self.num_nodes, len(self._stored.heads), self._rows.lengths, self._dtype
        )

    def _parts(self, searches: int) -> int:
        useful = searches * self._row_cost() // _WORK_PER_THREAD
        return max(1, min(torch.get_num_threads(), searches, useful))

    def _padded_search(self, first: Tensor, second: Tensor) -> Tensor:
        sources, row, count = first.unique(return_inverse=True, return_counts=True)
        order = row.argsort(stable=True)
        column = torch.empty_like(row)
        column[order] = torch.arange(len(row)) - (count.cumsum(0) - count)[row[order]]
        targets = sources[:, None].repeat(1, int(count.max())).index_put_((row, column), second)
        found = self._search(self._place[sources.numpy()], self._place[targets.numpy()])
        return torch.from_numpy(found)[row, column].double()

    def _search(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """One search a source, in stored numbers, to one row of targets each or one for all."""
        out = np.empty((len(sources), targets.shape[1]), self._dtype)
        parts = self._parts(len(sources))

        states = [self._new_state() for _ in range(parts)]

        def advance(part: int, rest: slice) -> int:
            own = targets if len(targets) == 1 else targets[rest]
            return search.search_rows(
                *self._rows, sources[rest], own, states[part], out[rest], self._nodes_per_round
            )

        run_rounds(advance, len(sources), parts)
        return out

    def _row_cost(self) -> int:
        if not self._is_shallow:
            return self._plain_row_cost()
        arcs = len(self._stored.heads)
        return 1 + (self.num_nodes + arcs // 4) * (1 + self._diameter_bound // 24)

    def _plain_row_cost(self) -> int:
        """With a search of its own for each source."""
        return 1 + self.num_nodes * (30 if self.has_lengths else 5) + 2 * len(self._stored.heads)

    def _reach(self) -> np.ndarray:
        if not self.has_lengths:
            return np.ones(self.num_nodes)
        longest = np.zeros(self.num_nodes)
        np.maximum.at(longest, self._tails, self._stored.lengths)
        return longest[self._place]

    def _fingerprint(self) -> str:
        bits = self._stored.lengths.view(np.int64)
        digest = hashing.hash_graph(
            self._stored.offsets, self._stored.heads, bits, self._stored.order
        )
        return f"{digest:016x}"


def _shared_array(position: int) -> property:
    return property(lambda self: self._tensors[position].numpy().view(self._dtypes[position]))


class _Shared:
    """Arrays kept in tensors, which torch hands to spawned workers in shared memory."""

    offsets = _shared_array(0)
    heads = _shared_array(1)
    lengths = _shared_array(2)  # empty where hops count
    order = _shared_array(3)  # the node that is stored in each place
    place = _shared_array(4)  # where each node is stored
    component = _shared_array(5)

    def __init__(self, *arrays: np.ndarray) -> None:
        self._tensors = [torch.from_numpy(a.view(f"i{a.itemsize}")) for a in arrays]
        self._dtypes = [a.dtype.str for a in arrays]

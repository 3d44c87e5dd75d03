"""A graph in the form that the search kernels take."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch

from pyg_gmembed._kernels import search
from pyg_gmembed._kernels.graph import label_components, renumber, to_csr
from pyg_gmembed._kernels.threads import ROUND_TIME
from pyg_gmembed._support.state import SharedArrays
from pyg_gmembed.io.graph import InputGraph, with_return_arcs

_WORK_PER_THREAD = 300_000  # nanoseconds: less does not pay for a thread


class CompressedGraph(SharedArrays):
    """Compressed sparse rows (CSR), in the order of a search, which keeps neighbours close.

    Node ``order[k]`` has row k. A search for node v ends in row ``place[v]``, and one from it
    starts in row ``start[v]``. They differ only for a zone, whose arcs leave from an extra row that
    no arc enters. Costs are in nanoseconds.
    """

    def __init__(self, graph: InputGraph, one_way: np.ndarray) -> None:
        count = graph.num_nodes
        self.has_lengths = graph.lengths is not None
        rows = _rows(graph, graph.tails, count, True)
        self.component, order, depth = label_components(*rows[:2])

        zones = np.empty(0, np.int64) if graph.is_zone is None else np.flatnonzero(graph.is_zone)
        self.num_rows = count + len(zones)
        origin = np.arange(count)
        origin[zones] = np.arange(count, self.num_rows)
        self.has_zones = len(zones) > 0
        self.is_symmetric = not (one_way.any() or self.has_zones)
        if not self.is_symmetric:
            graph = with_return_arcs(graph, one_way)
            tails = np.where(graph.tails == graph.heads, graph.tails, origin[graph.tails])
            rows = _rows(graph, tails, self.num_rows, False)
        order = np.append(order, origin[zones].astype(np.uint32))
        place = np.empty_like(order)
        place[order] = np.arange(self.num_rows, dtype=np.uint32)
        self.offsets, self.heads, self.lengths = renumber(*rows, order, place)
        self.place, self.start = place[:count], place[origin]
        order[count:] = zones
        self.order = order

        is_exact_in_float32 = not self.has_lengths and self.num_rows <= 2**24
        self.dtype = np.float32 if is_exact_in_float32 else np.float64
        self.plain_cost = 1 + self.num_rows * (30 if self.has_lengths else 5) + 2 * len(self.heads)
        # Where the diameter is small, 64 searches share one pass.
        is_plain = self.is_symmetric and not self.has_lengths
        self.is_shallow = is_plain and 2 * depth <= search.MAX_DEPTH
        shared_cost = 1 + (self.num_rows + len(self.heads) // 4) * (1 + depth // 12)
        self.row_cost = shared_cost if self.is_shallow else self.plain_cost
        sizes = np.bincount(self.component)
        self.reach = float(sizes @ sizes) / max(count, 1) ** 2  # the share that a search meets
        nodes_per_arc = min(1.0, self.num_rows / max(len(self.heads), 1))
        self.arc_cost = (1 + 20 * nodes_per_arc) * (3 if self.has_lengths else 1)  # from both ends

    @property
    def rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        return self.offsets, self.heads, self.lengths if self.has_lengths else None

    @cached_property
    def rows_by_length(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows, each with its shortest arc first."""
        order = np.lexsort((self.lengths, self.tails))
        return self.offsets, self.heads[order], self.lengths[order]

    @cached_property
    def reversed(self) -> "CompressedGraph":
        """The graph with each arc turned around, in the same rows."""
        if self.is_symmetric:
            return self
        other = copy.copy(self)
        arcs = self.heads.astype(np.int64), self.tails, self.lengths
        other.offsets, other.heads, other.lengths = to_csr(*arcs, self.num_rows, False)
        other.start, other.place = self.place, self.start
        return other

    @cached_property
    def two_way(self) -> tuple[Any, np.ndarray | None]:
        """The graph as `bidirectional` takes it, and its lengths unless hops count."""
        graph = self.offsets, self.heads, self.lengths, 0
        if (back := self.reversed) is not self:
            offsets = np.append(self.offsets, self.offsets[-1] + back.offsets[1:])
            heads = np.append(self.heads, back.heads)
            graph = offsets, heads, np.append(self.lengths, back.lengths), self.num_rows
        return graph, graph[2] if self.has_lengths else None

    @property
    def tails(self) -> np.ndarray:
        """Each arc's row."""
        return np.arange(self.num_rows).repeat(np.diff(self.offsets).astype(np.int64))

    @property
    def nodes_per_round(self) -> int:
        """How many nodes plain searches meet in `ROUND_TIME`."""
        search_time = 1 + 100 * self.num_rows + 4 * len(self.heads)
        return 1 + ROUND_TIME * self.num_rows // search_time

    @contextmanager
    def scratch(self, make: Callable[..., Any]) -> Iterator[Any]:
        """Lend one thread what a kernel's ``new_state`` makes. It is kept for later searches."""
        idle = self._idle.setdefault(make, [])
        try:
            state = idle.pop()
        except IndexError:
            state = make(self.num_rows, len(self.heads), self.rows[2], self.dtype)
        yield state
        idle.append(state)

    @cached_property
    def _idle(self) -> dict[Callable[..., Any], list[Any]]:
        return {}

    def threads_for(self, searches: int, cost: float | None = None) -> int:
        """How many threads pay for some searches, by default of whole rows."""
        return useful_threads(searches, cost or self.row_cost)


def useful_threads(count: int, cost: float) -> int:
    """How many threads pay for ``count`` items that take ``cost`` nanoseconds each."""
    useful = int(count * cost) // _WORK_PER_THREAD
    return max(1, min(torch.get_num_threads(), count, useful))


def _rows(graph: InputGraph, tails: np.ndarray, count: int, both_ways: bool) -> Any:
    lengths = np.empty(0) if graph.lengths is None else graph.lengths
    return to_csr(tails, graph.heads, lengths, count, both_ways)

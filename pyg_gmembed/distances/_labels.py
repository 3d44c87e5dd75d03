"""The index of a graph's distances, and how it is built within a budget."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from pyg_gmembed._kernels import labels
from pyg_gmembed._kernels.threads import ROUND_TIME, run_rounds
from pyg_gmembed._support.state import SharedArrays, State
from pyg_gmembed.distances._compressed import CompressedGraph, useful_threads

_ENTRY_COST = 8  # nanoseconds of a query, for each entry of a mean label

_SAMPLED = 12  # how often a sample of trees holds each node
_LEFT = 0.25  # the share of its paths that is still uncovered when a sample has served
_DENSE = 4  # the mean degree from which a graph with hubs takes them by degree
_FIRST_HUBS = 16  # that are taken by degree. Each later round doubles their number.
_TELLING = 10  # entries of a mean label: from there on, a forecast is worth heeding
_OVERSHOOT = 1.7  # of a forecast for sampled hubs, whose first rounds are the least efficient
_CACHED_NODES = 50_000  # on a larger graph, all work takes over twice as long
_PEAK = 3.5  # times the labels' own memory


class HubLabels(SharedArrays):
    """Finished labels, as `labels.join_pair` takes them."""

    def __init__(self, starts: np.ndarray, hubs: np.ndarray, dist: np.ndarray) -> None:
        self.starts, self.hubs, self.dist = starts, hubs, dist
        num_labels = len(starts) * (1 if np.array_equal(*starts.T) else 2)
        self.cost = 30 + _ENTRY_COST * len(hubs) / max(num_labels, 1)

    def pair(self, u: int, v: int) -> float:
        return labels.join_pair(self.starts, self.hubs, self.dist, u, v)

    def paired(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        out = np.empty(len(first))

        def advance(part: int, rest: slice) -> int:
            own = out[rest][: int(ROUND_TIME / self.cost) + 1]
            labels.join_pairs(self.starts, self.hubs, self.dist, (first[rest], second[rest]), own)
            return len(own)

        run_rounds(advance, len(out), useful_threads(len(out), self.cost))
        return out

    def state_dict(self) -> State:
        arrays = {"starts": self.starts.view(np.int64), "hubs": self.hubs.view(np.int32)}
        return {name: torch.from_numpy(x) for name, x in (arrays | {"dist": self.dist}).items()}

    @classmethod
    def from_state_dict(cls, state: State, num_nodes: int) -> Self:
        """The kernels trust that each label starts and ends within the arrays."""
        starts, hubs = state["starts"].long().numpy(), state["hubs"].int().numpy().view(np.uint32)
        dist = state["dist"].to(torch.promote_types(state["dist"].dtype, torch.float32)).numpy()
        if starts.shape != (num_nodes, 2) or not hubs.shape == dist.shape == (hubs.size,):
            raise TypeError("the labels have the wrong shapes")
        if starts.min() < 0 or starts.max() >= len(hubs) or hubs[-1] != labels.END:
            raise IndexError("a label is out of range")
        return cls(starts.view(np.uint64), hubs, dist)


class Forecast(NamedTuple):
    """How far a build is, and what all of it will take."""

    share: float
    cost: float  # nanoseconds
    peak_bytes: float
    query_cost: float


class LabelBuilder:
    """Ranks some hubs, adds them to the labels, and samples the paths that are left, in turn.

    Its steps depend only on the graph. On roads, each halving of the paths that are left costs
    about the same, which gives the forecast. Where labels explode, hardly any get covered.
    """

    def __init__(self, graph: CompressedGraph) -> None:
        self._graph = graph
        count, (offsets, _, _, backward) = graph.num_rows, graph.two_way[0]
        self._bases = np.unique(np.array([0, backward], np.uint64))
        self._degree = np.diff(offsets).reshape(-1, count).mean(0)
        mean = self._degree.mean()
        self._by_degree = mean >= _DENSE and np.square(self._degree).mean() > 2 * mean**2

        spans = np.zeros((count + backward + 1, 3), np.uint64)
        self._labels: Any = spans, np.empty(0, np.uint32), np.empty(0, graph.dtype)
        self._state = labels.new_state(count, len(graph.heads), graph.rows[2], graph.dtype)
        room = count * (3 if self._by_degree else _SAMPLED + 1)
        self._tree = tuple(np.empty(room, kind) for kind in (np.uint32, graph.dtype, np.uint32))
        self._work = self._entries = 0
        self._share = 0.0

    def steps(self) -> Iterator[Forecast]:
        """Build the labels, and pause often enough for Ctrl-C and a budget."""
        count, rng = self._graph.num_rows, np.random.default_rng(0)
        is_free = np.ones(count, bool)
        first_size = None
        while len(free := np.flatnonzero(is_free).astype(np.uint32)):
            num_trees, total = yield from self._sample(rng.permutation(free))
            size = 1 + total / num_trees * len(free) / count
            first_size = first_size or size
            self._share = max(self._share, 1 - math.log(size) / math.log(first_size))
            yield self._forecast(max(self._share, 1e-3))

            rank = count - len(free)
            if self._by_degree or size < 3:
                hubs = free[np.argsort(-self._degree[free], kind="stable")]
                hubs = hubs if size < 3 else hubs[: max(rank, _FIRST_HUBS)]
            else:
                ties = self._degree / (self._degree.max() + 1)
                hubs = labels.choose_hubs(self._tree[0][:total], self._tree[2][:total], ties, _LEFT)
            yield from self._add(hubs, rank)
            is_free[hubs] = False

    def finish(self) -> HubLabels:
        del self._tree
        spans, hubs, dist = self._packed(0.0, 1, 1.0)
        hubs[spans[:-1, 1]], dist[spans[:-1, 1]] = labels.END, np.inf
        rows = np.column_stack([self._bases[-1] + self._graph.start, self._graph.place])
        return HubLabels(spans[rows.astype(np.int64), 0], hubs, dist)

    def _sample(self, roots: np.ndarray) -> Any:
        """Fill `_tree` with pruned trees. Returns their number, and their total size."""
        searches = self._both_ways(roots, np.full(len(roots), labels.END))
        node_cost = 50 + 2 * (self._label_size + self._degree.mean())
        limit = self._work + 2 * len(self._tree[0]) * node_cost
        done = total = 0
        while self._work < limit:
            count, total = self._grow(searches, done, total, min(ROUND_TIME, limit - self._work))
            if count == 0:
                break
            done += count
            yield self._forecast()
        return done, total

    def _add(self, hubs: np.ndarray, rank: int) -> Iterator[Forecast]:
        searches = self._both_ways(hubs, np.arange(rank, rank + len(hubs), dtype=np.uint32))
        done = 0
        while done < len(searches[0]):
            count, self._entries = self._grow(searches, done, self._entries, ROUND_TIME)
            if count == 0:
                self._labels = self._packed(0.25, 8, 1.5)
            done += count
            yield self._forecast()

    def _both_ways(self, roots: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, ...]:
        sides = len(self._bases)
        return roots.repeat(sides), np.tile(self._bases, len(roots)), ranks.repeat(sides)

    def _grow(self, searches: Any, done: int, total: int, limit: float) -> tuple[int, int]:
        rest = tuple(column[done:] for column in searches)
        arguments = rest, int(limit), self._labels, self._state, self._tree, total
        count, total, work = labels.grow_trees(*self._graph.two_way, *arguments)
        self._work += work
        return count, total

    def _packed(self, share: float, extra: int, spare: float) -> tuple[np.ndarray, ...]:
        """The labels in order, each with room for a ``share`` more and ``extra`` entries."""
        spans, _, old_dist = self._labels
        sizes = spans[:-1, 1] - spans[:-1, 0]
        rooms = (sizes * (1 + share) + extra).astype(np.uint64)
        starts, used = rooms.cumsum() - rooms, int(rooms.sum())
        hubs, dist = (np.empty(int(spare * used), kind) for kind in (np.uint32, old_dist.dtype))
        labels.copy_labels(self._labels, starts, hubs, dist)
        spans[:-1] = np.column_stack([starts, starts + sizes, starts + rooms])
        spans[-1] = 0, used, len(hubs)
        return spans, hubs, dist

    @property
    def _label_size(self) -> float:
        return self._entries / (len(self._labels[0]) - 1)

    def _forecast(self, share: float = 1.0) -> Forecast:
        """What is spent so far, scaled up if that is known to be a ``share`` of the whole."""
        share *= 1 if self._by_degree else _OVERSHOOT
        factor = max(1, 1 / share) if self._label_size >= _TELLING else 1
        size = self._entries * (4 + self._labels[2].itemsize) * _PEAK
        cost = self._work * (1.5 if self._graph.has_lengths else 1)
        cost *= 2.2 if self._graph.num_rows > _CACHED_NODES else 1
        query = _ENTRY_COST * self._label_size
        return Forecast(self._share, *(factor * x for x in (cost, size, query)))

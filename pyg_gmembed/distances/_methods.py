"""The choice among three exact methods for pairs: rows, a search from both ends, and the index.

Costs are in nanoseconds, but come from counted work and not from a clock. So the same calls always
take the same methods. The index is built once searches have cost more than it will, which at most
doubles the time of any job.
"""

from functools import cached_property
from typing import Any

import numpy as np
from torch.utils.data import get_worker_info

from pyg_gmembed._support.feedback import available_memory, progress_bar
from pyg_gmembed.distances import _searches
from pyg_gmembed.distances._compressed import CompressedGraph
from pyg_gmembed.distances._labels import HubLabels, LabelBuilder

_LEAST_TIME = 2 * 10**6  # of all searches so far: less does not pay for compiling another method
_LEAST_BUDGET = 2 * 10**8
_BUILD_ROWS = 1500  # a first guess at the cost of a build, in whole searches
_BUILD_SHARE = 0.6  # of the searches so far. The rest pays for earlier builds that gave up.
_CALL_COST = 50_000  # of the Python around a search
_LABEL_COST = 250  # of a pair in a typical index
_REPAYING_PAIRS = 10**6  # an index that costs more than their searches waits until it is needed
_FAST_SEARCH = 1500  # no search counts as faster, so that every small graph gets its index
_PROBES = 16  # pairs whose searches tell the cost of all
_SLOW_SEARCH = 10**5  # no more than those are tried where one takes longer
_MOST_DEGREE = 512  # with lengths and a higher mean degree, even an edge takes a whole search
_FLAT = 1 / 16  # of the arcs: where two sides follow more, one side that stops early is as fast


class Methods:
    """Answers checked pairs of one graph, and keeps its index."""

    def __init__(self, graph: CompressedGraph) -> None:
        self._graph = graph
        self.index: HubLabels | None = None
        self._spent = 0.0  # on searches that an index would have spared
        self._price: float = max(_LEAST_BUDGET, _BUILD_ROWS * graph.plain_cost)  # of a build

    @property
    def pair_cost(self) -> float:
        """Of a uniform pair that shares no end with another."""
        return self._search_cost if self.index is None else self.index.cost

    def paired(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """``[P]`` float64 distances."""
        if self.index is not None:
            return self.index.paired(first, second)
        component = self._graph.component
        out = np.where(first == second, 0.0, np.inf)
        rest = np.flatnonzero((first != second) & (component[first] == component[second]))
        if len(rest):
            out[rest] = self._searched(first[rest], second[rest])
        return out

    def table(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """``[S, T]`` in the graph's type, from the index if that beats a search from each."""
        graph = self._graph
        if self.index is None or len(targets) * self.index.cost > graph.row_cost:
            return _searches.table(graph, sources, targets)
        out = np.empty((len(sources), len(targets)), graph.dtype)
        size = 1 + (1 << 20) // max(len(targets), 1)
        for k in range(0, len(sources), size):
            ends = np.meshgrid(sources[k : k + size], targets, indexing="ij")
            out[k : k + size].reshape(-1)[:] = self.index.paired(*map(np.ravel, ends))
        return out

    def without_own_arc(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """As `paired`, but no path takes the arc from a pair's first node to its second."""
        graph, out = self._graph, np.empty(len(first))
        is_arc = _searches.hops_up_to_two(graph, first, second, np.full(len(first), 2)) == 1
        arcs = first[is_arc], second[is_arc]
        out[is_arc] = _searches.from_both_ends(graph, *arcs, skips_arc=True)[0]
        out[~is_arc] = self.paired(first[~is_arc], second[~is_arc])
        return out

    def may_be_near(self, first: Any, second: Any, lower: Any, upper: Any) -> Any:
        """Whether bounds are open and leave room for a path of two arcs, for one pair or many."""
        if not self._graph.has_lengths:
            return (lower < upper) & (lower <= 2)
        leaving, entering = self._longest_arcs
        return (lower < upper) & (lower <= leaving[first] + entering[second])

    @cached_property
    def _longest_arcs(self) -> np.ndarray:
        """``[2, N]``: of those that leave each node and that enter it, or −1 to settle no pair."""
        graph = self._graph
        if len(graph.heads) > _MOST_DEGREE * graph.num_rows:
            return np.full((2, len(graph.place)), -1.0)
        longest = np.zeros((2, graph.num_rows))
        for own, rows in zip(longest, (graph.tails, graph.heads), strict=True):
            np.maximum.at(own, rows, graph.lengths)
        return np.stack([longest[0, graph.start], longest[1, graph.place]])

    def close_bounds(
        self, ends: np.ndarray, lower: np.ndarray, upper: np.ndarray, rounds_outward: bool
    ) -> None:
        """Close the float32 bounds of the ``[2, P]`` pairs that lie within two hops, in place."""
        graph = self._graph
        rest = np.flatnonzero(self.may_be_near(ends[0], ends[1], lower, upper))
        first, second = ends[0][rest], ends[1][rest]
        if not graph.has_lengths:
            hops = _searches.hops_up_to_two(graph, first, second, upper[rest].clip(2, 3))
            lower[rest], upper[rest] = hops, np.where(hops < 3, hops, upper[rest])
            return
        hops = _searches.hops_up_to_two(graph, first, second, np.full(len(rest), 3))
        rest, true = rest[hops < 3], self.paired(first[hops < 3], second[hops < 3])
        lower[rest] = upper[rest] = true
        if rounds_outward:
            too_high, too_low = rest[lower[rest] > true], rest[upper[rest] < true]
            lower[too_high] = np.nextafter(lower[too_high], -np.inf)
            upper[too_low] = np.nextafter(upper[too_low], np.inf)

    def expect(self, cost: float) -> None:
        """Count searches that are done or due, and build the index if it has come to pay.

        Loader workers never do, as each would keep its own.
        """
        self._spent += cost
        if self.index is None and self._spent >= self._price and get_worker_info() is None:
            self._price = np.inf  # so other threads go on searching
            self.build(_BUILD_SHARE * self._spent)

    def build(
        self, budget: float, max_bytes: float | None = None, progress: bool | None = None
    ) -> str | None:
        """Build the index, unless searching is about as fast. Says which budget it would exceed."""
        max_bytes = available_memory() // 2 if max_bytes is None else max_bytes
        search_cost = max(self._search_cost, _FAST_SEARCH)
        worth = max(self._spent, _REPAYING_PAIRS * search_cost)
        builder = LabelBuilder(self._graph)
        style = {"total": 1.0, "delay": 1, "leave": False, "bar_format": "{l_bar}{bar}| {elapsed}"}
        with progress_bar(progress, "index", **style) as bar:
            for forecast in builder.steps():
                bar.update(forecast.share - bar.n)
                is_useless = forecast.query_cost > search_cost
                if is_useless or forecast.peak_bytes > max_bytes:
                    self._price = np.inf
                    return None if is_useless else f"{forecast.peak_bytes / 1e9:.2g} GB"
                if forecast.cost > min(budget, worth):
                    self._price = max(2 * forecast.cost, 4 * self._spent)
                    return None if forecast.cost > worth else f"{forecast.cost / 1e9:.2g} seconds"
        self.index = builder.finish()
        return None

    def _searched(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For two different nodes in one component."""
        graph = self._graph
        num_sources, num_targets = len(np.unique(first)), len(np.unique(second))
        is_backward = num_targets < num_sources // 2
        count = num_targets if is_backward else num_sources
        shares = _searches.shares_passes(graph, count)
        by_rows: float = count * (graph.row_cost if shares else graph.plain_cost * graph.reach)
        by_pairs = pair_cost = np.inf
        if self._spent + by_rows > _LEAST_TIME:
            stride = -(-len(first) // min(_PROBES, 1 + count // 32))
            found, pair_cost = self._probe(first[::stride], second[::stride])
            if stride == 1:
                self.expect(len(first) * pair_cost + _CALL_COST)
                return found
            by_pairs = len(first) * pair_cost
            if not shares and self._search_cost > _FLAT * len(graph.heads) * graph.arc_cost:
                by_rows = min(by_rows, count * pair_cost * (2 if graph.has_lengths else 1))
        self.expect(max(min(by_rows, by_pairs) - len(first) * _LABEL_COST, 0) + _CALL_COST)
        if self.index is not None:
            return self.index.paired(first, second)
        if by_pairs < by_rows:
            return _searches.from_both_ends(graph, first, second, pair_cost)[0]
        if is_backward:
            return _searches.by_rows(graph.reversed, second, first)
        return _searches.by_rows(graph, first, second)

    def _probe(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, float]:
        """Some pairs' distances from both ends, and their mean cost."""
        found, work = _searches.from_both_ends(self._graph, first, second)
        return found, 100 + work * self._graph.arc_cost / max(len(first), 1)

    @cached_property
    def _search_cost(self) -> float:
        """Of a uniform pair. Where searches are fast, a few would miss the rare slow ones."""
        if self._graph.num_rows == 0:
            return 0.0
        for count in (_PROBES, 16 * _PROBES):
            ends = np.random.default_rng(0).integers(len(self._graph.place), size=(2, count))
            cost = self._probe(*ends[:, ends[0] != ends[1]])[1]
            if cost > _SLOW_SEARCH:
                break
        return cost

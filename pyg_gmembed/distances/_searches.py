"""The searches of a `CompressedGraph`, on all of torch's threads. Nodes are checked indices."""

from typing import Any

import numpy as np

from pyg_gmembed._kernels import bidirectional, search
from pyg_gmembed._kernels.threads import ROUND_TIME, run_rounds
from pyg_gmembed.distances._compressed import CompressedGraph

_MIN_BIT_SOURCES = 6
_MIN_BIT_TIME = 3_000_000  # nanoseconds for all of a graph's searches: less does not pay to compile
_MIN_BIT_REACH = 1 / 16  # a pass is over all components, and a plain search over one
_NEAREST_TIME = 100  # nanoseconds for each node that `nearest` meets
_MOST_ENTRIES = 1 << 27  # that one search from many members may hold


def shares_passes(graph: CompressedGraph, num_sources: int) -> bool:
    """Whether 64 sources at a time are searched together."""
    is_tiny = graph.num_rows * graph.plain_cost < _MIN_BIT_TIME
    is_many = num_sources >= _MIN_BIT_SOURCES and graph.reach > _MIN_BIT_REACH
    return graph.is_shallow and is_many and not is_tiny


def table(graph: CompressedGraph, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """``[S, T]``, by a search from each source."""
    starts, ends = graph.start[sources], graph.place[targets]
    if not shares_passes(graph, len(starts)):
        spans = np.tile([0, len(ends)], (len(starts), 1))
        out = _plain_searches(graph, starts, spans, ends).reshape(len(starts), len(ends))
        if graph.has_zones:  # a zone's search starts in one row, and finds it in another
            out[sources[:, None] == targets] = 0
        return out

    out = np.empty((len(starts), len(ends)), graph.dtype)
    parts = min(graph.threads_for(len(starts)), len(starts) // _MIN_BIT_SOURCES)
    size = search.SOURCES_AT_ONCE * max(1, ROUND_TIME // (search.SOURCES_AT_ONCE * graph.row_cost))

    def advance(part: int, rest: slice) -> int:
        own = starts[rest][:size]
        for k in range(0, len(own), search.SOURCES_AT_ONCE):
            rows = slice(k, k + search.SOURCES_AT_ONCE)
            search.bit_search(graph.offsets, graph.heads, own[rows], ends, out[rest][rows])
        return len(own)

    run_rounds(advance, len(starts), parts)
    return out


def by_rows(graph: CompressedGraph, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """``[P]``, by a search from each distinct first end, which stops at its last target."""
    sources, row, sizes = np.unique(first, return_inverse=True, return_counts=True)
    order, limits = row.argsort(), np.append(0, sizes.cumsum())
    out = np.empty(len(first))
    if not shares_passes(graph, len(sources)):
        spans = np.column_stack([limits[:-1], limits[1:]])
        out[order] = _plain_searches(graph, graph.start[sources], spans, graph.place[second[order]])
        return out
    size = search.SOURCES_AT_ONCE * graph.threads_for(len(sources))
    for k in range(0, len(sources), size):
        pairs = order[limits[k] : limits[min(k + size, len(sources))]]
        targets, column = np.unique(second[pairs], return_inverse=True)
        out[pairs] = table(graph, sources[k : k + size], targets)[row[pairs] - k, column]
    return out


def _plain_searches(
    graph: CompressedGraph, starts: np.ndarray, spans: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    places = np.append(0, np.diff(spans).cumsum())
    out = np.empty(places[-1], graph.dtype)

    def advance(part: int, rest: slice) -> int:
        with graph.scratch(search.new_state) as state:
            arguments = starts[rest], spans[rest], ends, state, out[places[rest.start] :]
            return search.search_rows(*graph.rows, *arguments, graph.nodes_per_round)

    run_rounds(advance, len(starts), graph.threads_for(len(starts)))
    return out


def from_both_ends(
    graph: CompressedGraph,
    first: np.ndarray,
    second: np.ndarray,
    cost: float = 1000,
    skips_arc: bool = False,
) -> tuple[np.ndarray, int]:
    """``[P]`` for pairs of two nodes, at about ``cost`` each, and the arcs that were followed."""
    starts, ends = graph.start[first], graph.place[second]
    out = np.empty(len(first))
    limit, work = int(ROUND_TIME / graph.arc_cost), []

    def advance(part: int, rest: slice) -> int:
        with graph.scratch(bidirectional.new_state) as state:
            arguments = (starts[rest], ends[rest]), skips_arc, limit, state, out[rest]
            done, arcs, _ = bidirectional.search_pairs(*graph.two_way, *arguments)
        work.append(arcs)
        return done

    run_rounds(advance, len(first), graph.threads_for(len(first), cost))
    return out, sum(work)


def hops_up_to_two(
    graph: CompressedGraph, first: np.ndarray, second: np.ndarray, most: np.ndarray
) -> np.ndarray:
    """``[P]``: the fewest arcs between two nodes, or ``most`` if that is less. It is 2 or 3."""
    starts, ends, hops = graph.start[first], graph.place[second], most.astype(np.int8)
    cost = 30 + len(graph.heads) / max(graph.num_rows, 1)

    def advance(part: int, rest: slice) -> int:
        own, is_marked = hops[rest][: 1 + int(ROUND_TIME / cost)], np.zeros(graph.num_rows, bool)
        bidirectional.hops_up_to_two(graph.two_way[0], (starts[rest], ends[rest]), own, is_marked)
        return len(own)

    run_rounds(advance, len(hops), graph.threads_for(len(hops), cost))
    return hops


def path(graph: CompressedGraph, u: int, v: int) -> np.ndarray:
    """The nodes of a shortest path between two different ones, or none."""
    ends, found = (graph.start[[u]], graph.place[[v]]), np.empty(1)
    with graph.scratch(bidirectional.new_state) as state:
        arguments = ends, False, 0, state, found
        middle = bidirectional.search_pairs(*graph.two_way, *arguments)[2]
        if found[0] == np.inf:
            return np.empty(0, np.int64)
        halves, parent = ([middle], [middle]), state[2]
        for side, half in enumerate(halves):
            while half[-1] != ends[side][0]:
                half.append(parent[side, half[-1]])
    return graph.order[halves[0][::-1] + halves[1][1:]].astype(np.int64)


def nearest(
    graph: CompressedGraph, sources: np.ndarray, k: int, among: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """``[S, k]`` distances and nodes, from the mask ``among``, and padded with infinity and −1."""
    num_members = len(graph.place) if among is None else int(np.count_nonzero(among))
    if among is not None:
        # A search meets between the share k / M of the graph, if members lie evenly, and all of it.
        kept, met = min(k + 1, num_members), len(sources) * min(1, k / num_members) ** 0.5
        if 4 * kept < met and kept * (graph.num_rows + len(graph.heads)) <= _MOST_ENTRIES:
            return _from_members(graph.reversed, sources, k, np.flatnonzero(among), kept)

    dist, index = np.full((len(sources), k), np.inf), np.full((len(sources), k), -1)
    wanted = None if among is None else among[graph.order]
    cost = min(graph.plain_cost, 1 + _NEAREST_TIME * k * len(graph.place) // max(num_members, 1))

    def advance(part: int, rest: slice) -> int:
        own = slice(rest.start, min(rest.start + 1 + ROUND_TIME // cost, rest.stop))
        _fill_nearest(graph, sources[own], wanted, np.inf, (index[own], dist[own]))
        return own.stop - own.start

    run_rounds(advance, len(sources), graph.threads_for(len(sources), cost))
    return dist, index


def _from_members(
    backward: CompressedGraph, sources: np.ndarray, k: int, members: np.ndarray, kept: int
) -> tuple[np.ndarray, np.ndarray]:
    """`nearest` for many sources, by one search in which each node keeps its first few members."""
    found = search.nearest_of_many(*backward.rows, backward.start[members], members, kept)
    padding = (0, 0), (0, k + 1 - kept)
    dist = np.pad(found[0][backward.place[sources]], padding, constant_values=np.inf)
    index = np.pad(found[1][backward.place[sources]], padding, constant_values=-1)
    others = (index == sources[:, None]).argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(dist, others, 1), np.take_along_axis(index, others, 1)


def within(graph: CompressedGraph, node: int, radius: float) -> tuple[np.ndarray, np.ndarray]:
    dist, index = np.empty((1, graph.num_rows)), np.empty((1, graph.num_rows), np.int64)
    count = _fill_nearest(graph, np.array([node]), None, radius, (index, dist))
    return dist[0, :count].copy(), index[0, :count].copy()


def _fill_nearest(graph: CompressedGraph, sources: np.ndarray, *arguments: Any) -> int:
    rows = np.column_stack([graph.start[sources], graph.place[sources]])
    if graph.has_lengths:
        return search.nearest_by_length(*graph.rows_by_length, graph.order, rows, *arguments)
    return search.nearest_by_hops(graph.offsets, graph.heads, graph.order, rows, *arguments)

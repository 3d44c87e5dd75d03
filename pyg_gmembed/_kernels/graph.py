"""Building and walking graphs in compressed rows. See `search` for the layout."""

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel, step


@step
def _accumulate(counts: Array) -> None:
    """`np.cumsum` in place, which takes a third of a second to compile."""
    for k in range(1, len(counts)):
        counts[k] += counts[k - 1]


@kernel
def to_csr(
    tails: Array, ends: Array, lengths: Array, num_nodes: int, both_ways: bool
) -> tuple[Array, Array, Array]:
    """Rows without self-loops, in which the shortest of repeated arcs stands for them all.

    ``lengths`` is empty where hops count. A row is sorted, so the order of the edges is lost.
    """
    starts = np.zeros(num_nodes + 2, np.int64)
    for e in range(len(tails)):
        starts[ends[e] + 2] += 1
        starts[tails[e] + 2] += both_ways
    _accumulate(starts)
    weighted = len(lengths) > 0
    origins = np.empty(starts[-1], np.uint32)
    carried = np.empty(starts[-1] * weighted)
    room = np.zeros(num_nodes + 1, np.int64)
    for e in range(len(tails)):
        for way in range(1 + both_ways):
            v, w = (ends[e], tails[e]) if way else (tails[e], ends[e])
            origins[starts[w + 1]] = v
            if weighted:
                carried[starts[w + 1]] = lengths[e]
            starts[w + 1] += 1
            room[v + 1] += 1

    # Arcs are now grouped by head. Dealing them out by tail sorts each row.
    _accumulate(room)
    filled = room[:-1].copy()
    heads, kept = np.empty_like(origins), np.empty_like(carried)
    for w in range(num_nodes):
        for arc in range(starts[w], starts[w + 1]):
            v = origins[arc]
            if filled[v] > room[v] and heads[filled[v] - 1] == w:
                if weighted:
                    kept[filled[v] - 1] = min(kept[filled[v] - 1], carried[arc])
            elif v != w:
                heads[filled[v]] = w
                if weighted:
                    kept[filled[v]] = carried[arc]
                filled[v] += 1

    offsets = np.zeros(num_nodes + 1, np.uint64)
    size = 0
    for v in range(num_nodes):
        for arc in range(room[v], filled[v]):
            heads[size] = heads[arc]
            if weighted:
                kept[size] = kept[arc]
            size += 1
        offsets[v + 1] = size
    return offsets, heads[:size].copy(), kept[: size * weighted].copy()


@kernel
def label_components(offsets: Array, heads: Array) -> tuple[Array, Array, int]:
    """Label the components of an undirected graph, in the order of their first nodes.

    Also returns the nodes in the order of the visit, and the greatest depth below a first node.
    """
    n = len(offsets) - 1
    component = np.empty(n, np.int64)
    component[:] = -1
    order = np.empty(n, np.uint32)
    head = tail = count = deepest = 0
    for root in range(n):
        if component[root] >= 0:
            continue
        component[root] = count
        order[tail] = root
        tail += 1
        depth, level_end = 0, tail
        while head < tail:
            if head == level_end:
                depth = depth + 1
                level_end = tail
            v = order[head]
            head += 1
            for arc in range(offsets[v], offsets[v + 1]):
                if component[heads[arc]] < 0:
                    component[heads[arc]] = count
                    order[tail] = heads[arc]
                    tail += 1
        deepest = max(deepest, depth)
        count = count + 1
    return component, order, deepest


@kernel
def renumber(
    offsets: Array, heads: Array, lengths: Array, order: Array, place: Array
) -> tuple[Array, Array, Array]:
    """A copy of a graph with node ``order[k]`` as node k. ``place`` inverts ``order``."""
    new_offsets = np.zeros(len(offsets), np.uint64)
    new_heads, new_lengths = np.empty_like(heads), np.empty_like(lengths)
    size = 0
    for k in range(len(order)):
        for arc in range(offsets[order[k]], offsets[order[k] + 1]):
            new_heads[size] = place[heads[arc]]
            if len(lengths):
                new_lengths[size] = lengths[arc]
            size += 1
        new_offsets[k + 1] = size
    return new_offsets, new_heads, new_lengths

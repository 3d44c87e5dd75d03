"""The distance of a pair, by a search from both of its ends that widens the cheaper side.

The graph is ``(offsets, heads, lengths, backward)``, in compressed rows as in `search`. The arcs
that enter node v are in row ``backward + v``, and ``backward`` is 0 where those are its own arcs.

*Work* counts the arcs that a search follows. With ``skips_arc``, a path may not take the arc from
the pair's first end to its second.
"""

from typing import Any

import numpy as np

from pyg_gmembed._kernels.jit import Array, lean_kernel, step
from pyg_gmembed._kernels.search import pop, push

_ZERO, _ONE = np.uint64(0), np.uint64(1)
_NOBODY = np.uint32(2**32 - 1)


def new_state(num_nodes: int, num_arcs: int, lengths: Any, dtype: Any) -> tuple[Array, ...]:
    """One thread's scratch for both sides: distances, the nodes met, their parents, and heaps."""
    heap = 2, 0 if lengths is None else num_arcs + 3
    return (
        np.full((num_nodes, 2), np.inf, dtype),
        np.empty((2, num_nodes + 1), np.uint32),
        np.empty((2, num_nodes + 1), np.uint32),
        np.empty(heap),
        np.empty(heap, np.uint32),
        np.empty((4, 2), np.uint64),
    )


@step
def _breadth_first(graph: Any, ends: Any, skips_arc: bool, state: Any) -> Any:
    """Add a level at a time, until the sides touch."""
    offsets, heads, _, _ = graph
    dist, met, parent, _, _, (count, done, pending, base) = state
    work, spare = 0, np.uint32(len(dist))
    while count[0] > done[0] and count[1] > done[1]:
        for side in range(2):
            for k in range(done[side], count[side] if pending[side] == 0 else done[side]):
                row = base[side] + met[side, k]
                pending[side] += offsets[row + _ONE] - offsets[row]
        side = np.int64(pending[1] < pending[0])
        work += np.int64(pending[side])
        size = count[side]
        banned = ends[1 - side] if skips_arc and done[side] == 0 else _NOBODY
        level = dist[met[side, done[side]], side] + np.float32(1)
        for k in range(done[side], count[side]):
            v = met[side, k]
            for arc in range(offsets[base[side] + v], offsets[base[side] + v + _ONE]):
                w = heads[arc]
                if w == banned:
                    continue
                is_new = dist[w, side] > level  # hard to predict, so nothing branches on it
                dist[w, side] = min(dist[w, side], level)
                parent[side, w if is_new else spare] = v
                met[side, size] = w
                size += np.uint64(is_new)
                if dist[w, 1 - side] < np.inf:
                    count[side] = size
                    return np.float64(level) + dist[w, 1 - side], w, work
        done[side], count[side], pending[side] = count[side], size, _ZERO
    return np.inf, _NOBODY, work


@step
def _dijkstra(graph: Any, ends: Any, skips_arc: bool, state: Any) -> Any:
    """Settle a node at a time, until the two radii add up to the best path."""
    offsets, heads, lengths, _ = graph
    dist, met, parent, keys, items, (count, size, _, base) = state
    for side in range(2):
        size[side] = push(keys[side], items[side], _ZERO, 0.0, ends[side])
    best, middle, work = np.inf, _NOBODY, 0
    while keys[0, 1] + keys[1, 1] < best:
        side = np.int64(size[1] < size[0])
        own_keys, own_items = keys[side], items[side]
        d, v = own_keys[1], own_items[1]
        size[side] = pop(own_keys, own_items, size[side])
        if d > dist[v, side]:
            continue
        first, last = offsets[base[side] + v], offsets[base[side] + v + _ONE]
        work += np.int64(last - first)
        banned = ends[1 - side] if skips_arc and v == ends[side] else _NOBODY
        for arc in range(first, last):
            w = heads[arc]
            through = d + lengths[arc]
            if through < dist[w, side] and through < best and w != banned:
                met[side, count[side]] = w
                count[side] += np.uint64(dist[w, side] == np.inf)
                dist[w, side] = through
                parent[side, w] = v
                size[side] = push(own_keys, own_items, size[side], through, w)
                if through + dist[w, 1 - side] < best:
                    best, middle = through + dist[w, 1 - side], w
    return best, middle, work


@step
def meet(
    graph: Any, lengths: Any, ends: Any, skips_arc: bool, state: Any
) -> tuple[float, int, int]:
    """The distance of two different nodes, the node where the sides met, and the work."""
    dist, met, _, _, _, (count, done, pending, base) = state
    for side in range(2):
        dist[ends[side], side] = 0
        met[side, 0] = ends[side]
        count[side], done[side], pending[side], base[side] = 1, 0, 0, side * graph[3]
    if lengths is None:
        found = _breadth_first(graph, ends, skips_arc, state)
    else:
        found = _dijkstra(graph, ends, skips_arc, state)
    for side in range(2):
        for k in range(count[side]):
            dist[met[side, k], side] = np.inf
    return found


@lean_kernel
def hops_up_to_two(graph: Any, ends: Any, known: Array, is_marked: Array) -> None:
    """Lower ``known`` ``[P]`` to a pair's hops, where those are 1 or 2. It starts at 2 or 3."""
    offsets, heads, _, backward = graph
    for k in range(len(known)):
        u, v = ends[0][k], ends[1][k]
        few = heads[offsets[u] : offsets[u + 1]]
        many = heads[offsets[backward + v] : offsets[backward + v + 1]]
        goal = v
        if len(few) > len(many):
            few, many, goal = many, few, u
        is_arc = False
        for w in few:
            is_arc |= w == goal
        if is_arc:
            known[k] = 1
        elif known[k] > 2:
            for w in few:
                is_marked[w] = True
            for w in many:
                if is_marked[w]:
                    known[k] = 2
                    break
            for w in few:
                is_marked[w] = False


@lean_kernel
def search_pairs(
    graph: Any, lengths: Any, ends: Any, skips_arc: bool, limit: int, state: Any, out: Array
) -> tuple[int, int, int]:
    """Fill ``out``. It returns early once the work exceeds a ``limit``.

    Returns how many pairs are done, their work, and where the last one's sides met.
    """
    total, middle = 0, _NOBODY
    for k in range(len(out)):
        pair = ends[0][k], ends[1][k]
        out[k], middle, work = meet(graph, lengths, pair, skips_arc, state)
        total += work + 1
        if total > limit:
            return k + 1, total, middle
    return len(out), total, middle

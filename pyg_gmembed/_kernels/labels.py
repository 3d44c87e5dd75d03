"""Pruned hub labels (Akiba, Iwata and Yoshida, 2013), and the order of their hubs.

A node's *label* lists hubs, by rank, with their distances. Two labels share a hub on a shortest
path between their nodes. Each hub in turn searches the graph, and stops wherever the labels so far
know a path as short. So it labels only its *pruned tree*.

The graph is that of `bidirectional`. Row v has the label for paths to v, and row ``backward + v``
that for paths from it. While they grow, labels are ``(spans, hubs, dist)``: a row of ``spans`` has
a label's start, its stop, and the stop of its room. The last row is that of the whole arrays.

Hubs are ordered as by Delling, Goldberg, Pajor and Werneck (2014): in a sample of pruned trees, the
next hub is the node with the most descendants. We add up the square roots of their numbers, or the
nodes near a few roots would win: that made labels up to twice as long.

*Work* is about the nanoseconds that a search takes.
"""

from typing import Any

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel, lean_kernel, prefetch, step
from pyg_gmembed._kernels.search import pop, push

END = np.uint32(2**32 - 1)  # the last hub of every finished label

_ZERO, _ONE = np.uint64(0), np.uint64(1)
_START, _STOP, _ROOM = 0, 1, 2
_TIE = 1 + 1e-13  # sums of the same lengths in another order differ by less
_NODE_WORK, _ENTRY_WORK = 40, 2  # an arc counts as an entry
_AHEAD = 4  # pairs whose labels are being loaded


def new_state(num_nodes: int, num_arcs: int, lengths: Any, dtype: Any) -> tuple[Array, ...]:
    """Scratch: the nodes' and the hubs' distances, the nodes met, their parents, and a heap."""
    heap = 0 if lengths is None else num_arcs + 3
    return (
        *np.full((2, num_nodes), np.inf, dtype),
        *np.empty((2, num_nodes + 1), np.uint32),
        np.empty(heap),
        np.empty(heap, np.uint32),
    )


@step
def _pruned_tree(
    graph: Any, lengths: Any, root: int, base: Any, labels: Any, state: Any, tree: Any
) -> tuple[int, int]:
    """Search from a root, along the rows from ``base`` on. Returns the tree's size, and the work.

    ``tree`` gets the nodes, their distances, and their parents' places, which are earlier.
    """
    offsets, heads, _, backward = graph
    spans, hubs, hub_dist = labels
    dist, via, met, parent, keys, items = state
    nodes, depth, above = tree
    own = spans[np.uint64(backward) - base + root]
    for k in range(own[_START], own[_STOP]):
        via[hubs[k]] = hub_dist[k]
    dist[root], met[0], parent[root] = 0, root, 0
    waiting = _ONE if lengths is None else push(keys, items, _ZERO, 0.0, root)
    count, size, work = _ONE, 0, 0
    while waiting:
        if lengths is None:
            v = met[count - waiting]
            waiting -= _ONE
            d = bound = dist[v]
        else:
            d, v = keys[1], items[1]
            waiting = pop(keys, items, waiting)
            bound = d * _TIE
            if d > dist[v]:
                continue
        row = base + v
        k, stop = spans[row, _START], spans[row, _STOP]
        while k < stop and via[hubs[k]] + hub_dist[k] > bound:
            k += _ONE
        work += _NODE_WORK + _ENTRY_WORK * np.int64(k - spans[row, _START])
        if k < stop:
            continue

        nodes[size], depth[size], above[size] = v, d, parent[v]
        work += _ENTRY_WORK * np.int64(offsets[row + _ONE] - offsets[row])
        for arc in range(offsets[row], offsets[row + _ONE]):
            w = heads[arc]
            through = d + (np.float32(1) if lengths is None else lengths[arc])
            if through < dist[w]:
                met[count] = w
                count += np.uint64(dist[w] == np.inf)
                dist[w], parent[w] = through, size
                if lengths is None:
                    waiting += _ONE
                else:
                    waiting = push(keys, items, waiting, through, w)
                prefetch(hubs, spans[base + w, _START])
                prefetch(hub_dist, spans[base + w, _START])
        size += 1
    for k in range(count):
        dist[met[k]] = np.inf
    for k in range(own[_START], own[_STOP]):
        via[hubs[k]] = np.inf
    return size, work


@step
def _make_room(labels: Any, row: Any) -> bool:
    """Move a full label to the end of the arrays. Says whether it has room for an entry."""
    spans, hubs, dist = labels
    own, whole = spans[row], spans[-1]
    if own[_STOP] < own[_ROOM]:
        return True
    size = own[_STOP] - own[_START]
    room = size + (size >> _ONE) + np.uint64(8)
    if whole[_STOP] + room > whole[_ROOM]:
        return False
    start = whole[_STOP]
    for k in range(size):
        hubs[start + k] = hubs[own[_START] + k]
        dist[start + k] = dist[own[_START] + k]
    own[_START], own[_STOP], own[_ROOM] = start, start + size, start + room
    whole[_STOP] += room
    return True


@lean_kernel
def grow_trees(
    graph: Any, lengths: Any, roots: Any, limit: int, labels: Any, state: Any, tree: Any, total: int
) -> tuple[int, int, int]:
    """Search from some roots, until the work exceeds a ``limit`` or there is no more room.

    ``roots`` has their nodes, their first rows and their ranks as hubs. Those of rank `END` are a
    sample, whose trees follow the ``total`` entries that ``tree`` has.

    Returns how many roots are done, that total with their trees' sizes, and the work.
    """
    spans, hubs, dist = labels
    spent = 0
    for k in range(len(roots[0])):
        root, base, rank = roots[0][k], roots[1][k], roots[2][k]
        first = total if rank == END else 0
        nodes, depth, above = tree[0][first:], tree[1][first:], tree[2][first:]
        if spent > limit or len(nodes) < len(state[0]):
            return k, total, spent
        size, work = _pruned_tree(graph, lengths, root, base, labels, state, (nodes, depth, above))
        for j in range(size):
            above[j] += first
            if rank != END and not _make_room(labels, base + nodes[j]):
                return k, total, spent
        for j in range(size if rank != END else 0):
            own = spans[base + nodes[j]]
            hubs[own[_STOP]], dist[own[_STOP]] = rank, depth[j]
            own[_STOP] += _ONE
        total += size
        spent += work
    return len(roots[0]), total, spent


@lean_kernel
def copy_labels(labels: Any, starts: Array, hubs: Array, dist: Array) -> None:
    spans, old_hubs, old_dist = labels
    for row in range(len(starts)):
        first = spans[row, _START]
        for k in range(spans[row, _STOP] - first):
            hubs[starts[row] + k] = old_hubs[first + k]
            dist[starts[row] + k] = old_dist[first + k]


@kernel
def choose_hubs(nodes: Array, above: Array, score: Array, share: float) -> Array:
    """The nodes that cover the most paths of some trees in turn, until a ``share`` is left.

    A root is its own parent. ``score`` ``[N]`` starts as what breaks ties, below 1.
    """
    size = np.ones(len(nodes), np.int32)  # each entry's descendants that no hub covers, with itself
    child, sibling, same = np.full((3, len(nodes)), -1, np.int32)
    entry = np.full(len(score), -1, np.int32)  # a node's first entry, which ``same`` leads on from
    for k in range(len(nodes) - 1, -1, -1):
        same[k], entry[nodes[k]] = entry[nodes[k]], k
        score[nodes[k]] += np.sqrt(size[k])
        if above[k] != k:
            size[above[k]] += size[k]
            sibling[k], child[above[k]] = child[above[k]], k
    keys = np.empty(len(score) + 2)
    items, chosen, stack = np.empty((3, len(score) + 2), np.uint32)
    waiting = _ZERO
    for v in range(len(score)):
        if entry[v] >= 0:
            waiting = push(keys, items, waiting, -score[v], v)

    count, left = 0, len(nodes)
    while left > share * len(nodes):
        key, v = keys[1], items[1]
        waiting = pop(keys, items, waiting)
        if key != -score[v]:
            waiting = push(keys, items, waiting, -score[v], v)
            continue
        chosen[count] = v
        count += 1
        k = entry[v]
        while k >= 0:
            covered, j = size[k], k
            left -= covered
            while covered and above[j] != j:
                j = above[j]
                score[nodes[j]] -= np.sqrt(size[j]) - np.sqrt(size[j] - covered)
                size[j] -= covered
            stack[0], depth = k, np.int64(covered > 0)
            while depth:
                depth -= 1
                j = stack[depth]
                score[nodes[j]] -= np.sqrt(size[j])
                size[j] = 0
                j = child[j]
                while j >= 0:
                    stack[depth] = j
                    depth += size[j] > 0
                    j = sibling[j]
            k = same[k]
    return chosen[:count]


@lean_kernel
def join_pair(starts: Array, hubs: Array, dist: Array, u: int, v: int) -> float:
    """The distance of one pair. ``starts`` ``[N, 2]`` has each node's labels, from it and to it."""
    return _joined(starts, hubs, dist, u, v)


@lean_kernel
def join_pairs(starts: Array, hubs: Array, dist: Array, ends: Any, out: Array) -> None:
    for k in range(len(out)):
        for side in range(2):
            prefetch(starts, 2 * ends[side][min(k + 2 * _AHEAD, len(out) - 1)])
            start = starts[ends[side][min(k + _AHEAD, len(out) - 1)], side]
            for entry in range(0, 48, 16):
                prefetch(hubs, np.int64(start) + entry)
                prefetch(dist, np.int64(start) + entry)
        out[k] = _joined(starts, hubs, dist, ends[0][k], ends[1][k])


@step
def _joined(starts: Array, hubs: Array, dist: Array, u: int, v: int) -> float:
    """Merge two sorted labels, without a branch that depends on them."""
    i, j = starts[u, 0], starts[v, 1]
    best = np.inf if u != v else 0.0
    while max(hubs[i], hubs[j]) != END:
        a, b = hubs[i], hubs[j]
        through = np.float64(dist[i]) + dist[j]
        best = min(best, through if a == b else np.inf)
        i += np.uint64(a <= b)
        j += np.uint64(b <= a)
    return best

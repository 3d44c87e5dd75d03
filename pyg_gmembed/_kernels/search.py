"""Shortest paths over a graph in compressed rows: ``(offsets, heads, lengths)``.

Node v's arcs lead to ``heads[offsets[v]:offsets[v + 1]]``. Node numbers and offsets are unsigned,
which spares every look-up a test for negative indices. ``lengths`` is None where hops count.
"""

from typing import Any

import numpy as np

from pyg_gmembed._kernels.hashing import below
from pyg_gmembed._kernels.jit import Array, kernel, step

_ZERO, _ONE = np.uint64(0), np.uint64(1)
_FEW, _LINE = np.uint64(4), np.uint64(256)  # arcs: of a node that is lined up, and of a full line


@step
def _breadth_first(offsets: Array, heads: Array, source: int, pending: int, state: Any) -> int:
    """Breadth-first search that lines up the arcs of many nodes, and relaxes them without a branch.

    On roads, a loop over each node's few arcs and a test of each head are both mispredicted.
    """
    dist, wanted, met, _, line = state
    dist[source] = 0
    met[0] = source
    pending -= wanted[source]
    head = _ZERO
    level_end = _ZERO
    tail = _ONE
    last_arc = np.uint64(len(heads) - 1)
    while head < tail and pending != 0 and len(heads):
        level_end = tail if head == level_end else level_end
        level = dist.dtype.type(dist[met[head]] + 1)
        size = _ZERO
        known = tail
        while head < level_end and size < _LINE:
            first = offsets[met[head]]
            last = offsets[met[head] + _ONE]
            if last - first > _FEW:
                break
            for k in range(_FEW):
                line[size + k] = heads[min(first + k, last_arc)]
            head += _ONE
            size += last - first
        for k in range(size):
            w = line[k]
            met[tail] = w
            tail += np.uint64(dist[w] > level)
            dist[w] = min(dist[w], level)

        if head < level_end:
            first = offsets[met[head]]
            last = offsets[met[head] + _ONE]
            head += _ONE
            for arc in range(first, last):
                w = heads[arc]
                if dist[w] > level:
                    dist[w] = level
                    met[tail] = w
                    tail += _ONE
        for k in range(known, tail if pending > 0 else known):
            pending -= wanted[met[k]]
    return np.int64(tail)


@step
def _dijkstra(
    offsets: Array, heads: Array, lengths: Array, source: int, pending: int, state: Any
) -> int:
    """Dijkstra's method on a binary heap, from slot 1, that leaves outdated entries in place."""
    dist, wanted, met, keys, nodes = state
    dist[source] = 0.0
    met[0] = source
    keys[1] = 0.0
    nodes[1] = source
    count, size = 1, _ONE
    while size > 0:
        d, v = keys[1], nodes[1]
        if d == dist[v]:
            pending -= wanted[v]
            if pending == 0:
                return count

        key = keys[size]
        node = nodes[size]
        slot = _ONE
        keys[size] = np.inf
        size -= _ONE
        while slot + slot <= size:
            child = slot + slot
            child += np.uint64(keys[child + _ONE] < keys[child])
            if keys[child] >= key:
                break
            keys[slot] = keys[child]
            nodes[slot] = nodes[child]
            slot = child
        keys[slot] = key
        nodes[slot] = node
        if d > dist[v]:
            continue

        first = offsets[v]
        last = offsets[v + _ONE]
        for arc in range(first, last):
            before = v
            w = heads[arc]
            through = d + lengths[arc]
            while through < dist[w]:
                met[count] = w
                count += dist[w] == np.inf
                dist[w] = through
                # A full search runs along a chain at once. Only junctions need the heap.
                onward = offsets[w]
                if pending < 0 and offsets[w + _ONE] - onward == 2:
                    back = onward + np.uint64(heads[onward] != before)
                    if heads[back] == before:
                        onward += np.uint64(back == onward)
                        before = w
                        w = heads[onward]
                        through = through + lengths[onward]
                        continue
                size += _ONE
                slot = size
                while slot > 1 and keys[slot >> _ONE] > through:
                    keys[slot] = keys[slot >> _ONE]
                    nodes[slot] = nodes[slot >> _ONE]
                    slot >>= _ONE
                keys[slot] = through
                nodes[slot] = w
    return count


@step
def search(
    offsets: Array, heads: Array, lengths: Any, source: int, pending: int, state: Any
) -> int:
    """Search until ``pending`` wanted nodes are settled, and return how many nodes were met.

    A negative ``pending`` searches everything.
    """
    if lengths is None:
        return _breadth_first(offsets, heads, source, pending, state)
    else:
        return _dijkstra(offsets, heads, lengths, source, pending, state)


@step
def forget(state: Any, count: int) -> None:
    """Make the state ready for another search, in time that depends only on the last one."""
    dist, met = state[0], state[2]
    if 8 * count > len(dist):
        dist[:] = np.inf
    else:
        for k in range(count):
            dist[met[k]] = np.inf


def new_state(num_nodes: int, num_arcs: int, lengths: Any, dtype: Any) -> tuple[Array, ...]:
    """One thread's scratch: distances, the nodes wanted, the nodes met, and a heap or line."""
    heap = int(_LINE + _FEW) if lengths is None else num_arcs + 3
    return (
        np.full(num_nodes, np.inf, dtype),
        np.zeros(num_nodes, np.int8),
        np.empty(num_nodes + 1, np.uint32),
        np.empty(heap),
        np.empty(heap, np.uint32),
    )


@kernel
def search_rows(
    offsets: Array,
    heads: Array,
    lengths: Any,
    sources: Array,
    targets: Array,
    state: Any,
    out: Array,
    budget: int,
) -> int:
    """Fill ``out[s]`` with the distances from ``sources[s]`` to its row of ``targets``.

    A single row of targets serves every source. It stops once the searches have met ``budget``
    nodes, and returns how many sources are done.
    """
    dist, wanted = state[0], state[1]
    shared = len(targets) == 1
    pending = -1
    may_end_early = 4 * targets.shape[1] <= len(dist)
    for s in range(len(sources)):
        row = targets[0 if shared else s]
        if may_end_early and (s == 0 or not shared):
            pending = 0
            for target in row:
                pending += 1 - wanted[target]
                wanted[target] = 1
        count = search(offsets, heads, lengths, sources[s], pending, state)
        for t in range(len(row)):
            out[s, t] = dist[row[t]]
        forget(state, count)
        budget -= count + len(row)
        if may_end_early and (budget <= 0 or not shared):
            for target in row:
                wanted[target] = 0
        if budget <= 0:
            return s + 1
    return len(sources)


@kernel
def sample_reached(
    offsets: Array,
    heads: Array,
    lengths: Any,
    sources: Array,
    share: float,
    seed: int,
    state: Any,
    out: tuple[Array, Array, Array],
) -> tuple[int, int]:
    """Keep a ``share`` of the nodes that each source reaches, in time that depends on those alone.

    ``out`` is zeros: the source of each row, and rows of targets and of their distances. It stops
    when the next source's would not fit, and returns how many sources and rows are done.
    """
    dist, met = state[0], state[2]
    owner, targets, found = out
    width = targets.shape[1]
    rows = 0
    for s in range(len(sources)):
        count = search(offsets, heads, lengths, sources[s], -1, state)
        start = below(seed + sources[s], 1 << 30)
        size = int(share * (count - 1) + start / (1 << 30))
        end = rows + (size + width - 1) // width
        for k in range(size if end <= len(owner) else 0):
            # A large prime stride meets each node once, and mixes the near with the far.
            node = met[1 + (start + k * 2654435761) % (count - 1)]
            owner[rows + k // width] = sources[s]
            targets[rows + k // width, k % width] = node
            found[rows + k // width, k % width] = dist[node]
        forget(state, count)
        if end > len(owner):
            return s, rows
        rows = end
    return len(sources), rows

"""Shortest paths over a graph in compressed rows: ``(offsets, heads, lengths)``.

Node v's arcs lead to ``heads[offsets[v]:offsets[v + 1]]``. Node numbers and offsets are unsigned,
which spares every look-up a test for negative indices. ``lengths`` is None where hops count.

`bit_search` runs from 64 sources at once, one bit each, on an undirected graph. A level costs a
pass over the nodes, so it pays only where the diameter is small.

The searches for the k nearest nodes take a time that depends on k, and not on the graph or its
hubs. ``rows`` has each source's first row, and the row in which a round trip would find it. Only
rows that are ``wanted`` count, or all if that is None, and none beyond the ``radius``. Their
``label`` and distance go to ``out``, two ``[S, k]`` arrays, closest first. The rest of those keeps
its padding. They return how many nodes the last source found.
"""

from typing import Any

import numpy as np

from pyg_gmembed._kernels.hashing import below, scramble
from pyg_gmembed._kernels.jit import Array, kernel, lean_kernel, step

_ZERO, _ONE = np.uint64(0), np.uint64(1)
_FEW, _LINE = np.uint64(4), np.uint64(256)  # arcs: of a node that is lined up, and of a full line

SOURCES_AT_ONCE = 64
MAX_DEPTH = 127
_PLANES = 7  # a node's 64 distances are kept in binary, one word for each digit
_BIT, _NONE = np.uint64(1), np.uint64(0)


@step
def push(keys: Array, items: Array, size: Any, key: float, item: int) -> Any:
    """Add to a binary heap that starts at slot 1, and return its unsigned size."""
    slot = size + _ONE
    while slot > 1 and keys[slot >> _ONE] > key:
        keys[slot] = keys[slot >> _ONE]
        items[slot] = items[slot >> _ONE]
        slot >>= _ONE
    keys[slot] = key
    items[slot] = item
    return size + _ONE


@step
def pop(keys: Array, items: Array, size: Any) -> Any:
    """Remove a heap's least entry, and return its size. An empty heap's least key is infinite."""
    key, item = keys[size], items[size]
    keys[size] = np.inf
    size -= _ONE
    slot = _ONE
    while slot + slot <= size:
        child = slot + slot
        child += np.uint64(keys[child + _ONE] < keys[child])
        if keys[child] >= key:
            break
        keys[slot] = keys[child]
        items[slot] = items[child]
        slot = child
    keys[slot] = key if size else np.inf
    items[slot] = item
    return size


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
    """Dijkstra's method on a heap that leaves outdated entries in place."""
    dist, wanted, met, keys, nodes = state
    dist[source] = 0.0
    met[0] = source
    count, size = 1, push(keys, nodes, _ZERO, 0.0, source)
    while size > 0:
        d, v = keys[1], nodes[1]
        if d == dist[v]:
            pending -= wanted[v]
            if pending == 0:
                return count
        size = pop(keys, nodes, size)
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
                size = push(keys, nodes, size, through, w)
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


@lean_kernel
def search_rows(
    offsets: Array,
    heads: Array,
    lengths: Any,
    sources: Array,
    spans: Array,
    targets: Array,
    state: Any,
    out: Array,
    budget: int,
) -> int:
    """Fill ``out`` with the distances from each source to its span of ``targets``, in turn.

    It stops once the searches have met ``budget`` nodes, and returns how many sources are done.
    """
    dist, wanted = state[0], state[1]
    for s in range(len(sources)):
        row = targets[spans[s, 0] : spans[s, 1]]
        marked = row if 4 * len(row) <= len(dist) else row[:0]  # with more, it cannot end early
        pending = 0 if len(marked) else -1
        for target in marked:
            pending += 1 - wanted[target]
            wanted[target] = 1
        count = search(offsets, heads, lengths, sources[s], pending, state)
        for t in range(len(row)):
            out[t] = dist[row[t]]
        out = out[len(row) :]
        for target in marked:
            wanted[target] = 0
        forget(state, count)
        budget -= count + len(row)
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


@step
def _push(offsets: Array, heads: Array, frontier: Array, reached: Array) -> None:
    """Advance a level along the arcs that leave the frontier, which suits few of them."""
    for v in range(len(frontier)):
        if frontier[v]:
            for arc in range(offsets[v], offsets[v + 1]):
                reached[heads[arc]] |= frontier[v]


@step
def _pull(offsets: Array, heads: Array, frontier: Array, missing: Array, reached: Array) -> None:
    """Advance a level by having each node that still lacks a source ask its neighbours."""
    for v in range(len(frontier)):
        if missing[v]:
            bits = _NONE
            for arc in range(offsets[v], offsets[v + 1]):
                bits |= frontier[heads[arc]]
            reached[v] = bits


@step
def _decode(planes: Array, digits: int, missing: Array, targets: Array, out: Array) -> None:
    """Write the distances a block of targets at a time, in loops that vectorise."""
    block = np.empty((_PLANES + 1, 1024), np.uint32)
    level = np.empty(1024, np.uint32)
    for start in range(0, len(targets), 1024):
        size = min(1024, len(targets) - start)
        for s in range(len(out)):
            if s % 32 == 0:
                for digit in range(digits + 1):
                    words = missing if digit == digits else planes[digit]
                    for t in range(size):
                        block[digit, t] = np.uint32(words[targets[start + t]] >> np.uint64(s))
            bit = np.uint32(1 << s % 32)
            row = out[s, start : start + size]
            level[:] = 0
            for digit in range(digits):
                value = np.uint32(1 << digit)
                for t in range(size):
                    level[t] |= value if block[digit, t] & bit else np.uint32(0)
            for t in range(size):
                row[t] = np.float32(np.inf) if block[digits, t] & bit else np.float32(level[t])


@kernel
def bit_search(offsets: Array, heads: Array, sources: Array, targets: Array, out: Array) -> None:
    """Fill ``out`` ``[S, T]`` for at most `SOURCES_AT_ONCE` sources, to at most `MAX_DEPTH`."""
    n = len(offsets) - 1
    missing = np.full(n, ~_NONE >> np.uint64(SOURCES_AT_ONCE - len(sources)))
    frontier, reached = np.zeros(n, np.uint64), np.zeros(n, np.uint64)
    planes = np.empty((_PLANES, n), np.uint64)
    for s in range(len(sources)):
        reached[sources[s]] |= _BIT << np.uint64(s)

    level = digits = settled = 0
    while True:
        frontier_arcs = open_arcs = 0
        for v in range(n):
            degree = np.int64(offsets[v + 1] - offsets[v])
            new = reached[v] & missing[v]
            frontier[v] = new
            reached[v] = _NONE
            missing[v] ^= new
            frontier_arcs += degree if new else 0
            open_arcs += degree if missing[v] else 0
        if level >> digits:
            planes[digits] = 0
            digits += 1
        for digit in range(digits):
            if (level >> digit) & 1:
                for v in range(n):
                    planes[digit, v] |= frontier[v]

        while settled < len(targets) and not missing[targets[settled]]:
            settled += 1
        if settled == len(targets) or frontier_arcs == 0 or level == MAX_DEPTH:
            break
        if 3 * frontier_arcs < 2 * open_arcs:
            _push(offsets, heads, frontier, reached)
        else:
            _pull(offsets, heads, frontier, missing, reached)
        level += 1
    _decode(planes, digits, missing, targets, out)


@kernel
def nearest_by_hops(
    offsets: Array, heads: Array, label: Array, rows: Array, wanted: Any, radius: float, out: Any
) -> int:
    """Breadth-first search. Sources start at different arcs of a hub, so ties favour no node."""
    index, dist = out
    k = index.shape[1]
    is_met = np.zeros(len(label), np.bool_)
    queue, hops = np.empty(len(label) + 1, np.uint32), np.empty(len(label) + 1, np.float32)
    for s in range(len(rows)):
        source, own = rows[s]
        queue[0] = source
        hops[0] = 0
        is_met[source] = is_met[own] = True
        turn = scramble(source) >> np.uint64(32)
        head, tail, found = 0, 1, 0
        while head < tail and found < k and hops[head] + 1 <= radius:
            first = offsets[queue[head]]
            last = offsets[queue[head] + 1]
            arc = first + (turn * (last - first) >> np.uint64(32))
            for _ in range(last - first):
                w = heads[arc]
                queue[tail] = w
                hops[tail] = hops[head] + 1
                tail += not is_met[w]
                found += (not is_met[w]) & (wanted is None or wanted[w])
                is_met[w] = True
                arc = first if arc + _ONE == last else arc + _ONE
                if found == k:
                    break
            head += 1
        found = 0
        for j in range(1, tail):
            is_met[queue[j]] = False
            if wanted is None or wanted[queue[j]]:
                index[s, found] = label[queue[j]]
                dist[s, found] = hops[j]
                found += 1
        is_met[source] = is_met[own] = False
    return found


@kernel
def nearest_by_length(
    offsets: Array,
    heads: Array,
    lengths: Array,
    label: Array,
    rows: Array,
    wanted: Any,
    radius: float,
    out: Any,
) -> int:
    """Spira's method, on rows sorted by length: the heap has only each settled node's next arc."""
    index, dist = out
    is_settled = np.zeros(len(label), np.bool_)
    settled, items = np.empty((2, len(label) + 2), np.uint32)
    reached, keys = np.empty((2, len(label) + 2))
    next_arc = np.empty(len(label), np.uint64)
    for s in range(len(rows)):
        node, own = rows[s]
        is_settled[own] = own != node
        distance = 0.0
        count, found, size = 0, 0, _ZERO
        while found < index.shape[1]:
            if not is_settled[node]:
                is_settled[node] = True
                settled[count] = node
                reached[count] = distance
                next_arc[count] = offsets[node]
                size = push(keys, items, size, distance, count)
                if count and (wanted is None or wanted[node]):
                    index[s, found] = label[node]
                    dist[s, found] = distance
                    found += 1
                count += 1
            if size == 0 or keys[1] > radius:
                break

            # The top's key may be outdated, and then it is too low: renew it, or take its arc.
            top = items[1]
            arc = next_arc[top]
            last = offsets[settled[top] + _ONE]
            while arc < last and is_settled[heads[arc]]:
                arc += _ONE
            next_arc[top] = arc
            if arc == last:
                size = pop(keys, items, size)
            elif reached[top] + lengths[arc] > keys[1]:
                size = pop(keys, items, size)
                size = push(keys, items, size, reached[top] + lengths[arc], top)
            else:
                node, distance = heads[arc], keys[1]
        for j in range(count):
            is_settled[settled[j]] = False
        is_settled[own] = False
    return found


@kernel
def nearest_of_many(
    offsets: Array, heads: Array, lengths: Any, sources: Array, label: Array, k: int
) -> tuple[Array, Array]:
    """``[N, k]``: each node's distances from the first k sources to reach it, and their labels."""
    dist, owner = np.full((len(offsets) - 1, k), np.inf), np.full((len(offsets) - 1, k), -1)
    count = np.zeros(len(dist), np.int64)
    keys = np.empty(len(sources) + k * len(heads) + 2)
    items = np.empty(len(keys), np.int64)  # a source's label, and then a node's 32 bits
    size = _ZERO
    for s in range(len(sources)):
        size = push(keys, items, size, 0.0, label[s] << 32 | sources[s])
    while size:
        d, own, v = keys[1], items[1] >> 32, items[1] & 0xFFFFFFFF
        size = pop(keys, items, size)
        if count[v] == k or own in owner[v, : count[v]]:
            continue
        dist[v, count[v]], owner[v, count[v]] = d, own
        count[v] += 1
        for arc in range(offsets[v], offsets[v + 1]):
            if count[heads[arc]] < k:
                through = d + (1.0 if lengths is None else lengths[arc])
                size = push(keys, items, size, through, own << 32 | heads[arc])
    return dist, owner

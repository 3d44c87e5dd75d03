"""The k nodes nearest to a source, in time that depends on k and not on the graph or its hubs.

The graph is in compressed rows, as in `search`. The nodes' ``label`` and distance go to ``index``
and ``dist`` ``[S, k]``, closest first. Those keep their padding where a component is too small.
"""

import numpy as np

from pyg_gmembed._kernels.hashing import scramble
from pyg_gmembed._kernels.jit import Array, kernel, step


@kernel
def nearest_by_hops(
    offsets: Array, heads: Array, label: Array, sources: Array, index: Array, dist: Array
) -> None:
    """Breadth-first search. Sources start at different arcs of a hub, so ties favour no node."""
    k = index.shape[1]
    is_met = np.zeros(len(offsets) - 1, np.bool_)
    queue, hops = np.empty(k + 2, np.uint32), np.empty(k + 2, np.float32)
    for s in range(len(sources)):
        queue[0] = sources[s]
        hops[0] = 0
        is_met[sources[s]] = True
        turn = scramble(sources[s]) >> np.uint64(32)
        head, tail = 0, 1
        while head < tail <= k:
            first = offsets[queue[head]]
            last = offsets[queue[head] + 1]
            arc = first + (turn * (last - first) >> np.uint64(32))
            for _ in range(last - first):
                w = heads[arc]
                queue[tail] = w
                hops[tail] = hops[head] + 1
                tail += not is_met[w]
                is_met[w] = True
                arc = first if arc + np.uint64(1) == last else arc + np.uint64(1)
                if tail > k:
                    break
            head += 1
        for j in range(1, tail):
            index[s, j - 1] = label[queue[j]]
            dist[s, j - 1] = hops[j]
        for j in range(tail):
            is_met[queue[j]] = False


@step
def _sift(keys: Array, items: Array, size: int, slot: int, key: float, item: int) -> None:
    """Put an entry into a binary heap that starts at slot 1, moving it up or down from ``slot``."""
    while slot > 1 and keys[slot >> 1] > key:
        keys[slot] = keys[slot >> 1]
        items[slot] = items[slot >> 1]
        slot >>= 1
    while 2 * slot <= size:
        child = 2 * slot
        child += child < size and keys[child + 1] < keys[child]
        if keys[child] >= key:
            break
        keys[slot] = keys[child]
        items[slot] = items[child]
        slot = child
    keys[slot] = key
    items[slot] = item


@kernel
def nearest_by_length(
    offsets: Array,
    heads: Array,
    lengths: Array,
    label: Array,
    sources: Array,
    index: Array,
    dist: Array,
) -> None:
    """Spira's method, on rows sorted by length: the heap has only each settled node's next arc."""
    k = index.shape[1]
    is_settled = np.zeros(len(offsets) - 1, np.bool_)
    settled = np.empty(k + 1, np.uint32)
    reached = np.empty(k + 1)
    next_arc = np.empty(k + 1, np.uint64)
    keys = np.empty(k + 2)
    items = np.empty(k + 2, np.int64)
    for s in range(len(sources)):
        node = sources[s]
        distance = 0.0
        count = size = 0
        while True:
            if not is_settled[node]:
                is_settled[node] = True
                settled[count] = node
                reached[count] = distance
                next_arc[count] = offsets[node]
                size += 1
                _sift(keys, items, size, size, distance, count)
                count += 1
            if count > k or size == 0:
                break

            # The top's key may be outdated, and then it is too low: renew it, or take its arc.
            top = items[1]
            arc = next_arc[top]
            last = offsets[settled[top] + 1]
            while arc < last and is_settled[heads[arc]]:
                arc += np.uint64(1)
            next_arc[top] = arc
            if arc == last:
                size -= 1
                _sift(keys, items, size, 1, keys[size + 1], items[size + 1])
            elif reached[top] + lengths[arc] > keys[1]:
                _sift(keys, items, size, 1, reached[top] + lengths[arc], top)
            else:
                node, distance = heads[arc], keys[1]
        for j in range(1, count):
            index[s, j - 1] = label[settled[j]]
            dist[s, j - 1] = reached[j]
        for j in range(count):
            is_settled[settled[j]] = False

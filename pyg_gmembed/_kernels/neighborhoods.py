"""What lies within a few hops of a node, on compressed rows as in `search`.

A random walk takes a time that does not depend on the graph's size. Each arc has a ``share`` of its
tail's weight. At each hop the walk goes on only from its likeliest nodes, until it has followed
``budget`` arcs, or after the third hop an eighth of that.
"""

from typing import Any

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel, step

NUM_SCORES = 4  # the chances to be at a node after 2, 3 and 4 hops, and a discounted sum of later
_HOPS = 10
_DISCOUNT = 0.85
_BISECTIONS = 12


@kernel
def count_shells(offsets: Array, heads: Array, sources: Array, out: Array, work: Array) -> None:
    """Count what lies in each *shell*, the nodes at h hops from a source.

    ``out`` ``[S, H, 3]`` gets a shell's nodes, the edges among them, and the edges into it beyond
    one a node. The arcs that each shell has are added to ``work`` ``[H]``.
    """
    hops = np.full(len(offsets) - 1, -1, np.int32)
    queue = np.empty(len(hops), np.uint32)
    num_hops = out.shape[1]
    for s in range(len(sources)):
        queue[0] = sources[s]
        hops[sources[s]] = 0
        start, stop = 0, 1
        for hop in range(num_hops + 1):
            end, within, inward = stop, 0, 0
            for node in queue[start:stop]:
                for other in heads[offsets[node] : offsets[node + 1]]:
                    found = hops[other]
                    within += found == hop
                    inward += found == hop - 1
                    if found < 0 and hop < num_hops:
                        hops[other] = hop + 1
                        queue[end] = other
                        end += 1
                work[max(hop - 1, 0)] += offsets[node + 1] - offsets[node]
            if hop:
                out[s, hop - 1, 0] = stop - start
                out[s, hop - 1, 1] = within // 2
                out[s, hop - 1, 2] = inward - (stop - start)
            start, stop = stop, end
        for node in queue[:stop]:
            hops[node] = -1


@kernel
def count_shells_together(offsets: Array, heads: Array, sources: Array, out: Array) -> None:
    """`count_shells` for up to 64 sources, one bit each. A hop costs a pass over the graph.

    A shell's arcs lead back, within it or onward. So those within it tell the rest.
    """
    frontier, seen, reached = np.zeros((3, len(offsets) - 1), np.uint64)
    for s in range(len(sources)):
        frontier[sources[s]] = seen[sources[s]] = np.uint64(1) << np.uint64(s)
    inward = np.zeros(64, np.int64)
    for hop in range(out.shape[1] + 1):
        nodes, arcs, within = np.zeros((3, 64), np.int64)
        for v in range(len(frontier)):
            own = frontier[v]
            if own == 0:
                continue
            _tally(nodes, own, 1)
            _tally(arcs, own, np.int64(offsets[v + 1] - offsets[v]))
            for w in heads[offsets[v] : offsets[v + 1]]:
                reached[w] |= own
                if w < v and own & frontier[w]:
                    _tally(within, own & frontier[w], 1)
        for s in range(len(sources) if hop else 0):
            out[s, hop - 1, 0] = nodes[s]
            out[s, hop - 1, 1] = within[s]
            out[s, hop - 1, 2] = inward[s] - nodes[s]
        for s in range(64):
            inward[s] = arcs[s] - 2 * within[s] - inward[s]
        for v in range(len(frontier)):
            frontier[v] = reached[v] & ~seen[v]
            seen[v] |= reached[v]


@step
def _tally(counts: Array, bits: Any, amount: int) -> None:
    for s in range(64):
        counts[s] += amount & -np.int64((bits >> np.uint64(s)) & np.uint64(1))


@kernel
def sample_arcs(offsets: Array, nodes: Array, limit: int, rng: Any) -> tuple[Array, Array]:
    """At most ``limit`` distinct arcs of each node (all, if negative), and whose they are."""
    counts = offsets[nodes + 1] - offsets[nodes]
    counts = np.minimum(counts, limit) if limit >= 0 else counts
    arcs = np.empty(counts.sum(), np.int64)
    size = 0
    for k in range(len(nodes)):
        first = offsets[nodes[k]]
        last = offsets[nodes[k] + 1]
        start = size
        for newest in range(last - counts[k], last):  # Floyd's way to a uniform subset
            pick = newest
            if counts[k] < last - first:
                pick = first + int(rng.random() * (newest + 1 - first))
                pick = newest if pick in arcs[start:size] else pick
            arcs[size] = pick
            size += 1
    return arcs, np.repeat(np.arange(len(nodes)), counts)


@kernel
def sum_over_common(offsets: Array, heads: Array, many: Array, few: Array, weight: Array) -> Array:
    """For checked pairs of rows, the ``weight`` of the nodes that are in both.

    A pair takes the time of its row ``few``, if pairs with the same row ``many`` come together.
    """
    total = np.zeros(len(many))
    marked = np.zeros(len(weight))
    for p in range(len(many)):
        row = heads[offsets[many[p]] : offsets[many[p] + 1]]
        if p == 0 or many[p - 1] != many[p]:
            for node in row:
                marked[node] = weight[node]
        shared = 0.0
        for node in heads[offsets[few[p]] : offsets[few[p] + 1]]:
            shared += marked[node]
        total[p] = shared
        if p + 1 == len(many) or many[p + 1] != many[p]:
            for node in row:
                marked[node] = 0
    return total


@step
def _threshold(keys: Array, costs: Array, count: int, budget: int) -> tuple[float, float]:
    """Two close limits, such that only the keys above the higher one together fit the budget."""
    low, high = 1e-30, 2.0
    total = 0
    for k in range(count):
        total += costs[k]
    if total <= budget:
        return 0.0, 0.0
    for _ in range(_BISECTIONS):
        middle = np.sqrt(low * high)
        total = 0
        for k in range(count):
            total += costs[k] * (keys[k] > middle)
        if total > budget:
            low = middle
        else:
            high = middle
    return low, high


@step
def _choose(keys: Array, costs: Array, count: int, budget: int, chosen: Array) -> int:
    """The places of the highest keys, until their costs reach the budget. Returns how many."""
    low, high = _threshold(keys, costs, count, budget)
    size = 0
    for takes_ties in range(2):
        for k in range(count):
            is_due = low < keys[k] <= high if takes_ties else keys[k] > high
            if is_due and budget > 0:
                chosen[size] = k
                size += 1
                budget -= costs[k]
    return size


@step
def _walk(graph: Array, source: int, budget: int, scratch: Array) -> int:
    """Add to the ``scores`` of the nodes that it lists in ``reached``. Returns how many."""
    offsets, heads, share = graph
    scores, reached, is_reached, arriving, front, mass, keys, costs, chosen, arrived = scratch
    front[0] = source
    mass[0] = 1.0
    count, num_reached = 1, 0
    for hop in range(1, _HOPS + 1):
        for k in range(count):
            costs[k] = offsets[front[k] + 1] - offsets[front[k]]
            keys[k] = mass[k] / max(costs[k], 1)
        size = _choose(keys, costs, count, budget if hop <= 3 else budget // 8, chosen)
        count = 0
        for k in chosen[:size]:
            for arc in range(offsets[front[k]], offsets[front[k] + 1]):
                head = heads[arc]
                arrived[count] = head
                count += arriving[head] == 0
                arriving[head] += max(mass[k] * share[arc], 1e-30)

        column, factor = min(max(hop, 2), 5) - 2, (hop > 1) * _DISCOUNT ** max(hop - 5, 0)
        for k in range(count):
            node = front[k] = arrived[k]
            mass[k] = arriving[node]
            arriving[node] = 0
            scores[node, column] += factor * mass[k]
            reached[num_reached] = node
            num_reached += not is_reached[node]
            is_reached[node] = True
    return num_reached


@step
def _find_candidates(found: Array, count: int, is_allowed: Array, scratch: Array) -> None:
    """Fill ``found`` with the likeliest allowed nodes, as far as there are any."""
    scores, reached, _, _, _, _, keys, costs, chosen, _ = scratch
    for k in range(count):
        row = scores[reached[k]]
        costs[k] = is_allowed[reached[k]]
        keys[k] = costs[k] * (row[0] + row[1] + row[2] + row[3] / 2) / 6
    for k in range(_choose(keys, costs, count, len(found), chosen)):
        found[k] = reached[chosen[k]]


@kernel
def walk_scores(
    graph: Array, budget: int, batch: Array, links: Array, is_allowed: Array, out: Array
) -> None:
    """``out[p]`` gets the scores of ``targets[p]``, for p from ``starts[s]`` for ``sources[s]``.

    If a source's first target is −1, candidates take the place of its targets. They are allowed,
    and not in its row of ``links``. Targets that stay −1 get no scores.
    """
    sources, starts, targets = batch
    size = len(is_allowed) + 1
    scores = np.zeros((size, NUM_SCORES), np.float32)
    reached, is_reached = np.empty(size, np.int32), np.zeros(size, np.bool_)
    arriving, front, mass = np.zeros(size), np.empty(size, np.int32), np.empty(size)
    choice = np.empty(size), np.empty(size, np.int64), np.empty(size, np.int32)
    scratch = (scores, reached, is_reached, arriving, front, mass, *choice, front.copy())
    is_free = is_allowed.copy()
    for s, source in enumerate(sources):
        count = _walk(graph, source, budget, scratch)
        own = targets[starts[s] : starts[s + 1]]
        if own[0] < 0:
            linked = links[1][links[0][source] : links[0][source + 1]]
            is_free[source] = False
            for node in linked:
                is_free[node] = False
            _find_candidates(own, count, is_free, scratch)
            is_free[source] = is_allowed[source]
            for node in linked:
                is_free[node] = is_allowed[node]
        for k, node in enumerate(own):
            for column in range(NUM_SCORES):
                out[starts[s] + k, column] = scores[node, column]  # the last row stays 0
        for node in reached[:count]:
            is_reached[node] = False
            for column in range(NUM_SCORES):
                scores[node, column] = 0

"""Where a random walk from one node leads, in time that does not depend on the graph's size.

The graph is in compressed rows, with each arc's ``share`` of its tail's weight. At each hop the
walk goes on only from its likeliest nodes, until it has followed ``budget`` arcs, or after the
third hop an eighth of that.
"""

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel, step

NUM_SCORES = 4  # the chances to be at a node after 2, 3 and 4 hops, and a discounted sum of later
_HOPS = 10
_DISCOUNT = 0.85
_BISECTIONS = 12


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

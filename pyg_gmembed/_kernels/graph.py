"""The structure of a graph in compressed rows, as in `search`: components, colours, reachability.

Colour refinement (Weisfeiler and Leman) has 64-bit hashes as colours. Components are slices of
``members``.

Reachability is for an acyclic graph that is numbered by `finishing_order`, so every arc leads to a
lower number. Each node has two sets of bits: what it reaches, and what reaches it. The first
`HUB_WORDS` words stand for single hubs, and the others for ranges of nodes. They settle most pairs
at once, and prune the search that settles the rest (Su, Zhu, Wei and Yu, 2017).
"""

from typing import Any

import numpy as np

from pyg_gmembed._kernels.hashing import scramble
from pyg_gmembed._kernels.jit import Array, kernel, lean_kernel, step

_LEAST_WORK = 1 << 22  # nodes and arcs that each of a component's two phases may visit
_LEAST_ROUNDS = 4

HUB_WORDS, WORDS = 2, 4
_OUT, _IN = 0, 1
_YES, _NO, _MAYBE = 1, 0, -1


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


@kernel
def hash_rows(bits: Array) -> Array:
    out = np.zeros(len(bits), np.uint64)
    for row in range(len(bits)):
        for value in bits[row]:
            out[row] = scramble(out[row] ^ np.uint64(value))
    return out


@step
def _census(nodes: Array, colour: Array, slots: Array) -> tuple[int, int]:
    """The number of colours, and the least one that several nodes have."""
    size = np.uint64(2 * len(nodes))
    for k in range(2 * len(nodes)):
        slots[k] = 0
    count, least = 0, ~np.uint64(0)
    for node in nodes:
        own = colour[node]
        slot = own % size
        while slots[slot] != 0 and slots[slot] != own:
            slot = (slot + np.uint64(1)) % size
        if slots[slot] == own:
            least = min(least, own)
        else:
            slots[slot] = own
            count += 1
    return count, least


@step
def _refine(graph: Array, nodes: Array, colour: Array, scratch: Array, rounds: int) -> Array:
    """Refine until no colour splits. Returns the rounds that are left, and `_census`."""
    offsets, heads, labels = graph
    fresh, slots = scratch
    count, least = _census(nodes, colour, slots)
    while rounds > 0 and count < len(nodes):
        for node in nodes:
            total = scramble(~colour[node])
            for arc in range(offsets[node], offsets[node + 1]):
                total += scramble(
                    colour[heads[arc]] ^ (labels[arc] if len(labels) else np.uint64(0))
                )
            fresh[node] = scramble(total)
        for node in nodes:
            colour[node] = fresh[node]
        before, rounds = count, rounds - 1
        count, least = _census(nodes, colour, slots)
        if count == before:
            break
    return rounds, count, least


@kernel
def colour_components(graph: Array, members: Array, starts: Array, given: Array) -> Array:
    """``[2, N]``: colours from the edges alone, and colours that also tell tied nodes apart.

    The second come from the ``given`` ones and the arcs' labels. While nodes are still tied, one of
    them gets a colour of its own, and refinement goes on. Where that would take too long, ties go
    by a hash of the nodes' places.
    """
    offsets, heads, labels = graph
    colours = np.ones((2, len(members)), np.uint64)
    plain, full = colours[0], colours[1]
    scratch = np.empty(len(members), np.uint64), np.empty(2 * len(members), np.uint64)
    for c in range(len(starts) - 1):
        nodes = members[starts[c] : starts[c + 1]]
        size = len(nodes)
        for node in nodes:
            size += offsets[node + 1] - offsets[node]
        budget = max(_LEAST_WORK // size, _LEAST_ROUNDS)
        _refine((offsets, heads, labels[:0]), nodes, plain, scratch, budget)
        for node in nodes:
            full[node] = scramble(plain[node] ^ given[node])

        budget, count, tied = _refine(graph, nodes, full, scratch, budget)
        while count < len(nodes) and budget > 0:
            chosen, least = 0, ~np.uint64(0)
            for place, node in enumerate(nodes):
                if full[node] == tied and scramble(place) <= least:
                    chosen, least = node, scramble(place)
            full[chosen] = scramble(tied + np.uint64(count))
            budget, count, tied = _refine(graph, nodes, full, scratch, budget - 1)
        for place, node in enumerate(nodes):
            full[node] += scramble(place) * np.uint64(count < len(nodes))
    return colours


@kernel
def finishing_order(offsets: Array, heads: Array) -> Array:
    """The nodes in the order in which a depth-first search leaves them."""
    count = len(offsets) - 1
    order, stack = np.empty(count, np.uint32), np.empty(count, np.uint32)
    next_arc = offsets[:-1].copy()
    is_met = np.zeros(count, np.bool_)
    done = 0
    for root in range(count - 1, -1, -1):
        depth = 0 if is_met[root] else 1
        stack[0] = root
        is_met[root] = True
        while depth:
            v = stack[depth - 1]
            if next_arc[v] == offsets[v + 1]:
                order[done] = v
                done += 1
                depth -= 1
                continue
            w = heads[next_arc[v]]
            next_arc[v] += np.uint64(1)
            if not is_met[w]:
                is_met[w] = True
                stack[depth] = w
                depth += 1
    return order


@lean_kernel
def spread_bits(offsets: Array, heads: Array, bits: Array) -> None:
    """Complete ``bits`` ``[N, 2, WORDS]``, in which each node has only its own so far."""
    for v in range(len(bits)):
        for arc in range(offsets[v], offsets[v + 1]):
            for word in range(WORDS):
                bits[v, _OUT, word] |= bits[heads[arc], _OUT, word]
    for v in range(len(bits) - 1, -1, -1):
        for arc in range(offsets[v], offsets[v + 1]):
            for word in range(WORDS):
                bits[heads[arc], _IN, word] |= bits[v, _IN, word]


@step
def _verdict(bits: Array, u: int, v: int) -> int:
    if u <= v:
        return _YES if u == v else _NO
    for word in range(HUB_WORDS):
        if bits[u, _OUT, word] & bits[v, _IN, word]:
            return _YES
    for word in range(WORDS):
        if bits[v, _OUT, word] & ~bits[u, _OUT, word] or bits[u, _IN, word] & ~bits[v, _IN, word]:
            return _NO
    return _MAYBE


@lean_kernel
def fill_reaches(graph: Any, first: Array, second: Array, scratch: Array, out: Array) -> None:
    """Mark the pairs with a path. ``scratch`` ``[2, N]``, a stack and visits, starts as zeros."""
    offsets, heads, bits = graph
    stack, visit = scratch[0], scratch[1]
    for k in range(len(out)):
        goal = second[k]
        verdict = _verdict(bits, first[k], goal)
        depth = 0
        if verdict == _MAYBE:
            stack[0] = first[k]
            depth = 1
        while depth and verdict != _YES:
            depth -= 1
            v = stack[depth]
            for arc in range(offsets[v], offsets[v + 1]):
                w = np.int32(heads[arc])
                if w >= goal and visit[w] != k + 1:
                    visit[w] = k + 1
                    verdict = _verdict(bits, w, goal)
                    if verdict == _YES:
                        break
                    if verdict == _MAYBE:
                        stack[depth] = w
                        depth += 1
        out[k] = verdict == _YES


@lean_kernel
def mark_reached(offsets: Array, heads: Array, node: int, incoming: bool, marks: Array) -> None:
    """Mark all that ``node`` reaches, or all that reach it."""
    marks[node] = True
    for v in range(node + 1, len(marks) if incoming else 0):
        for arc in range(offsets[v], offsets[v + 1]):
            marks[v] |= marks[heads[arc]]
    for v in range(0 if incoming else node, 0, -1):
        if marks[v]:
            for arc in range(offsets[v], offsets[v + 1]):
                marks[heads[arc]] = True

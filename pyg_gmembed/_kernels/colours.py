"""Colour refinement (Weisfeiler and Leman), with 64-bit hashes as colours.

The graph is in compressed rows as in `search`, and its components are slices of ``members``.
"""

import numpy as np

from pyg_gmembed._kernels.hashing import scramble
from pyg_gmembed._kernels.jit import Array, kernel, step

_LEAST_WORK = 1 << 22  # nodes and arcs that each of a component's two phases may visit
_LEAST_ROUNDS = 4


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

"""Graph edit distance at unit costs, as a search for the best matching of two graphs' nodes.

The smaller graph is padded with blank nodes. Deleting one graph and inserting the other costs
every node and edge, and a matching *saves* some of that: 1 for equal node labels, 1 for two edges
that meet, and 1 more if their labels are equal. The distance is what the best matching leaves.
"""

import math
from typing import NamedTuple

import numpy as np

from pyg_gmembed._kernels.hashing import below, scramble
from pyg_gmembed._kernels.jit import Array, kernel, step

EXACT_SIZE = 10  # up to this many nodes, every matching is tried or ruled out

_ROUNDS = 8  # of colour refinement
_STARTS = 12  # greedy matchings. Large graphs get fewer, as each takes n³ steps.
_MOVES = 48  # of annealing, for each cell of the n × n table
_TEMPERATURES = (0.45, 1.05, 1.0, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.66, 0.62, 0.58, 0.54, 0.4)


class Adjacency(NamedTuple):
    """Labelled graphs side by side, as rows of neighbours. The label 0 stands for no edge."""

    label: Array  # [N]
    loop: Array  # [N]: the label of a node's self-loop
    offsets: Array  # [N + 1]
    neighbour: Array  # [E]
    forth: Array  # [E]: the label of the edge to that neighbour
    back: Array  # [E]: of the edge from it, in a directed graph


class _Matching(NamedTuple):
    """Node i of ``a`` lies on node ``place[i]`` of ``b``, and would save ``saving[i, p]`` on p."""

    a: Adjacency
    b: Adjacency
    place: Array
    saving: Array


@step
def _padded(graphs: Adjacency, start: int, stop: int, size: int) -> Adjacency:
    """One graph, with ``size`` nodes that are numbered from 0."""
    first, last = graphs.offsets[start], graphs.offsets[stop]
    label, loop = np.zeros(size, np.int64), np.zeros(size, np.int64)
    offsets, neighbour = np.empty(size + 1, np.uint32), np.empty(last - first, np.uint32)
    for i in range(stop - start):
        label[i], loop[i] = graphs.label[start + i], graphs.loop[start + i]
    for i in range(size + 1):
        offsets[i] = graphs.offsets[min(start + i, stop)] - first
    for e in range(last - first):
        neighbour[e] = graphs.neighbour[first + e] - start
    forth, back = graphs.forth[first:last], graphs.back[first:last]
    return Adjacency(label, loop, offsets, neighbour, forth, back)


@step
def _arcs(graph: Adjacency, i: int) -> range:
    return range(graph.offsets[i], graph.offsets[np.uint64(i) + np.uint64(1)])


@step
def _saved(first: int, second: int) -> int:
    """What two edges save by meeting, given their labels."""
    return ((first != 0) & (second != 0)) * (1 + (first == second))


@step
def _saved_by_arcs(a: Adjacency, e: int, b: Adjacency, f: int) -> int:
    return _saved(a.forth[e], b.forth[f]) + _saved(a.back[e], b.back[f])


@step
def _put(matching: _Matching, i: int, p: int, sign: int) -> int:
    """Put node i on p, or with a ``sign`` of −1 take it off. Returns the change in the savings."""
    a, b, place, saving = matching
    for e in _arcs(a, i):
        for f in _arcs(b, p):
            saving[a.neighbour[e], b.neighbour[f]] += sign * _saved_by_arcs(a, e, b, f)
    place[i] = p
    return sign * saving[i, p]


@step
def _empty_matching(a: Adjacency, b: Adjacency) -> _Matching:
    size = len(a.label)
    saving = np.empty((size, size), np.int32)
    for i in range(size):
        for p in range(size):
            saving[i, p] = (a.label[i] == b.label[p]) + _saved(a.loop[i], b.loop[p])
    return _Matching(a, b, np.zeros(size, np.uint32), saving)


@step
def _colours(graph: Adjacency) -> Array:
    """``[rounds, n]``: Weisfeiler-Lehman hashes of ever wider neighbourhoods."""
    colour = np.empty((_ROUNDS, len(graph.label)), np.uint64)
    for r in range(_ROUNDS):
        for i in range(len(graph.label)):
            total = scramble(graph.label[i] + 3 * graph.loop[i])
            for e in _arcs(graph, i):
                seen = colour[r - 1, graph.neighbour[e]] if r else np.uint64(0)
                total += scramble(seen + np.uint64(graph.forth[e] + 3 * graph.back[e]))
            colour[r, i] = total
    return colour


@step
def _grow(matching: _Matching, likeness: Array, first: int, counter: int) -> int:
    """Match greedily from node ``first`` on. Ties go to nodes with like surroundings."""
    size = len(likeness)
    is_placed, penalty = np.zeros(size, np.bool_), np.zeros(size, np.int64)
    total = 0
    for count in range(size):
        best, salt = -1, below(counter + count, 1 << 16)
        for i in range(size):
            if not is_placed[i] and (count or i == first):
                for p in range(size):
                    rank = matching.saving[i, p] * 2 * _ROUNDS + likeness[i, p] - penalty[p]
                    best = max(best, rank << 32 | (i ^ salt) << 16 | p ^ salt)
        i, p = (best >> 16 & 0xFFFF) ^ salt, (best & 0xFFFF) ^ salt
        is_placed[i], penalty[p] = True, 1 << 30
        total += _put(matching, i, p, 1)
    return total


@step
def _arc_table(graph: Adjacency) -> tuple[Array, Array]:
    """``[n, n]``: the arc between two nodes, or −1. And each arc's first node."""
    size = len(graph.label)
    table, tail = np.full((size, size), -1), np.zeros(len(graph.neighbour), np.uint32)
    for i in range(size):
        for e in _arcs(graph, i):
            table[i, graph.neighbour[e]], tail[e] = e, i
    return table, tail


@step
def _anneal(matching: _Matching, total: int, most: int, moves: int, counter: int) -> int:
    """Swap places at falling temperatures, after a cool phase that polishes the start.

    Most swaps take a node next to the place of one of its neighbours. Returns the best savings.
    """
    a, b, place, saving = matching
    size, best = len(place), total
    (a_arc, tail), (b_arc, _) = _arc_table(a), _arc_table(b)
    held = np.zeros(size, np.uint32)
    for i in range(size):
        held[place[i]] = i
    scale = max(1, min(len(tail), len(b.neighbour)) / (2.2 * size)) ** 0.25  # dense is rugged
    odds = np.empty(32, np.uint64)
    for temperature in _TEMPERATURES:
        for loss in range(len(odds)):
            odds[loss] = math.exp(-loss / (scale * temperature)) * 2**16
        for move in range(moves // len(_TEMPERATURES) if best < most else 0):
            counter += 1
            bits = scramble(counter)
            first, second = bits >> np.uint64(40), bits >> np.uint64(16) & np.uint64(0xFFFFFF)
            i, j = _scaled(first, size), _scaled(second, size)
            if move & 7 and len(tail):
                e = _scaled(first, len(tail))
                i, arcs = np.uint64(a.neighbour[e]), _arcs(b, place[tail[e]])
                if len(arcs):
                    j = np.uint64(held[b.neighbour[arcs.start + _scaled(second, len(arcs))]])
            p, q = place[i], place[j]
            gain = saving[i, q] + saving[j, p] - saving[i, p] - saving[j, q]
            if a_arc[i, j] | b_arc[p, q] >= 0:  # their own edge was taken off twice, and turns
                gain += _saved_by_arcs(a, a_arc[i, j], b, b_arc[p, q])
                gain += _saved_by_arcs(a, a_arc[i, j], b, b_arc[q, p])
            if (bits & np.uint64(0xFFFF) < odds[min(max(-gain, 0), 31)]) & (i != j):
                for node, spot, sign in ((i, p, -1), (j, q, -1), (i, q, 1), (j, p, 1)):
                    total += _put(matching, node, spot, sign)
                held[q], held[p], best = i, j, max(best, total)
    return best


@step
def _scaled(bits: np.uint64, limit: int) -> np.uint64:
    """24 random bits as a draw from ``range(limit)``."""
    return bits * np.uint64(limit) >> np.uint64(24)


@step
def _degree(graph: Adjacency, i: int) -> int:
    total = 0
    for e in _arcs(graph, i):
        total += (graph.forth[e] != 0) + (graph.back[e] != 0)
    return total


@step
def _close(graph: Adjacency, i: int, sign: int, is_open: Array, open_edges: Array) -> None:
    """Count a node as matched, or with a ``sign`` of −1 as open again."""
    is_open[i] = sign < 0
    for e in _arcs(graph, i):
        open_edges[graph.neighbour[e]] -= sign * ((graph.forth[e] != 0) + (graph.back[e] != 0))


@step
def _exhaust(matching: _Matching, best: int) -> int:
    """The greatest savings, by branch and bound from an empty matching."""
    a, b, place, saving = matching
    size = len(place)
    a_open, b_open = np.ones(size, np.int32), np.ones(size, np.int32)
    a_edges, b_edges, column = np.zeros((3, size), np.int32)
    for i in range(size):
        a_edges[i], b_edges[i] = _degree(a, i), _degree(b, i)
    chosen = np.zeros(size, np.int64)  # the node of each depth
    chosen[0] = a_edges.argmax()
    depth = total = 0
    while depth >= 0:
        i, p = chosen[depth], 0
        if not a_open[i]:
            total += _put(matching, i, place[i], -1)
            _close(a, i, -1, a_open, a_edges)
            _close(b, place[i], -1, b_open, b_edges)
            p = place[i] + 1
        while p < size and not b_open[p]:
            p += 1
        if p == size:
            depth -= 1
            continue
        total += _put(matching, i, p, 1)
        _close(a, i, 1, a_open, a_edges)
        _close(b, p, 1, b_open, b_edges)

        # Each open node of either graph hopes for its best partner. An edge between two open
        # nodes may save 2, which they share.
        by_rows, highest, column[:] = 0, -1, 0
        for j in range(size):
            if a_open[j]:
                row = 0
                for q in range(size):
                    hope = b_open[q] * (saving[j, q] + min(a_edges[j], b_edges[q]))
                    row, column[q] = max(row, hope), max(column[q], hope)
                by_rows += row
                if row > highest:
                    highest, chosen[depth + 1] = row, j
        if total + min(by_rows, column.sum()) > best:
            best, depth = (total, depth) if depth == size - 1 else (best, depth + 1)
    return best


@step
def _num_edges(graph: Adjacency, directed: bool) -> int:
    total = np.count_nonzero(graph.forth)
    return (total if directed else total // 2) + np.count_nonzero(graph.loop)


@step
def _distance(a: Adjacency, b: Adjacency, directed: bool, effort: float, seed: int) -> int:
    size = len(a.label)
    a_colour, b_colour = _colours(a), _colours(b)
    order = np.uint64(0)  # the smaller graph comes first, and either order of a pair is one search
    for i in range(size):
        order += scramble(a_colour[-1, i] + np.uint64(i)) - scramble(b_colour[-1, i] + np.uint64(i))
    blanks = np.count_nonzero(b.label) - np.count_nonzero(a.label)
    if (blanks or np.int64(order)) < 0:
        a, b, a_colour, b_colour = b, a, b_colour, a_colour
    likeness = np.zeros((size, size), np.int32)
    for r in range(_ROUNDS):
        for i in range(size):
            for p in range(size):
                likeness[i, p] += a_colour[r, i] == b_colour[r, p]

    edges = _num_edges(a, directed), _num_edges(b, directed)
    most = size + 2 * min(edges)
    counter = np.int64(scramble(seed) >> np.uint64(2))
    best, start = -1, _empty_matching(a, b)
    for k in range(min(_STARTS, 1 + 2000 // size)):
        if best < most:
            matching = _empty_matching(a, b)
            total = _grow(matching, likeness, below(counter - k, size), counter + k * size)
            best, start = (total, matching) if total > best else (best, start)
    if size <= EXACT_SIZE:
        best = _exhaust(_empty_matching(a, b), best)
    else:
        best = _anneal(start, best, most, int(effort * _MOVES * size * size), counter)
    return size + edges[0] + edges[1] - best


@kernel
def edit_distances(
    graphs: Adjacency, ptr: Array, pairs: Array, settings: tuple[bool, float, int], out: Array
) -> None:
    """Fill ``out`` for ``[P, 2]`` pairs. Graph g has the nodes from ``ptr[g]`` to the next."""
    for k in range(len(out)):
        g, h = pairs[k, 0], pairs[k, 1]
        size = max(ptr[g + 1] - ptr[g], ptr[h + 1] - ptr[h])
        a, b = _padded(graphs, ptr[g], ptr[g + 1], size), _padded(graphs, ptr[h], ptr[h + 1], size)
        out[k] = _distance(a, b, *settings) if size else 0

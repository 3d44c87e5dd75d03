"""Whether a path leads from one node of an acyclic graph to another.

The graph is in compressed rows, as in `search`, and numbered by `finishing_order`, so every arc
leads to a lower number. Each node has two sets of bits: what it reaches, and what reaches it. The
first `HUB_WORDS` words stand for single hubs, and the others for ranges of nodes. They settle most
pairs at once, and prune the search that settles the rest (Su, Zhu, Wei and Yu, 2017).
"""

from typing import Any

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel, lean_kernel, step

HUB_WORDS, WORDS = 2, 4
_OUT, _IN = 0, 1
_YES, _NO, _MAYBE = 1, 0, -1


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

"""Breadth-first search from 64 sources at once, one bit each, on an undirected graph.

A level costs a pass over the nodes, so this pays only where the diameter is small.
"""

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel, step

WIDTH = 64
MAX_DEPTH = 127
_PLANES = 7  # a node's 64 distances are kept in binary, one word for each digit
_ONE, _NONE = np.uint64(1), np.uint64(0)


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
    """Fill ``out`` ``[S, T]`` for at most `WIDTH` sources, whose depth is at most `MAX_DEPTH`."""
    n = len(offsets) - 1
    missing = np.full(n, ~_NONE >> np.uint64(WIDTH - len(sources)))
    frontier, reached = np.zeros(n, np.uint64), np.zeros(n, np.uint64)
    planes = np.empty((_PLANES, n), np.uint64)
    for s in range(len(sources)):
        reached[sources[s]] |= _ONE << np.uint64(s)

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

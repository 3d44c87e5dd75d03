"""The distinct arcs of a long list, by one sort. Scattering them into rows misses the cache."""

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel


@kernel
def _pack(tails: Array, heads: Array, both_ways: bool, keys: Array) -> int:
    """An arc is its tail, its head, and a bit that is set if it only mirrors a listed one."""
    size = 0
    for e in range(len(tails)):
        u, v = np.int64(tails[e]), np.int64(heads[e])
        if u != v:
            keys[size] = u << 32 | v << 1
            if both_ways:
                keys[size + 1] = v << 32 | u << 1 | 1
            size += 1 + both_ways
    return size


@kernel
def _drop_repeats(keys: Array) -> tuple[int, int]:
    size, listed, last = 0, 0, -1
    for key in keys:
        if key >> 1 != last:
            keys[size], last = key, key >> 1
            size, listed = size + 1, listed + 1 - (key & 1)
    return size, listed


@kernel
def _unpack(keys: Array, index: Array) -> None:
    for k in range(len(keys)):
        index[0, k], index[1, k] = keys[k] >> 32, (keys[k] & 0xFFFFFFFF) >> 1


def distinct_arcs(tails: Array, heads: Array, both_ways: bool) -> tuple[Array, int]:
    """Sorted ``[2, E]`` arcs without loops or repeats, and how many are listed that way."""
    keys = np.empty(len(tails) * (1 + both_ways), np.int64)
    keys = keys[: _pack(tails, heads, both_ways, keys)]
    keys.sort()
    size, listed = _drop_repeats(keys)
    index = np.empty((2, size), np.int64)
    _unpack(keys[:size], index)
    return index, listed

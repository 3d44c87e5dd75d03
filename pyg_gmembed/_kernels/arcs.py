"""The distinct arcs of a long list, by sorting. Scattering them into rows misses the cache."""

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel
from pyg_gmembed._kernels.threads import run_parts, share

_BUCKET, _MAX_BUCKETS = 1 << 14, 1024  # arcs are first dealt out by their tails' high bits


@kernel
def _pack(
    tails: Array, heads: Array, both_ways: bool, shift: int, spot: Array, keys: Array
) -> None:
    """Put each arc at its bucket's ``spot``, which advances. With no ``keys``, only count.

    An arc is its tail, its head, and a bit that is set if it only mirrors a listed one.
    """
    for e in range(len(tails)):
        u, v = np.int64(tails[e]), np.int64(heads[e])
        for mirrored in range((1 + both_ways) * (u != v)):
            if len(keys):
                keys[spot[u >> shift]] = u << 32 | v << 1 | mirrored
            spot[u >> shift] += 1
            u, v = v, u


@kernel
def _drop_repeats(keys: Array) -> int:
    size = 0
    last = -1
    for key in keys:
        if key >> 1 != last:
            keys[size] = key
            last = key >> 1
            size = size + 1
    return size


@kernel
def _unpack(index: Array, is_listed: Array, span: tuple[int, int]) -> None:
    """Split the keys in the first row into tails and heads."""
    for k in range(span[0], span[1]):
        is_listed[k] = index[0, k] & 1 == 0
        index[1, k] = (index[0, k] & 0xFFFFFFFF) >> 1
        index[0, k] >>= 32


def distinct_arcs(
    tails: Array, heads: Array, num_nodes: int, both_ways: bool, threads: int
) -> tuple[Array, Array]:
    """Sorted ``[2, E]`` arcs without loops or repeats, and which of them are listed that way."""
    buckets = min(len(tails) // _BUCKET + 1, _MAX_BUCKETS)
    shift = (num_nodes // buckets).bit_length()
    sizes = np.zeros(buckets, np.int64)
    _pack(tails, heads, both_ways, shift, sizes, np.empty(0, np.int64))
    ends = sizes.cumsum()
    keys = np.empty(2 * ends[-1], np.int64)  # with room to become the result
    _pack(tails, heads, both_ways, shift, ends - sizes, keys)
    run_parts(lambda k: keys[ends[k] - sizes[k] : ends[k]].sort(), buckets, threads)
    size = _drop_repeats(keys[: ends[-1]])
    keys.resize((2, size), refcheck=False)
    is_listed = np.empty(size, bool)
    parts = min(buckets, threads)
    run_parts(lambda k: _unpack(keys, is_listed, share(size, k, parts)), parts)
    return keys, is_listed

"""Seeded hashes of whole numbers. Saved embeddings rely on their values never changing."""

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel, step

RESERVED_ONE_IN = 64


@step
def scramble(value: int) -> np.uint64:
    """The finaliser of SplitMix64."""
    x = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@step
def below(counter: int, limit: int) -> int:
    """A uniform draw from ``range(limit)``, which depends only on the counter."""
    return np.int64(((scramble(counter) >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))


@step
def _hash_pair(u: int, v: int, seed: int) -> np.uint64:
    low, high = np.uint64(min(u, v)), np.uint64(max(u, v))
    return scramble(scramble(seed) ^ (low << np.uint64(32) | high))


@step
def is_reserved(u: int, v: int, seed: int) -> bool:
    """Whether a pair is kept from training, unless it is an edge. A negative seed reserves none."""
    return np.bool_(seed >= 0) & (_hash_pair(u, v, seed) % np.uint64(RESERVED_ONE_IN) == 0)


@kernel
def reserved(first: Array, second: Array, seed: int) -> Array:
    """Which pairs a seed keeps from training, unless they are edges."""
    out = np.empty(len(first), np.bool_)
    for k in range(len(out)):
        out[k] = is_reserved(first[k], second[k], seed)
    return out


@kernel
def for_validation(first: Array, second: Array, seed: int) -> Array:
    """Which half of the reserved pairs chooses settings. The other half is reported."""
    out = np.empty(len(first), np.bool_)
    for k in range(len(out)):
        out[k] = _hash_pair(first[k], second[k], seed) >> np.uint64(63)
    return out


@kernel
def priorities(values: Array, seed: int) -> Array:
    """A seeded hash of each number, which sorts them at random."""
    out = np.empty(len(values), np.uint64)
    for k in range(len(out)):
        out[k] = _hash_pair(values[k], values[k], seed)
    return out


@kernel
def hash_graph(offsets: Array, heads: Array, length_bits: Array, label: Array) -> int:
    """A hash of the arcs between labelled nodes, and of their lengths, in whatever order."""
    total = np.uint64(0)
    for v in range(len(label)):
        for arc in range(offsets[v], offsets[v + 1]):
            bits = length_bits[arc] if len(length_bits) else 0
            total += _hash_pair(label[v], label[heads[arc]], bits)
    return total

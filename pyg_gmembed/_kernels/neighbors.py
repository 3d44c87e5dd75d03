"""Sampling the neighbourhood of a set of nodes, hop by hop."""

from typing import Any

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel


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

"""What lies within a few hops of a node, on compressed rows as in `search`."""

from typing import Any

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel


@kernel
def count_shells(offsets: Array, heads: Array, sources: Array, out: Array, work: Array) -> None:
    """Count what lies in each *shell*, the nodes at h hops from a source.

    ``out`` ``[S, H, 3]`` gets a shell's nodes, the edges among them, and the edges into it beyond
    one a node. The arcs that each shell has are added to ``work`` ``[H]``.
    """
    hops = np.full(len(offsets) - 1, -1, np.int32)
    queue = np.empty(len(hops), np.uint32)
    num_hops = out.shape[1]
    for s in range(len(sources)):
        queue[0] = sources[s]
        hops[sources[s]] = 0
        start, stop = 0, 1
        for hop in range(num_hops + 1):
            end, within, inward = stop, 0, 0
            for node in queue[start:stop]:
                for other in heads[offsets[node] : offsets[node + 1]]:
                    found = hops[other]
                    within += found == hop
                    inward += found == hop - 1
                    if found < 0 and hop < num_hops:
                        hops[other] = hop + 1
                        queue[end] = other
                        end += 1
                work[max(hop - 1, 0)] += offsets[node + 1] - offsets[node]
            if hop:
                out[s, hop - 1, 0] = stop - start
                out[s, hop - 1, 1] = within // 2
                out[s, hop - 1, 2] = inward - (stop - start)
            start, stop = stop, end
        for node in queue[:stop]:
            hops[node] = -1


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

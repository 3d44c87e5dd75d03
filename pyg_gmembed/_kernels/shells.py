"""Counting what lies at each number of hops from a node, on compressed rows as in `search`."""

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel


@kernel
def count_shells(offsets: Array, heads: Array, sources: Array, out: Array, work: Array) -> None:
    """Fill ``out`` ``[S, H, 3]``, and add to ``work`` ``[H]`` the arcs that each shell has.

    A shell's counts are its nodes, the edges among them, and the edges into it beyond one a node.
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

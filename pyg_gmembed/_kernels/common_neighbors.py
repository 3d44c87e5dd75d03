"""What two nodes' neighbourhoods share, in time that follows the smaller of them."""

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel


@kernel
def sum_over_common(offsets: Array, heads: Array, ends: Array, weight: Array) -> Array:
    """For ``[2, P]`` checked pairs, their common neighbours' weight. The rows must be sorted."""
    total = np.zeros(ends.shape[1])
    for p in range(len(total)):
        few = heads[offsets[ends[0, p]] : offsets[ends[0, p] + 1]]
        many = heads[offsets[ends[1, p]] : offsets[ends[1, p] + 1]]
        if len(few) > len(many):
            few, many = many, few
        for node in few:
            place = np.searchsorted(many, node)
            if place < len(many) and many[place] == node:
                total[p] += weight[node]
    return total

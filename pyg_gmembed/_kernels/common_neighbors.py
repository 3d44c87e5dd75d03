"""What two nodes' neighbourhoods share."""

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel


@kernel
def sum_over_common(offsets: Array, heads: Array, many: Array, few: Array, weight: Array) -> Array:
    """For checked pairs of rows, the ``weight`` of the nodes that are in both.

    A pair takes the time of its row ``few``, if pairs with the same row ``many`` come together.
    """
    total = np.zeros(len(many))
    marked = np.zeros(len(weight))
    for p in range(len(many)):
        row = heads[offsets[many[p]] : offsets[many[p] + 1]]
        if p == 0 or many[p - 1] != many[p]:
            for node in row:
                marked[node] = weight[node]
        shared = 0.0
        for node in heads[offsets[few[p]] : offsets[few[p] + 1]]:
            shared += marked[node]
        total[p] = shared
        if p + 1 == len(many) or many[p + 1] != many[p]:
            for node in row:
                marked[node] = 0
    return total

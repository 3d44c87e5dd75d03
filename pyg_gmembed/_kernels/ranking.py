"""Each node's *intruders*: the nodes that lie closest to it without being its neighbours.

A node has a few slots. ``intruder`` ``[N, slots]`` says who is in each, and ``closeness`` has that
pair's last estimate, which is infinite while the slot is empty.
"""

import numpy as np

from pyg_gmembed._kernels.hashing import below
from pyg_gmembed._kernels.jit import Array, kernel

NOTICED_WITHIN = 2.0  # times a node's reach


@kernel
def keep_closest(
    seen: tuple[Array, Array, Array],
    directed: bool,
    reach: Array,
    intruder: Array,
    closeness: Array,
) -> None:
    """Offer each pair to its nodes' slots, unless it is truly within that node's ``reach``.

    A pair always falls in the same slot, which keeps the one with the lowest estimate.
    """
    ends, true, estimate = seen
    mask = intruder.shape[1] - 1
    for k in range(len(true)):
        for side in range(1 if directed else 2):
            u = ends[side, k]
            v = ends[1 - side, k]
            if (estimate[k] < NOTICED_WITHIN * reach[u]) & (true[k] > reach[u]):
                slot = (u + v) & mask
                if estimate[k] < closeness[u, slot]:
                    intruder[u, slot] = v
                    closeness[u, slot] = estimate[k]


@kernel
def draw_contests(
    offsets: Array, heads: Array, intruder: Array, closeness: Array, seed: int, size: int
) -> Array:
    """``[2, 2C]``: at most ``size`` nodes, each paired with a neighbour and then an intruder."""
    ends = np.empty((2 * size, 2), np.int64)
    count = 0
    for k in range(size):
        u = below(seed + 3 * k, len(intruder))
        slot = below(seed + 3 * k + 1, intruder.shape[1])
        degree = offsets[u + 1] - offsets[u]
        if degree > 0 and closeness[u, slot] < np.inf:
            ends[count, 0] = ends[count + 1, 0] = u
            ends[count, 1] = heads[offsets[u] + below(seed + 3 * k + 2, degree)]
            ends[count + 1, 1] = intruder[u, slot]
            count += 2
    return ends[:count].T.copy()


@kernel
def judge_contests(
    ends: Array, estimate: Array, margin: float, closeness: Array
) -> tuple[Array, Array]:
    """The contests that a neighbour does not win by ``margin``, with distances at which it would.

    It also renews the intruders' closeness.
    """
    lost, wanted = np.empty_like(ends), np.empty_like(estimate)
    count = 0
    for k in range(0, len(estimate), 2):
        u, v = ends[0, k + 1], ends[1, k + 1]
        closeness[u, (u + v) & (closeness.shape[1] - 1)] = estimate[k + 1]
        if 0 < estimate[k + 1] < margin * estimate[k]:
            middle = np.sqrt(np.float64(estimate[k]) * estimate[k + 1])
            wanted[count] = middle / np.sqrt(margin)
            wanted[count + 1] = middle * np.sqrt(margin)
            for j in range(2):
                lost[0, count + j] = u
                lost[1, count + j] = ends[1, k + j]
            count += 2
    return lost[:, :count], wanted[:count]

"""Where to draw the nodes of any graph."""

import math

import numpy as np
from scipy.spatial import cKDTree

from pyg_gmembed.distances import Distances
from pyg_gmembed.distances._landmarks import Groups, choose_landmarks
from pyg_gmembed.distances._scaling import classical_scaling

_PIVOTS = 32
_MAX_SEPARATED = 15_000  # beyond this, a node is smaller than a pixel
_CELLS_PER_NODE = 6
_MIN_CELLS_ACROSS = 48


def layout(distances: Distances) -> np.ndarray:
    """``[N, 2]``: each component by classical scaling on a few pivots, in rows from the largest."""
    table = choose_landmarks(distances, _PIVOTS, "farthest").table.numpy()
    groups, xy = Groups.of(distances.components().numpy()), np.zeros((distances.num_nodes, 2))
    x = y = height = 0.0
    for c in (-groups.sizes).argsort(kind="stable"):
        nodes = groups.members[groups.starts[c] : groups.starts[c + 1]]
        own = classical_scaling(table[nodes, : len(nodes)], 2)
        own *= len(nodes) ** 0.5 / (np.ptp(own, axis=0).max() or 1)
        if x > 1.2 * len(xy) ** 0.5:
            x, y, height = 0.0, y - height, 0.0
        xy[nodes] = own - (own[:, 0].min() - x, own[:, 1].max() - y)
        x, height = x + np.ptp(own[:, 0]) + 1, max(height, np.ptp(own[:, 1]) + 1)
    return xy


def separated(xy: np.ndarray) -> np.ndarray:
    """Give each node its own cell of a fine grid, near its place, if any are closer than a cell.

    A block of cells is halved again and again. Nodes go to the half that they lie in, and where
    that is full, those nearest to the other half go there.
    """
    if len(xy) > _MAX_SEPARATED:
        return xy
    side = max(_MIN_CELLS_ACROSS, math.ceil(math.sqrt(_CELLS_PER_NODE * len(xy))))
    xy = (xy - (xy.min(0) + xy.max(0)) / 2) / (np.ptp(xy, axis=0).max() or 1) * (side - 1) + side / 2
    if cKDTree(xy).query(xy, [2])[0].min() >= 1:
        return xy

    cells = np.empty_like(xy)
    blocks = [(np.arange(len(xy)), np.zeros(2, int), np.full(2, side))]
    while blocks:
        nodes, low, high = blocks.pop()
        if len(nodes) <= 1:
            cells[nodes] = xy[nodes].astype(int).clip(low, high - 1)
            continue
        axis = (high - low).argmax()
        middle = (low[axis] + high[axis]) // 2
        first_high, second_low = high.copy(), low.copy()
        first_high[axis] = second_low[axis] = middle
        nodes = nodes[xy[nodes, axis].argsort()]
        count = (xy[nodes, axis] < middle).sum()
        count = min(max(count, len(nodes) - (high - second_low).prod()), (first_high - low).prod())
        blocks += [(nodes[:count], low, first_high), (nodes[count:], second_low, high)]
    return cells

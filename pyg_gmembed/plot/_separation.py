"""Moving apart the nodes that would hide each other."""

import math

import numpy as np
from scipy.spatial import cKDTree

_MAX_SEPARATED = 15_000  # beyond this, a node is smaller than a pixel
_CELLS_PER_NODE = 8
_MIN_CELLS_ACROSS = 48


def separated(xy: np.ndarray) -> np.ndarray:
    """Give each node its own cell of a fine grid, near its place, if any are closer than a cell.

    A block of cells is halved again and again. Nodes go to the half that they lie in, and where
    that is full, those nearest to the other half go there.
    """
    if len(xy) > _MAX_SEPARATED:
        return xy
    side = max(_MIN_CELLS_ACROSS, math.ceil(math.sqrt(_CELLS_PER_NODE * len(xy))))
    centre = (xy.min(0) + xy.max(0)) / 2
    extent = np.ptp(xy, axis=0).max() or 1
    xy = (xy - centre) / extent * (side - 1) + side / 2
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
        fewest = len(nodes) - (high - second_low).prod()
        most = (first_high - low).prod()
        count = np.clip((xy[nodes, axis] < middle).sum(), fewest, most)
        blocks += [(nodes[:count], low, first_high), (nodes[count:], second_low, high)]
    return cells

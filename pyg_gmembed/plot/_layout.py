"""Where to draw the nodes of a tree or of any other graph, so that none hides another."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.sparse.csgraph import breadth_first_order
from scipy.spatial import cKDTree

from pyg_gmembed._support.checks import Groups
from pyg_gmembed.distances import Distances
from pyg_gmembed.distances.landmarks import choose_landmarks, classical_scaling
from pyg_gmembed.spaces import Normed
from pyg_gmembed.training import fit

_MAX_FITTED = 15_000  # nodes; beyond this, the finer detail of a fit would not show
_NUM_LANDMARKS = 32
_MAX_SEPARATED = 15_000  # beyond this, a node is smaller than a pixel
_CELLS_PER_NODE = 8
_MIN_CELLS_ACROSS = 48


@dataclass(frozen=True)
class Tree:
    """A rooted tree in which each tip has a row, and each subtree has rows that follow in turn."""

    root: int
    order: np.ndarray  # [N]: parents before their children
    parent: np.ndarray  # [N], negative at the root
    tips: np.ndarray  # [T]: the nodes without children
    depth: np.ndarray  # [N]: the distance from the root, as a share of the greatest
    row: np.ndarray  # [N]: the middle of the subtree's rows, as a share of all T

    @classmethod
    def of(cls, distances: Distances) -> Tree | None:
        """The graph as a tree, or None. Its root is index 0, as in Newick, or a path's end."""
        edges = distances.edges()
        count = distances.num_nodes
        if edges is None or count < 2 or edges.size(1) != 2 * (count - 1):
            return None
        if distances.components().any():
            return None
        degree = edges[0].bincount()
        root = int(degree.argmin()) if degree.max() <= 2 else 0
        order, parent = breadth_first_order(distances.neighborhoods.matrix, root)

        is_tip = ~np.isin(np.arange(count), parent)
        num_rows = is_tip.astype(int)
        for node in order[:0:-1]:
            num_rows[parent[node]] += num_rows[node]
        first_row = np.zeros(count)
        next_row = np.zeros(count)  # for a node's next child
        for node in order[1:]:
            first_row[node] = next_row[node] = next_row[parent[node]]
            next_row[parent[node]] += num_rows[node]
        row = (first_row + num_rows / 2) / num_rows[root]

        depth = distances.between(torch.tensor([root]))[0].double().numpy()
        return cls(root, order, parent, np.flatnonzero(is_tip), depth / (depth.max() or 1), row)

    def rectangular_layout(self, width: float, height: float, gap: float) -> np.ndarray:
        """The nodes' ``[N, 2]`` places, with depth to the right, and rows downwards.

        A node within ``gap`` of an ancestor moves to the right. Any other node is a row away.
        """
        x = self.depth * width
        y = -self.row * height
        for node in self.order[1:]:
            ancestor = self.parent[node]
            x[node] = max(x[node], x[ancestor])
            while ancestor >= 0 and x[node] - x[ancestor] < gap:
                rise = y[node] - y[ancestor]
                if abs(rise) < gap:
                    x[node] = max(x[node], x[ancestor] + math.sqrt(gap**2 - rise**2))
                ancestor = self.parent[ancestor]
        return np.stack([x, y], 1)

    def round_layout(self) -> np.ndarray:
        """The nodes' ``[N, 2]`` places, with depth outwards, and rows around the circle."""
        angle = 2 * np.pi * self.row
        return self.depth[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1)


def side_by_side(distances: Distances) -> np.ndarray:
    """The nodes' ``[N, 2]`` places: each component in the plane, in rows from the largest."""
    groups = Groups.of(distances.components().numpy())
    members = np.split(groups.members, groups.starts[1:-1])
    members.sort(key=len, reverse=True)
    row_width = 1.2 * distances.num_nodes**0.5

    xy = np.zeros((distances.num_nodes, 2))
    left = top = bottom = 0.0
    for nodes, own in zip(members, _in_the_plane(distances, members), strict=True):
        own = own * len(nodes) ** 0.5 / (np.ptp(own, axis=0).max() or 1)
        if left > row_width:
            left = 0.0
            top = bottom
        xy[nodes] = own + np.array([left - own[:, 0].min(), top - own[:, 1].max()])
        left = xy[nodes, 0].max() + 1
        bottom = min(bottom, xy[nodes, 1].min() - 1)
    return xy


def _in_the_plane(distances: Distances, members: list[np.ndarray]) -> list[np.ndarray]:
    """Each component's points in the plane.

    Classical scaling is quick, but folds a graph's branches onto each other, so only large graphs
    use it.
    """
    if distances.num_nodes > _MAX_FITTED or distances.num_pairs() == 0:
        table = choose_landmarks(distances, _NUM_LANDMARKS, "farthest").table.double()
        return [classical_scaling(table[None, nodes], 2)[0][0].numpy() for nodes in members]
    options: dict[str, Any] = {"alpha": 1.0, "steps": 100, "distributed": False}
    plane = fit(distances, Normed(2), num_landmarks=_NUM_LANDMARKS, **options)
    xy = np.asarray(plane.points, float)
    return [xy[nodes] for nodes in members]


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

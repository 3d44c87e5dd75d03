"""Where to draw the nodes of a tree."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from pyg_gmembed.distances import Distances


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
        """None unless the graph is a tree. The root is node 0, as in Newick, or a path's end."""
        edges = distances.edges()
        count = distances.num_nodes
        if edges is None or count < 2 or edges.size(1) != 2 * (count - 1):
            return None
        if distances.components().any():
            return None
        degree = edges[0].bincount()
        root = int(degree.argmin()) if degree.max() <= 2 else 0
        adjacency = csr_array((np.ones(edges.size(1)), tuple(edges.int().numpy())), (count, count))
        order, parent = breadth_first_order(adjacency, root)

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
        """``[N, 2]``: depth to the right, and rows downwards.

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
        """``[N, 2]``: depth outwards, and rows around the circle."""
        angle = 2 * np.pi * self.row
        return self.depth[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1)

"""The nodes whose rows are most alike: exactly for a few, and roughly for all in linear time."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from pyg_gmembed._support.linalg import product
from pyg_gmembed.pretraining._structure import lazy_walk

_NEIGHBORS = 3
_TREES = 2
_LEAF_SIZE = 4096
_HOPS = 10
_SCANNED = 1 << 22  # pairs at once


def nearest_rows(x: Tensor, nodes: Tensor, among: Tensor, k: int) -> Tensor:
    """``[len(nodes), k]``: those of ``among`` at the least Euclidean distance, by a scan."""
    rows = x if len(among) == len(x) else x[among]
    half_squares = rows.norm(dim=1).square() / 2
    parts = nodes.split(max(_SCANNED // max(len(rows), 1), 32))
    gaps = (torch.addmm(half_squares, x[part], rows.T, alpha=-1) for part in parts)
    return among[torch.cat([gap.topk(k, largest=False).indices for gap in gaps])]


def smoothed_among_similar(x: Tensor, generator: torch.Generator) -> Tensor:
    """Rows of unit length, after a walk on the graph that joins each to its nearest."""
    count = len(x)
    trees = [_nearest_in_leaf(x, generator) for _ in range(_TREES if count > _LEAF_SIZE else 1)]
    similarity, found = (torch.cat(parts, 1) for parts in zip(*trees, strict=True))
    found, order = found.sort()
    similarity = similarity.gather(1, order)
    similarity[:, 1:].masked_fill_(found.diff() == 0, -torch.inf)  # several trees found it
    best = found.gather(1, similarity.topk(min(_NEIGHBORS, count - 1)).indices)
    ends = np.arange(count).repeat(best.size(1)), best.flatten().numpy()
    graph = csr_array((np.ones(best.numel(), bool), ends), (count, count))
    walk = lazy_walk((graph + graph.T).astype(np.float32))
    for _ in range(_HOPS):
        x = product(walk, x)
    return x


def _nearest_in_leaf(x: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Cosines and indices of each node's nearest in its leaf of a random projection tree."""
    shape = len(x), min(_NEIGHBORS, len(x) - 1)
    similarity, found = torch.empty(shape), torch.empty(shape, dtype=torch.long)
    waiting = [torch.randperm(len(x), generator=generator)]
    while waiting:
        nodes = waiting.pop()
        rows = x[nodes]
        if len(nodes) > _LEAF_SIZE:
            first, second = rows[torch.randint(len(nodes), (2,), generator=generator)]
            direction = (rows @ (first - second)) @ rows  # one step towards the principal axis
            waiting += nodes[(rows @ direction).argsort()].tensor_split(2)
            continue
        best = (rows @ rows.T).fill_diagonal_(-torch.inf).topk(shape[1])
        similarity[nodes], found[nodes] = best.values, nodes[best.indices]
    return similarity, found

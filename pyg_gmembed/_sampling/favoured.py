"""The pairs that matter to a user, and pairs like them."""

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._sampling.levels import Scope
from pyg_gmembed._sampling.pairs import Block
from pyg_gmembed.distances import Distances

_STREAM = 3
_ENTRIES = 1 << 21  # the most that a block keeps, unless more pairs are given
_MOST_VARIANTS = 16
_MOST_SHARE = 0.5
_BALL = 16  # a variant's end is one of this many nearest nodes


def favoured_block(scope: Scope, pair_index: Tensor) -> Block:
    """A row for each pair in each of its directions: the pair, then variants with a nearby target.

    The variants keep training from learning the given pairs by heart. They cost little, as they
    share their row's search.
    """
    first, second = pair_index.numpy()
    is_kept = (first != second) & (scope.component[first] == scope.component[second])
    if scope.usable is not None:
        is_kept &= scope.usable[first] & scope.usable[second]
    sources, goals = first[is_kept], second[is_kept]
    if not scope.distances.directed:
        sources, goals = np.concatenate([sources, goals]), np.concatenate([goals, sources])

    distinct, row = np.unique(goals, return_inverse=True)
    width = int(np.clip(_ENTRIES // max(len(sources), 1), 1, _MOST_VARIANTS))
    near = scope.distances.nearest(torch.from_numpy(distinct), _BALL)[1].numpy()
    near = np.where(near >= 0, near, distinct[:, None])  # a small component has too few
    variants = scope.rng(_STREAM).permuted(near, axis=1)[:, : width - 1]
    targets = np.column_stack([distinct, variants]).astype(np.int32)

    ends = np.stack([sources.repeat(width), targets[row].ravel()])
    dist = scope.distances.paired(torch.from_numpy(ends)).float().numpy().reshape(-1, width)
    block = Block(sources, targets, row, dist)
    if not scope.admit(block):
        raise ValueError(
            "Training can use none of 'pairs'. A pair needs two different nodes that a path joins, "
            "and both must be among the nodes to train on."
        )
    return block


def favoured_share(block: Block, distances: Distances) -> float:
    """The block's share of the top level's weight.

    A distinct pair counts at most as much as one node's uniform pairs. With more, a few pairs would
    pull their ends out of place, and unseen pairs like them would come out worse than with none.
    """
    num_pairs = np.unique(np.stack([block.sources, block.row]), axis=1).shape[1]
    num_pairs /= 1 if distances.directed else 2
    return min(num_pairs / distances.num_nodes, _MOST_SHARE)

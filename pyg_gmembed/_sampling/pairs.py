"""A batch of pairs, and the blocks of known distances that batches are drawn from."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels import sampling

_ATTEMPTS = 4


class Pairs(NamedTuple):
    """A batch of node pairs with their true distances.

    >>> Pairs(torch.tensor([[0, 0], [1, 2]]), torch.tensor([1.0, 2.0])).weight
    1.0
    """

    pair_index: Tensor
    """``[2, P]``: the sources, and the targets."""

    pair_dist: Tensor
    """``[P]``: their distances, which are positive and finite."""

    weight: float = 1.0
    """How much each of these pairs counts in the loss."""

    moves_sources: bool = True
    """Whether a step on free points moves the first ends."""

    moves_targets: bool = True
    """Whether it moves the second ends."""


class Block(NamedTuple):
    """Entry (s, t) is the pair of ``sources[s]`` and ``targets[row[s], t]``.

    Sources can share a row of targets. An entry that training may not use has distance 0.
    """

    sources: np.ndarray  # [S]
    targets: np.ndarray  # [R, T]
    row: np.ndarray  # [S]
    dist: np.ndarray  # [S, T]

    def scattered(self, size: int, seed: int) -> Pairs:
        """At most ``size`` pairs from all over the block."""
        ends = np.empty((2, size), np.int64)
        dist = np.empty(size, np.float32)
        count = sampling.draw_scattered(*self, seed, ends, dist)
        return Pairs(torch.from_numpy(ends[:, :count]), torch.from_numpy(dist[:count]))

    def gathered(self, size: int, side: int, rng: np.random.Generator) -> Pairs:
        """Exactly ``size`` pairs, if the block has any, in about ``side`` rows and columns."""
        ends = np.empty((2, size), np.int64)
        dist = np.empty(size, np.float32)
        height, width = self.dist.shape
        rows = (rng.integers(height) + np.arange(side)) % height  # these share their targets
        columns = rng.integers(width, size=side)
        count = 0
        for _ in range(_ATTEMPTS):
            seed = int(rng.integers(2**62))
            count = sampling.draw_gathered(*self, rows, columns, seed, count, ends, dist)
            if count == size:
                break
        else:  # nearly every entry there is hidden, so pick among those that are not
            if count == 0:
                rows = np.flatnonzero(self.dist.any(1))
                rows = rng.choice(rows, min(side, len(rows)), replace=False)
            s, t = self.dist[rows].nonzero()
            picks = rng.integers(len(s), size=size - count)
            s = rows[s[picks]]
            t = t[picks]
            ends[:, count:] = self.sources[s], self.targets[self.row[s], t]
            dist[count:] = self.dist[s, t]
        return Pairs(torch.from_numpy(ends), torch.from_numpy(dist))


def joined(batches: list[Pairs]) -> Pairs:
    """One batch after another."""
    ends = torch.cat([pairs.pair_index for pairs in batches], 1)
    return Pairs(ends, torch.cat([pairs.pair_dist for pairs in batches]))


def flipped(pairs: Pairs) -> Pairs:
    """Pairs that were searched backwards, in the graph's own direction."""
    ends, dist, weight, moves_sources, moves_targets = pairs
    return Pairs(ends.flip(0), dist, weight, moves_targets, moves_sources)


def picked(pairs: Pairs, which: Tensor | np.ndarray) -> Pairs:
    """Those of a batch that a mask or some positions name."""
    places = np.asarray(which)
    places = np.flatnonzero(places) if places.dtype == bool else places
    ends = torch.from_numpy(pairs.pair_index.numpy().take(places, 1))
    return pairs._replace(
        pair_index=ends, pair_dist=torch.from_numpy(pairs.pair_dist.numpy()[places])
    )


def compact(ends: Tensor) -> tuple[Tensor, Tensor]:
    """The nodes of some pairs, and the pairs as positions among those."""
    nodes, local = sampling.compact(ends.contiguous().view(-1).numpy())
    return torch.from_numpy(nodes), torch.from_numpy(local).view(ends.shape)

"""Training pairs with exact distances, in bounded memory and with each search used many times.

Training runs in *rounds*. A round searches from a sample of sources to a shared sample of targets,
and its batches draw from that block. A small graph's first block holds every pair, and lasts. Near
pairs come from a list, made by short searches from many nodes. A batch depends only on the seed and
its step, so workers agree and a resumed run goes on as it would have.
"""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels import hashing, sampling
from pyg_gmembed.distances._distances import Distances
from pyg_gmembed.distances._landmarks import Groups

BLOCK_ENTRIES = 1 << 26  # the most distances that a round keeps: 256 MiB
MAX_SIDE = 1 << 13  # a graph of at most this many nodes fits in one block
_NEAR_ENTRIES, _NEAR_EACH = 1 << 22, (16, 256)
_SEARCH_TIME = 6 * 10**9  # a round's searches, in the unit of `Distances._row_cost`
_MIN_SOURCES = 256
_SOURCES, _BLOCK, _NEAR, _GATHERED, _SCATTERED = range(5)  # streams of random numbers


class Pairs(NamedTuple):
    ends: Tensor  # [2, P]
    dist: Tensor  # [P], positive and finite


class _Block(NamedTuple):
    sources: np.ndarray  # [S]
    first: np.ndarray  # [S]: where each source's component starts among the members
    size: np.ndarray  # [S]: that component's size
    spot: np.ndarray  # [T]: column t is member floor(spot[t] · size) of the component
    dist: np.ndarray  # [S, T]


def check_near(near: float) -> None:
    if isinstance(near, str) or not 0 <= near <= 1:
        raise ValueError(f"'near' is a share from 0 to 1, not {near!r}.")


def compact(ends: Tensor) -> tuple[Tensor, Tensor]:
    """The nodes of some pairs, and the pairs as positions among those."""
    nodes, local = sampling.compact(ends.contiguous().view(-1).numpy())
    return torch.from_numpy(nodes), torch.from_numpy(local).view(ends.shape)


def is_fresh(nodes: np.ndarray, reserve: int) -> np.ndarray:
    """Which nodes of a large graph are kept as sources for evaluation."""
    return hashing.reserved(nodes, nodes, reserve)


class PairSampler:
    """Batches of pairs among ``nodes``, without those that the seed ``reserve`` keeps back.

    With ``world`` above 1, each of that many samplers takes its share of the searches.
    """

    def __init__(
        self,
        distances: Distances,
        seed: int,
        nodes: Tensor | None = None,
        reserve: int = -1,
        rank: int = 0,
        world: int = 1,
    ) -> None:
        self.distances, self.reserve, self.rank, self.world = distances, reserve, rank, world
        self.usable = np.ones(distances.num_nodes, bool) if nodes is None else nodes.numpy()
        self._seed, self._component = seed % 2**63, distances.components().numpy()
        ids = np.flatnonzero(self.usable)
        groups = Groups.of(self._component[ids])
        self._members, self._starts, self._sizes = ids[groups.members], groups.starts, groups.sizes
        self._joined = self._sources = ids[self._sizes[self._component[ids]] > 1]
        if len(self._joined) == 0:
            raise ValueError("No two nodes are joined by a path, so there is nothing to learn.")
        self.has_few_sources = len(self._joined) > MAX_SIDE
        if self.has_few_sources:
            self._sources = self._joined[~is_fresh(self._joined, reserve)]
        self._block: tuple[tuple[int, int], _Block] | None = None
        self._near_list: tuple[np.ndarray, ...] | None = None

    def gathered(self, step: int, size: int, near: float) -> Pairs:
        """A batch of pairs among few nodes, for when each node must be encoded."""
        block = self._get_block(step * size * self.world // BLOCK_ENTRIES, MAX_SIDE)
        return self._draw(self.rng(_GATHERED, step), block, size, near, max(8, int(2 * size**0.5)))

    def scattered(self, step: int, size: int, near: float) -> Pairs:
        """A batch of independent pairs that reach every node, for when each has its own point."""
        most_sources = max(64, BLOCK_ENTRIES // int(self._sizes.max()))
        block = self._get_block(4 * step * size * self.world // BLOCK_ENTRIES, most_sources)
        return self._draw(self.rng(_SCATTERED, step), block, size, near, side=0)

    @cached_property
    def near_distance(self) -> float:
        """The typical distance between the ends of a near pair, alike on every rank."""
        rng = np.random.default_rng([self._seed, 0, _NEAR, 1])
        sources = rng.choice(self._joined, 128)
        targets, dist = self.distances._near(sources, 8, _SEARCH_TIME // 20, rng)
        kept = self.allows(sources.repeat(8), targets.ravel()) & (dist > 0).ravel()
        return float(np.median(dist.ravel()[kept])) if kept.any() else np.inf

    def rng(self, stream: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, self.rank, stream, number])

    def _draw(
        self, rng: np.random.Generator, block: _Block, size: int, near: float, side: int
    ) -> Pairs:
        ends, dist = np.empty((2, size), np.int64), np.empty(size, np.float32)
        seeds, done = rng.integers(2**62, size=2).tolist(), 0
        if near and len((near_list := self._get_near_list())[0]):
            done = int(near * size + rng.random())
            sampling.draw_near(*near_list, 8 if side else 1, seeds[0], ends, dist, done)
        done = sampling.draw_far(
            *block, self._members, self.reserve, side, seeds[1], ends, dist, done
        )
        if done == 0:
            raise ValueError("Every distance is 0, so there is nothing to learn.")
        return Pairs(torch.from_numpy(ends[:, :done]), torch.from_numpy(dist[:done]))

    def _get_block(self, number: int, most_sources: int) -> _Block:
        searches = max(_MIN_SOURCES, _SEARCH_TIME // self.distances._row_cost())
        count = min(len(self._sources), searches, most_sources, MAX_SIDE)
        key = (0 if count == len(self._sources) else number, count)
        if self._block is None or self._block[0] != key:
            self._block = None  # free the last one first
            self._block = key, self._new_block(*key)
        return self._block[1]

    def _own_share(self, nodes: np.ndarray, count: int, number: int) -> np.ndarray:
        """This rank's part of a sample that all ranks draw alike."""
        rng = np.random.default_rng([self._seed, 0, _SOURCES, number, count])
        sample = rng.choice(nodes, min(count, len(nodes)), replace=False)
        return sample[self.rank % len(sample) :: self.world]

    def _new_block(self, number: int, count: int) -> _Block:
        sources = self._own_share(self._sources, count, number)
        sources = sources[self._component[sources].argsort(kind="stable")]
        owner = self._component[sources]
        first, size = self._starts[owner], self._sizes[owner]
        width = min(int(size.max()), BLOCK_ENTRIES // count)
        jitter = 0.5 if width == size.max() else 0.999 * self.rng(_BLOCK, number).random(width)
        spot = (np.arange(width) + jitter) / width

        dist, rows = np.empty((len(sources), width), np.float32), max(128, (1 << 23) // width)
        for low, high in pairwise([*np.unique(owner, return_index=True)[1], len(sources)]):
            picks, column = np.unique((spot * size[low]).astype(np.int64), return_inverse=True)
            targets = torch.from_numpy(self._members[first[low] + picks])
            for k in range(low, high, rows):
                chunk = torch.from_numpy(sources[k : min(k + rows, high)])
                found = self.distances.between(chunk, targets).float().numpy()
                dist[k : k + len(chunk)] = found if len(picks) == width else found[:, column]
        return _Block(sources, first, size, spot, dist)

    def _get_near_list(self) -> tuple[np.ndarray, ...]:
        if self._near_list is None:
            fewest, most = _NEAR_EACH
            sources = self._own_share(self._joined, _NEAR_ENTRIES // fewest, 0)
            count = min(most, _NEAR_ENTRIES // (len(sources) * self.world))
            work = _SEARCH_TIME // (2 * self.world)
            targets, dist = self.distances._near(sources, count, work, self.rng(_NEAR, 0))
            first, second, dist = sources.repeat(count), targets.ravel(), dist.ravel()
            kept = (dist > 0) & (dist < np.inf) & self.allows(first, second)
            self._near_list = first[kept], second[kept], dist[kept].astype(np.float32)
        return self._near_list

    def allows(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Which pairs training may see."""
        reserved = hashing.reserved(first, second, self.reserve)
        return self.usable[first] & self.usable[second] & ~reserved

"""Training pairs with exact distances, in bounded memory and with each search used many times.

Training runs in *rounds*. A round searches from a sample of sources to a shared sample of targets,
and from many nodes to a few near ones; its batches draw from those. A small graph's first round
holds every pair, and lasts. A batch depends only on the seed and its number.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels import sampling
from pyg_gmembed.distances._distances import Distances
from pyg_gmembed.distances._landmarks import Groups

_BLOCK_ENTRIES = 1 << 26  # the most distances that a round keeps: 256 MiB
_NEAR_ENTRIES = 1 << 22
_SEARCH_TIME = 6 * 10**9  # a round's searches, in the unit of `Distances._row_cost`
_MIN_SOURCES = 256
_PAIRS_PER_ROUND = 1 << 26


class Pairs(NamedTuple):
    index: Tensor  # [2, P]
    dist: Tensor  # [P], positive and finite


@dataclass
class _Round:
    number: int
    sources: np.ndarray  # [S]
    first: np.ndarray  # [S]: where each source's component starts among the members
    size: np.ndarray  # [S]: that component's size
    spot: np.ndarray  # [T]: column t is member floor(spot[t] · size) of the component
    block: np.ndarray  # [S, T]
    near: tuple[np.ndarray, np.ndarray, np.ndarray]  # pairs and distances, sorted by source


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
        self.seed = seed % 2**63
        self._usable = np.ones(distances.num_nodes, bool) if nodes is None else nodes.numpy()
        self._component = distances.components().numpy()
        ids = np.flatnonzero(self._usable)
        order, self._starts = Groups.of(self._component[ids])
        self._members = ids[order]
        sizes = np.diff(self._starts)
        self._candidates = ids[sizes[self._component[ids]] > 1]
        if len(self._candidates) == 0:
            raise ValueError("No two nodes are joined by a path, so there is nothing to learn.")

        searches = max(_MIN_SOURCES, _SEARCH_TIME // distances._row_cost())
        self._num_sources = min(len(self._candidates), searches, int(_BLOCK_ENTRIES**0.5))
        self._num_targets = min(int(sizes.max()), _BLOCK_ENTRIES // self._num_sources)
        self.is_complete = self._num_sources == len(self._candidates)
        self._round: _Round | None = None

    def round_of(self, step: int, batch_size: int) -> int:
        return 0 if self.is_complete else step * batch_size // _PAIRS_PER_ROUND

    def scattered(self, key: tuple[int, int], number: int, size: int, near: float) -> Pairs:
        """A batch of independent pairs, from round ``number``: best where each node has a point."""
        return self._batch(key, number, size, near, side=0)

    def gathered(self, key: tuple[int, int], number: int, size: int, near: float) -> Pairs:
        """A batch of pairs among few nodes: best where each node must be encoded."""
        return self._batch(key, number, size, near, side=max(8, int(KNOB["side"] * size**0.5)))

    def _batch(self, key: tuple[int, int], number: int, size: int, near: float, side: int) -> Pairs:
        rng = np.random.default_rng([self.seed, self.rank, 1, *key])
        current = self._get_round(number)
        if near and len(current.near[0]) == 0 and current.near[1].ndim == 0:
            current.near = self._near_pairs(number)
        index, dist = np.empty((2, size), np.int64), np.empty(size, np.float32)
        done = 0
        if near and len(current.near[0]):
            done = int(near * size + rng.random())
            sampling.draw_near(*current.near, 8 if side else 1, int(rng.integers(2**62)), index, dist, done)
        block = (current.sources, current.first, current.size, current.spot, current.block)
        done = sampling.draw_far(
            *block, self._members, self.reserve, side, int(rng.integers(2**62)), index, dist, done
        )
        if done == 0:
            raise ValueError("Every distance is 0, so there is nothing to learn.")
        return Pairs(torch.from_numpy(index[:, :done]), torch.from_numpy(dist[:done]))

    def _get_round(self, number: int) -> _Round:
        if self._round is None or self._round.number != number:
            self._round = None  # free the last block before making the next
            self._round = self._new_round(number)
        return self._round

    def _own_share(self, count: int, number: int) -> np.ndarray:
        """This rank's part of a round's sample of nodes."""
        rng = np.random.default_rng([self.seed, 0, 2, number])
        sample = rng.choice(self._candidates, min(count, len(self._candidates)), replace=False)
        return sample[self.rank % len(sample) :: self.world]

    def _new_round(self, number: int) -> _Round:
        rng = np.random.default_rng([self.seed, self.rank, 3, number])
        sources = self._own_share(self._num_sources, number)
        sources = sources[self._component[sources].argsort(kind="stable")]
        owner = self._component[sources]
        first, size = self._starts[owner], np.diff(self._starts)[owner]
        width = self._num_targets
        spot = (np.arange(width) + (0.5 if width >= size.max() else rng.random(width))) / width

        block = np.empty((len(sources), width), np.float32)
        bounds = [*np.unique(owner, return_index=True)[1], len(sources)]
        for low, high in zip(bounds, bounds[1:], strict=False):
            picks, column = np.unique((spot * size[low]).astype(np.int64), return_inverse=True)
            targets = torch.from_numpy(self._members[first[low] + picks])
            rows = max(128, (1 << 23) // width)
            for k in range(low, high, rows):
                chunk = torch.from_numpy(sources[k : min(k + rows, high)])
                found = self.distances.between(chunk, targets).float().numpy()
                block[k : k + len(chunk)] = found if len(picks) == width else found[:, column]
        return _Round(number, sources, first, size, spot, block, (np.empty(0), np.empty(()), np.empty(0)))

    def _near_pairs(self, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rng = np.random.default_rng([self.seed, self.rank, 4, number])
        sources = self._own_share(_NEAR_ENTRIES // 16, number)
        count = min(KNOB["count"], _NEAR_ENTRIES // (len(sources) * self.world))
        targets, dist = self.distances._near(sources, count, _SEARCH_TIME // (2 * self.world), rng)
        first, second, dist = sources.repeat(count), targets.ravel(), dist.ravel()
        kept = (dist > 0) & (dist < np.inf) & self._usable[second]
        kept &= ~hashing.reserved(first, second, self.reserve)
        return first[kept].astype(np.int32), second[kept].astype(np.int32), dist[kept].astype(np.float32)

from pyg_gmembed._kernels import hashing
KNOB = {"side": 2.0, "count": 256}

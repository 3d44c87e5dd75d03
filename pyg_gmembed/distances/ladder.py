"""Pairs at every scale, from adjacent nodes to the whole graph, and those that a user favours."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels.threads import run_parts
from pyg_gmembed._support.checks import as_count, as_seed
from pyg_gmembed.distances import levels
from pyg_gmembed.distances._distances import Distances

DEFAULT_NEAR = 0.05

Sampler = Callable[[levels.Block, int, int], levels.Pairs]  # from a block, a size and a seed

_PAIRS_PER_THREAD = 20_000
_MODEL_COST = 3000  # nanoseconds for a pair in a training step of a small model
_SCATTERED, _GATHERED, _FAVOURED = 1, 2, 3  # streams of random numbers

_FAVOURED_ENTRIES = 1 << 21  # the most that a block keeps, unless more pairs are given
_MOST_VARIANTS = 16
_MOST_FAVOURED = 0.5
_BALL = 16  # a variant's end is one of this many nearest nodes


def check_near(near: float) -> None:
    if isinstance(near, str) or not 0 <= near <= 1:
        raise ValueError(f"'near' is a share from 0 to 1, not {near!r}.")


class PairSource(ABC):
    """Where a stage's pairs come from. A subclass gives `draw`.

    >>> class Trips(PairSource):
    ...     def draw(self, step, size, rank=0, world_size=1):
    ...         return [Pairs(torch.tensor([[0, 1], [2, 3]]), torch.tensor([5.0, 1.5]))]
    """

    @abstractmethod
    def draw(self, step: int, size: int, rank: int = 0, world_size: int = 1) -> list[levels.Pairs]:
        """The batches for one step, on the CPU. The first one's loss is reported.

        Args:
            step: The step's number within its stage. Equal arguments should give equal batches.
            size: About how many pairs the first batch should have.
            rank: Which of the processes that train together is asking.
            world_size: How many those are.
        """


class _Side:
    """The levels whose searches run one way."""

    def __init__(self, scope: levels.Scope, num_sources: int | None) -> None:
        self.top = levels.top_level(scope, num_sources and math.ceil(num_sources / scope.num_sides))

    @cached_property
    def lower(self) -> list[tuple[levels.Level, float]]:
        return levels.lower_levels(self.top.scope, self.top)


class _Quota(NamedTuple):
    """How many pairs a block gives to a step."""

    block: levels.Block
    size: int
    is_backward: bool = False
    moves_sources: bool = True

    def finished(self, drawn: levels.Pairs) -> levels.Pairs:
        drawn = drawn._replace(moves_sources=self.moves_sources)
        return levels.flipped(drawn) if self.is_backward else drawn


class Ladder(PairSource):
    """Pairs with exact distances at every scale, in bounded memory.

    The top level has uniform pairs, from whole searches. Each level below it joins sources to their
    nearest nodes, in balls of 8, 32, 128 and so on, and the lowest has edges. Searches run when a
    level is first drawn from. In a directed graph, every other step's pairs come from searches that
    run backwards, and all pairs have a path.

    Args:
        distances: The true distances. The lower levels use `Distances.nearest`.
        near: How much the lower levels count together, from 0 to 1.
        near_pairs: How many pairs they give for each of the top level, at the same total weight.
        nodes: A mask or the indices of the nodes to use. By default, all.
        pairs: ``[2, P]`` pairs that matter most. They, and pairs with one end moved to a nearby
            node, make a last batch, which takes up to half of the top level's weight.
        holdout: Leave out the one pair in 64 that a hash with this seed reserves, unless it is an
            edge.
        num_sources: A limit on the top level's whole searches, which also thins the lower levels.
            By default it searches from every node up to 8,192, and else from 256 to 2,048.
        scale: ``[N]``, equal within each component: what a node's distances are divided by.
        seed: Fixes every draw, whatever the number of threads.

    >>> from pyg_gmembed.distances import MatrixDistances
    >>> line = MatrixDistances((torch.arange(50.0)[:, None] - torch.arange(50.0)).abs())
    >>> far, near = Ladder(line).draw(step=0, size=1000)
    >>> float(far.pair_dist.median()) > 2 * float(near.pair_dist.median())
    True
    """

    def __init__(
        self,
        distances: Distances,
        near: float = DEFAULT_NEAR,
        *,
        near_pairs: float = 0.5,
        nodes: Sequence[int] | Tensor | None = None,
        pairs: Sequence[Sequence[int]] | Tensor | None = None,
        holdout: int | None = None,
        num_sources: int | None = None,
        scale: Tensor | None = None,
        seed: int = 0,
    ) -> None:
        check_near(near)
        num_sources = None if num_sources is None else as_count(num_sources, "num_sources")
        self.near = near
        self._near_pairs = near_pairs
        usable = None if nodes is None else distances.lookup.mask(nodes, "nodes")
        holdout = None if holdout is None else as_seed(holdout)
        sides = [distances, distances.reversed()] if distances.directed else [distances]
        scopes = [
            levels.Scope(side, usable, holdout, scale, as_seed(seed), len(sides)) for side in sides
        ]
        self.scope = scopes[0]
        """@private"""
        self._sides = [_Side(scope, num_sources) for scope in scopes]
        self._favoured = None
        if pairs is not None:
            pair_index = distances.lookup.pairs(pairs, "pairs")
            self._favoured = _favoured_block(self.scope, pair_index)
            self._favoured_share = _favoured_share(self._favoured, distances)

    @property
    def has_edges(self) -> bool:
        """Whether its distances come from a graph."""
        return self.scope.adjacency is not None

    def draw(self, step: int, size: int, rank: int = 0, world_size: int = 1) -> list[levels.Pairs]:
        """Independent pairs that reach every node: the top level's, then the rest, far to near."""
        return self.draw_with(None, step, size, rank, world_size)

    def draw_with(
        self, sampler: Sampler | None, step: int, size: int, rank: int, world_size: int
    ) -> list[levels.Pairs]:
        """@private `draw`, with another way to draw from a block."""
        quotas = [self._quota_of_top(step, size, rank, world_size)]
        if self.near:
            quotas += self._lower_quotas(step, self._near_pairs * size, rank, world_size)
        rng = self.scope.rng(_SCATTERED, step, rank)
        drawn = _scattered(quotas, rng, sampler)
        top = drawn[0]
        batches = [top]
        if len(drawn) > 1:
            lower = levels.joined(drawn[1:])
            weight = self.near * size / max(len(lower.pair_dist), 1)
            batches = [top._replace(weight=1 - self.near), lower._replace(weight=weight)]
        if self._favoured is not None:
            share = self._favoured_share
            (favoured,) = _scattered(
                [_Quota(self._favoured, math.ceil(share * size))], rng, sampler
            )
            weight = batches[0].weight
            batches[0] = top._replace(weight=weight * (1 - share))
            batches.append(favoured._replace(weight=weight))
        return batches

    def gathered(self, near: float = 0.0) -> PairSource:
        """The ladder's pairs in single batches with few nodes, for when each must be encoded.

        A batch has exactly the size asked for, and the share ``near`` of it is from lower levels.
        """
        check_near(near)
        return _Gathered(self, near)

    def for_loader(self, near: float, num_pairs: int) -> PairSource:
        """@private `gathered`, with an index in place of few sources if that pays for the job."""
        check_near(near)
        top, distances = self._sides[0].top, self.scope.distances
        if not top.has_few_sources or isinstance(top, levels.ReachedLevel):
            return _Gathered(self, near)
        searches = len(self._sides) * top.num_sources * distances.row_cost()
        distances.expect(searches + _MODEL_COST * num_pairs)
        return _Gathered(self, near, looks_up=distances.pair_cost() < _MODEL_COST)

    def _quota_of_top(self, step: int, size: int, rank: int, world_size: int) -> _Quota:
        has_all_pairs = not self._sides[0].top.has_few_sources  # so none need be found backwards
        step, turn = divmod(step, 1 if has_all_pairs else len(self._sides))
        top = self._sides[turn].top
        block = top.block(step * size * world_size, rank, world_size)
        if block is None:
            raise ValueError("Every distance is 0, so there is nothing to learn.")
        # Sources that moved too would draw apart from the rest, as a class. That suits the pairs
        # between the two classes, and ruins the unseen pairs within each.
        return _Quota(block, size, turn == 1, moves_sources=not top.has_few_sources)

    def _lower_quotas(self, step: int, size: float, rank: int, world_size: int) -> list[_Quota]:
        """Fractions of a pair carry over between steps."""
        step, turn = divmod(step, len(self._sides))
        quotas = []
        for level, share in self._sides[turn].lower:
            before = int(step * size * share)
            after = int((step + 1) * size * share)
            if block := level.block(before * world_size, rank, world_size):
                quotas.append(_Quota(block, after - before, turn == 1))
        return quotas


class _Gathered(PairSource):
    def __init__(self, ladder: Ladder, near: float, looks_up: bool = False) -> None:
        self._ladder = ladder
        self._looks_up = looks_up
        self._near = near

    def draw(self, step: int, size: int, rank: int = 0, world_size: int = 1) -> list[levels.Pairs]:
        ladder = self._ladder
        rng = ladder.scope.rng(_GATHERED, step, rank)
        drawn = []
        if self._near:
            drawn = _scattered(ladder._lower_quotas(step, self._near * size, rank, world_size), rng)
        if ladder._favoured is not None:
            count = math.ceil(ladder._favoured_share * (1 - self._near) * size)
            drawn += _scattered([_Quota(ladder._favoured, count)], rng)
        rest = size - sum(len(pairs.pair_dist) for pairs in drawn)
        if rest > 0:
            side = max(8, int(2 * size**0.5))
            far = self._looks_up and levels.looked_up(ladder._sides[0].top, rest, side, rng)
            if not far:
                top = ladder._quota_of_top(step, size, rank, world_size)
                far = top.finished(top.block.gathered(rest, side, rng))
            drawn.append(far)
        batch = levels.joined(drawn)
        return [levels.Pairs(batch.pair_index[:, :size], batch.pair_dist[:size])]


def _scattered(
    quotas: list[_Quota], rng: np.random.Generator, sampler: Sampler | None = None
) -> list[levels.Pairs]:
    """Draw from each block: by default side by side, and in turn with another ``sampler``."""
    seeds = rng.integers(2**62, size=len(quotas)).tolist()
    drawn = {}

    def work(k: int) -> None:
        quota = quotas[k]
        drawn[k] = quota.finished(
            (sampler or levels.Block.scattered)(quota.block, quota.size, seeds[k])
        )

    useful = 1 if sampler else sum(quota.size for quota in quotas) // _PAIRS_PER_THREAD
    run_parts(work, len(quotas), max(1, min(torch.get_num_threads(), useful)))
    return [drawn[k] for k in range(len(quotas))]


def _favoured_block(scope: levels.Scope, pair_index: Tensor) -> levels.Block:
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
    width = int(np.clip(_FAVOURED_ENTRIES // max(len(sources), 1), 1, _MOST_VARIANTS))
    near = scope.distances.nearest(torch.from_numpy(distinct), _BALL)[1].numpy()
    near = np.where(near >= 0, near, distinct[:, None])  # a small component has too few
    variants = scope.rng(_FAVOURED).permuted(near, axis=1)[:, : width - 1]
    targets = np.column_stack([distinct, variants]).astype(np.int32)

    ends = np.stack([sources.repeat(width), targets[row].ravel()])
    dist = scope.distances.paired(torch.from_numpy(ends)).float().numpy().reshape(-1, width)
    block = levels.Block(sources, targets, row, dist)
    if not scope.admit(block):
        raise ValueError(
            "Training can use none of 'pairs'. A pair needs two different nodes that a path joins, "
            "and both must be among the nodes to train on."
        )
    return block


def _favoured_share(block: levels.Block, distances: Distances) -> float:
    """The block's share of the top level's weight.

    A distinct pair counts at most as much as one node's uniform pairs. With more, a few pairs would
    pull their ends out of place, and unseen pairs like them would come out worse than with none.
    """
    num_pairs = np.unique(np.stack([block.sources, block.row]), axis=1).shape[1]
    num_pairs /= 1 if distances.directed else 2
    return min(num_pairs / distances.num_nodes, _MOST_FAVOURED)

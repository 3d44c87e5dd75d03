"""Batches of pairs, and the searches behind the ladder's levels that they are drawn from.

A level keeps one block of distances. Where that cannot hold all that the level should cover, the
level is *streamed*: block after block, each of which depends only on the seed and its number.

One pair in 64, picked by a seeded hash, is *reserved* for measuring.
Training sees none of them but the edges, which it needs. Those stay among the reserved pairs all
the same: they have the largest errors, and a sample without them would flatter. Half of the pairs
choose settings, such as the rule for answers, and the report is on the other half.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from pyg_gmembed._kernels import hashing, sampling
from pyg_gmembed._kernels.search import new_state, sample_reached
from pyg_gmembed._kernels.threads import run_rounds
from pyg_gmembed._support.checks import Groups
from pyg_gmembed.distances._distances import Distances

_LEAST_PAIRS = 10_000
_MOST_EDGES = 0.1  # as a share of the pairs

_ATTEMPTS = 4

BLOCK_ENTRIES = 1 << 26  # the most distances that the top level keeps: 256 MiB
MAX_SIDE = 1 << 13  # up to this many nodes, the top level holds every pair
SMALLEST_BALL, BALL_GROWTH = 8, 4

_TOP_SOURCES = (256, 2048)  # of a larger graph
_REUSE = 4  # how often an entry of the top level is drawn before new searches replace it
_BALL_ENTRIES = 1 << 22  # the most that a lower level keeps
_BALLS_PER_NODE = 32  # how many of a level's balls hold a node, on average
_SEARCH_TIME = 6 * 10**9  # for one block, in nanoseconds as `Distances` estimates them
_VISITS = 1 << 24  # by the searches of a level of large balls, which then has fewer sources
_CHUNK_ENTRIES = 1 << 22
_EDGE_SOURCES = 1 << 18  # whose balls are in memory at once
_EDGE_SHARE = 0.4  # of the lower levels' pairs

# For a directed graph in which most pairs have no path:
_MOST_SHARE = 0.5  # of a component's pairs that have a path: with more, whole rows do as well
_REACHED_ENTRIES = BLOCK_ENTRIES // 4  # each takes twice the memory, and a block is copied once
_WIDEST = 64


def holdout_for(distances: Distances, seed: int) -> int | None:
    """The seed, or None if the graph has too few pairs to spare any, or too many are edges."""
    num_pairs = distances.num_pairs()  # in both orders
    is_sparse = distances.degrees().sum() <= _MOST_EDGES * num_pairs
    return seed if num_pairs >= 2 * _LEAST_PAIRS and is_sparse else None


def is_reserved(first: np.ndarray, second: np.ndarray, holdout: int | None) -> np.ndarray:
    return hashing.reserved(first, second, -1 if holdout is None else holdout)


def is_fresh(nodes: np.ndarray, holdout: int | None) -> np.ndarray:
    """Which nodes of a large graph training never searches from, so that the report can."""
    return is_reserved(nodes, nodes, holdout)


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
    """Concatenate some batches."""
    ends = torch.cat([pairs.pair_index for pairs in batches], 1)
    return Pairs(ends, torch.cat([pairs.pair_dist for pairs in batches]))


def flipped(pairs: Pairs) -> Pairs:
    """Pairs that were searched backwards, in the graph's own direction."""
    ends, dist, weight, moves_sources, moves_targets = pairs
    return Pairs(ends.flip(0), dist, weight, moves_targets, moves_sources)


def picked(pairs: Pairs, which: Tensor | np.ndarray) -> Pairs:
    """The pairs of a batch that a mask or some positions name."""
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


class Scope:
    """The pairs that training may see, and the seed of their order.

    A directed graph has a second scope, whose searches run backwards. The two share one budget.
    """

    def __init__(
        self,
        distances: Distances,
        usable: Tensor | None,
        holdout: int | None,
        scale: Tensor | None,
        seed: int,
        num_sides: int = 1,
    ) -> None:
        self.num_sides = num_sides
        self.distances = distances
        self.holdout = holdout
        self.seed = seed
        # Copies, as a view would dangle once its tensor has gone to another process.
        self.usable = None if usable is None else usable.numpy().copy()
        self.scale = None if scale is None else scale.float().numpy().copy()
        self.component = distances.components().numpy().copy()
        self._all_edges = distances.neighborhoods.matrix
        ids = np.arange(distances.num_nodes) if usable is None else np.flatnonzero(usable.numpy())
        members, starts = Groups.of(self.component[ids])
        self.groups = Groups(ids[members], starts)
        self.joined = ids[self.groups.sizes[self.component[ids]] > 1]
        if distances.directed and self._all_edges.nnz:
            self.joined = self.joined[distances.degrees()[self.joined] > 0]
        if len(self.joined) == 0:
            raise ValueError("No two nodes are joined by a path, so there is nothing to learn.")

    @cached_property
    def adjacency(self) -> csr_array | None:
        """The edges that training may see, if the distances have any."""
        if self._all_edges.nnz == 0:
            return None
        if self.usable is None:
            return self._all_edges
        usable = diags_array(self.usable.astype(np.float32), format="csr")
        return (usable @ self._all_edges @ usable).sorted_indices()

    def admit(self, block: Block) -> bool:
        """Scale a new block, and hide what training may not see. Says whether a pair is left."""
        if self.scale is not None:
            block.dist[:] /= self.scale[block.sources, None]
        holdout = -1 if self.holdout is None else self.holdout
        edges = self._all_edges.indptr, self._all_edges.indices
        return sampling.hide_forbidden(tuple(block), self.usable, holdout, *edges) > 0

    def rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])


class Level(ABC):
    """Pairs at one scale, from ``num_sources`` of the ``candidates`` at a time."""

    stream: int  # names the level's stream of random numbers
    candidates: np.ndarray
    num_sources: int
    lifetime: int | None = None  # how many draws a block serves, if the level is streamed

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._key: tuple[int, int, int] | None = None
        self._block: Block | None = None

    def block(self, draws: int, rank: int, world_size: int) -> Block | None:
        """A rank's part of the block for the draws after ``draws``. None if it has no pair."""
        number = draws // self.lifetime if self.lifetime else 0
        if self._key != (number, rank, world_size):
            self._key = self._block = None  # free the last one first
            order = self.scope.rng(0, self.stream).permutation(self.candidates)
            places = number * self.num_sources + np.arange(self.num_sources)
            sources = order.take(places[rank % len(places) :: world_size], mode="wrap")
            del order
            sources.sort()  # nodes with close numbers tend to be close in memory
            block = self._search(sources, self.scope.rng(0, self.stream, number + 1, rank))
            if self.scope.admit(block):
                self._block = block
            self._key = number, rank, world_size
        return self._block

    @abstractmethod
    def _search(self, sources: np.ndarray, rng: np.random.Generator) -> Block: ...


class TopLevel(Level):
    """Whole searches, whose pairs are uniform within each component."""

    stream = 0

    def __init__(self, scope: Scope, max_sources: int | None, reach: float = 1.0) -> None:
        """``reach`` is the share of the graph that a search is expected to meet."""
        super().__init__(scope)
        self._entries = BLOCK_ENTRIES
        self.candidates = scope.joined
        self.num_sources = len(scope.joined)
        if len(scope.joined) > MAX_SIDE:
            self.candidates = scope.joined[~is_fresh(scope.joined, scope.holdout)]
            affordable = np.clip(_SEARCH_TIME // scope.distances.row_cost(), *_TOP_SOURCES)
            self.num_sources = min(int(affordable / reach / scope.num_sides), len(self.candidates))
            self._entries //= scope.num_sides
        self.num_sources = min(self.num_sources, max_sources or self.num_sources)
        self.has_few_sources = self.num_sources < len(scope.joined)
        if self.has_few_sources:
            self.lifetime = _REUSE * self._entries

    def _search(self, sources: np.ndarray, rng: np.random.Generator) -> Block:
        """Where whole rows do not fit, sources take turns among slices of their component."""
        members, starts = self.scope.groups
        sizes = self.scope.groups.sizes
        owner = self.scope.component[sources]
        largest = int(sizes[owner].max())
        width = min(largest, self._entries // self.num_sources)
        slices = -(-sizes // width)
        keys = owner * slices.max() + np.arange(len(sources)) % slices[owner]
        order = keys.argsort(kind="stable")
        _, firsts, row = np.unique(keys[order], return_index=True, return_inverse=True)
        sources = sources[order]

        width = -(-largest // int(slices[owner].max()))
        targets = np.empty((len(firsts), width), np.int32)
        dist = np.empty((len(sources), width), np.float32)
        for r, (low, high) in enumerate(pairwise([*firsts, len(sources)])):
            c, turn = divmod(keys[order[low]], slices.max())
            own = members[starts[c] + turn : starts[c + 1] : slices[c]]
            own = own[:width] if len(own) <= width else rng.choice(own, width, replace=False)
            if not self.has_few_sources:
                # A source meets runs of columns, and nodes with close numbers pull it one way.
                own = rng.permutation(own)
            column = np.arange(width) % len(own)  # a small component repeats its nodes
            targets[r] = own[column]
            rows = max(64, _CHUNK_ENTRIES // width)
            for k in range(low, high, rows):
                chunk = torch.from_numpy(sources[k : min(k + rows, high)])
                found = self.scope.distances.between(chunk, torch.from_numpy(own)).float().numpy()
                dist[k : k + len(chunk)] = found if len(own) == width else found[:, column]
        return Block(sources, targets, row, dist)


def looked_up(top: TopLevel, size: int, side: int, rng: np.random.Generator) -> Pairs | None:
    """As `Block.gathered`, but from any sources, for distances that are cheap pair by pair."""
    scope = top.scope
    sources = rng.choice(top.candidates, side)
    sources = sources[scope.component[sources].argsort()]
    owner = scope.component[sources]
    pool = scope.groups.members[rng.integers(*scope.groups.starts[[owner, owner + 1]])]
    alike = owner.searchsorted(owner)[:, None], owner.searchsorted(owner, "right")[:, None]
    targets = pool[rng.integers(*alike, (side, 1 + size // side + size // side // 8))]
    ends = np.stack([sources.repeat(targets.shape[1]), targets.ravel()])
    dist = scope.distances.paired(torch.from_numpy(ends)).float().numpy().reshape(targets.shape)
    if not scope.admit(Block(sources, targets.astype(np.int32), np.arange(side), dist)):
        return None
    kept = np.resize(rng.permutation(np.flatnonzero(dist)), size)
    return Pairs(torch.from_numpy(ends[:, kept]), torch.from_numpy(dist.ravel()[kept]))


class BallLevel(Level):
    """Pairs of a source and one of its ``ball`` nearest nodes that the level below leaves out."""

    def __init__(self, scope: Scope, ball: int, min_sources: int, entries: int) -> None:
        super().__init__(scope)
        self.stream = self.ball = ball
        self.candidates = scope.joined
        self._inner = 0 if ball == SMALLEST_BALL else ball // BALL_GROWTH
        shell = ball - self._inner
        entries //= scope.num_sides
        affordable = max(1, _SEARCH_TIME // scope.num_sides // scope.distances.nearest_cost(ball))
        wanted = max(min_sources, _BALLS_PER_NODE * len(scope.joined) // ball)
        wanted = min(wanted, len(scope.joined), max(affordable, min_sources))
        self.num_sources = min(wanted, max(min_sources, entries // shell))
        self._width = min(shell, max(1, entries // self.num_sources))
        if self.num_sources < wanted:
            self.lifetime = self.num_sources * self._width

    def _search(self, sources: np.ndarray, rng: np.random.Generator) -> Block:
        targets = np.empty((len(sources), self._width), np.int32)
        dist = np.empty(targets.shape, np.float32)
        shell = self.ball - self._inner
        rows = max(torch.get_num_threads(), _CHUNK_ENTRIES // 4 // self.ball)
        spaced = np.arange(self._width) * shell // self._width
        offsets = rng.integers(shell, size=(len(sources), 1))
        for k in range(0, len(sources), rows):
            part = slice(k, k + rows)
            found = self.scope.distances.nearest(torch.from_numpy(sources[part]), self.ball)
            for out, values in zip((dist, targets), found, strict=True):
                kept = values.numpy()[:, self._inner :]
                if self._width < shell:
                    kept = np.take_along_axis(kept, (offsets[part] + spaced) % shell, 1)
                out[part] = kept
        return Block(sources, targets, np.arange(len(sources)), dist)


class EdgeLevel(BallLevel):
    """The edges within the smallest balls. Uniform pairs pull hardest on these."""

    def __init__(self, scope: Scope, adjacency: csr_array, min_sources: int) -> None:
        super().__init__(scope, SMALLEST_BALL, min_sources, 4 * _BALL_ENTRIES)  # it keeps few
        self.stream = 1
        self._adjacency = adjacency

    def _search(self, sources: np.ndarray, rng: np.random.Generator) -> Block:
        parts = np.array_split(sources, 1 + len(sources) // _EDGE_SOURCES)
        found = zip(*(self._edges_from(part, rng) for part in parts), strict=True)
        tails, heads, dist = map(np.concatenate, found)
        return Block(tails, heads[:, None], np.arange(len(tails)), dist[:, None])

    def _edges_from(self, sources: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        balls = super()._search(sources, rng)
        tails = sources.astype(np.int64).repeat(self._width)
        heads, dist = balls.targets.ravel(), balls.dist.ravel()
        is_edge = (self._adjacency[tails, heads] > 0) & (heads >= 0)
        return [tails[is_edge], heads[is_edge], dist[is_edge]]


def lower_levels(scope: Scope, top: TopLevel) -> list[tuple[Level, float]]:
    """The levels below the top, from far to near, each with its share of their pairs."""
    min_sources = max(1, min(top.num_sources, _TOP_SOURCES[1] // scope.num_sides) // 2)
    largest = scope.groups.sizes.max()
    if scope.distances.reachability is not None:  # a typical search ends sooner
        largest = min(largest, scope.distances.num_pairs() // len(scope.joined))
    balls = []
    ball = SMALLEST_BALL
    while ball <= largest // 2:
        sources = min(min_sources, max(_VISITS // ball, _TOP_SOURCES[0] // 2))
        balls.append(BallLevel(scope, ball, sources, _BALL_ENTRIES))
        ball *= BALL_GROWTH
    if scope.adjacency is None:
        return [(level, 1 / len(balls)) for level in reversed(balls)]
    edges = EdgeLevel(scope, scope.adjacency, min_sources)
    shares = [(level, (1 - _EDGE_SHARE) / len(balls)) for level in reversed(balls)]
    return [*shares, (edges, _EDGE_SHARE if balls else 1.0)]


def top_level(scope: Scope, max_sources: int | None) -> TopLevel:
    """The kind of top level that suits the share of pairs that have a path."""
    distances = scope.distances
    if distances.compressed is None or distances.reachability is None:
        return TopLevel(scope, max_sources)
    sizes = distances.components().bincount()
    share = distances.num_pairs() / int(sizes @ (sizes - 1))
    return TopLevel(scope, max_sources) if share > _MOST_SHARE else ReachedLevel(scope, max_sources)


class ReachedLevel(TopLevel):
    """Whole searches, of which only the nodes that they reach are kept. So more are affordable."""

    def __init__(self, scope: Scope, max_sources: int | None) -> None:
        mean_reach = scope.distances.num_pairs() / len(scope.joined)
        super().__init__(scope, max_sources, min(mean_reach / scope.distances.num_nodes, 1.0))
        self._share = min(1.0, _REACHED_ENTRIES / scope.num_sides / (self.num_sources * mean_reach))
        self._width = int(np.clip(self._share * mean_reach / 8, 1, _WIDEST))

    def _search(self, sources: np.ndarray, rng: np.random.Generator) -> Block:
        graph = self.scope.distances.compressed
        assert graph is not None
        starts, seed = graph.start[sources], int(rng.integers(2**62))
        pieces = {}

        def advance(part: int, rest: slice) -> int:
            height = (
                max(_CHUNK_ENTRIES // 4, int(self._share * graph.num_rows) + 1) // self._width + 1
            )
            shape = height, self._width
            out = np.zeros(height, np.int64), np.zeros(shape, np.int32), np.zeros(shape, np.float32)
            with graph.scratch(new_state) as state:
                arguments = starts[rest], self._share, seed, state, out
                done, rows = sample_reached(*graph.rows, *arguments)
            pieces[rest.start] = [array[:rows] for array in out]
            return done

        run_rounds(advance, len(sources), graph.threads_for(len(sources)))
        in_order = [pieces.pop(start) for start in sorted(pieces)]
        owner, targets, dist = map(np.concatenate, zip(*in_order, strict=True))
        node = graph.order.astype(np.int32)
        owner, targets = node[owner].astype(np.int64), node[targets]
        if self.scope.distances.is_zone is not None:  # a round trip may end at its own zone
            dist[targets == owner[:, None]] = 0
        return Block(owner, targets, np.arange(len(owner)), dist)

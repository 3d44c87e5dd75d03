"""The nearest nodes: by an index of the points, and together with the landmark table."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from pyg_gmembed._kernels.landmarks import fill_rises
from pyg_gmembed.distances.bounds import LandmarkTable
from pyg_gmembed.distances.landmarks import from_and_to
from pyg_gmembed.embedding.state import EmbeddingState

_Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # nodes, their numbers of candidates, and those

_CHUNK = 1 << 14  # points whose bounds are computed at once
_PAIRS = 1 << 21  # candidates or guesses held at once, unless one node has more
_MARGIN = 1e-4  # keeps rounding from pruning a true answer
_NOISE = 2e-6  # of the points' own size: float32 rounding, and flows that the solver counts as 0

_LEAST_SPARE, _MOST_SPARE = 8, 64  # candidates of each kind, beyond the k that are asked for
_LANDMARKS = 4  # the closest ones, through which a node finds candidates
_UNPROVEN = 1.2  # times the answer: an upper bound beyond that says nothing about nearness
_CANDIDATES = 1 << 20  # held at once


class PointIndex:
    """An index for the nearest points of an embedding, and for those within a radius.

    With a mask ``among``, any node can ask, and only those can be found. Distances run from the
    node that asks, or to it if they are ``incoming``.
    """

    def __init__(
        self, state: EmbeddingState, among: Tensor | None = None, incoming: bool = False
    ) -> None:
        self._state = state
        self._incoming = incoming
        members = np.arange(len(state.raw)) if among is None else np.flatnonzero(among.numpy())
        self._num_members = len(members)
        vectors = _lower_bounds(state)
        self._candidates: _Tree | _RiseScan
        if state.is_one_sided:
            self._candidates = _RiseScan(vectors, members, state.landmarks, incoming)
        else:
            self._candidates = _Tree(vectors, members, state.component.numpy())

    def pairs(self, nodes: Tensor, others: Tensor) -> Tensor:
        """The pairs ``[2, P]`` of asking nodes and others, in this index's direction."""
        return torch.stack([others, nodes] if self._incoming else [nodes, others])

    @torch.no_grad()
    def gaps(self, ends: Tensor) -> Tensor:
        """Distances in the space, but infinite from a node to itself or where no path leads."""
        state = self._state
        gap = state.decoder.space.distance(state.points, state.oriented(ends))
        return gap.masked_fill(~state.has_path(ends) | (ends[0] == ends[1]), torch.inf)

    def within(self, nodes: Tensor, radius: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """For each node, sorted candidates that include all within its radius, and their gaps."""
        for part, sizes, found in self._candidates.within(nodes.numpy(), radius.double().numpy()):
            others = torch.from_numpy(found)
            gaps = self.gaps(self.pairs(torch.from_numpy(part.repeat(sizes)), others))
            yield from zip(others.split(sizes.tolist()), gaps.split(sizes.tolist()), strict=True)

    def nearest(self, nodes: Tensor, k: int) -> Tensor:
        """The nearest nodes ``[len(nodes), k]``, padded with −1. Ties go to the lower index."""
        out = torch.full((len(nodes), k), -1)
        tried = min(2 * k + 8, self._num_members)
        rows = max(1, _PAIRS // tried)
        for part, found in zip(nodes.split(rows), out.split(rows), strict=True):
            if len(part) == 0:
                break
            # The k-th best of any candidates is a radius that must hold the true k.
            guess = torch.from_numpy(self._candidates.guesses(part.numpy(), tried))
            gap = self.gaps(self.pairs(part.repeat_interleave(tried), guess.flatten()))
            radius = gap.view(-1, tried).kthvalue(min(k, tried)).values
            for row, (others, gap) in zip(found.numpy(), self.within(part, radius), strict=True):
                values = gap.numpy()
                if len(values) == 0:  # no path leads to a member
                    continue
                last = min(k, len(values)) - 1
                close = np.flatnonzero(values <= np.partition(values, last)[last])
                best = close[values[close].argsort(kind="stable")[:k]]
                best = best[values[best] < np.inf]
                row[: len(best)] = others.numpy()[best]
        return out


@torch.no_grad()
def _lower_bounds(state: EmbeddingState) -> np.ndarray:
    """The space's `lower_bound` ``[N, F]``, with no columns if none suits this graph."""
    space, count = state.decoder.space, len(state.raw)
    first = space.lower_bound(state.points[:1])
    if first is None or space.directed != state.is_one_sided:
        return np.zeros((count, 0))
    vectors = np.empty((count, first.size(1)))
    for start in range(0, count, _CHUNK):
        vectors[start : start + _CHUNK] = space.lower_bound(state.points[start : start + _CHUNK])
    return vectors


def _extent_and_slack(vectors: np.ndarray) -> tuple[float, float]:
    extent = float(np.linalg.norm(np.ptp(vectors, axis=0))) * (1 + _MARGIN) + 1e-100
    return extent, 1e-6 * extent + _NOISE * float(np.abs(vectors).max(initial=0))


class _Tree:
    """Candidates by Euclidean bounds, from a k-d tree. One more axis sets the components apart."""

    def __init__(self, vectors: np.ndarray, members: np.ndarray, component: np.ndarray) -> None:
        self._extent, self._slack = _extent_and_slack(vectors)
        self._vectors = np.column_stack([component * 4 * self._extent, vectors])
        self._members = members
        findable = self._vectors if len(members) == len(vectors) else self._vectors[members]
        self._tree = cKDTree(findable, leafsize=32, balanced_tree=False)

    def guesses(self, nodes: np.ndarray, count: int) -> np.ndarray:
        return self._members[self._tree.query(self._vectors[nodes], count)[1]]

    def within(self, nodes: np.ndarray, radius: np.ndarray) -> Iterator[_Found]:
        centres = self._vectors[nodes]
        workers = torch.get_num_threads()
        radii = np.minimum(radius * (1 + _MARGIN) + self._slack, self._extent)
        sizes = self._tree.query_ball_point(centres, radii, workers=workers, return_length=True)
        group = (sizes.cumsum() - sizes) // _PAIRS
        for part in np.split(np.arange(len(nodes)), np.flatnonzero(np.diff(group)) + 1):
            lists = self._tree.query_ball_point(
                centres[part], radii[part], workers=workers, return_sorted=True
            )
            found = self._members[np.fromiter(chain.from_iterable(lists), np.int64)]
            yield nodes[part], sizes[part], found


class _RiseScan:
    """Candidates by one-sided bounds, whose balls are unbounded, from a scan of the nodes."""

    def __init__(
        self, vectors: np.ndarray, members: np.ndarray, landmarks: LandmarkTable, incoming: bool
    ) -> None:
        self._slack = _extent_and_slack(vectors)[1]
        self._vectors = (-vectors if incoming else vectors).astype(np.float32)
        self._columns = self._vectors[members].T.copy()
        self._members = members
        self._landmarks = landmarks
        self._incoming = incoming

    def guesses(self, nodes: np.ndarray, count: int) -> np.ndarray:
        closest = [self._rises(node).argpartition(count - 1)[:count].copy() for node in nodes]
        return self._members[np.stack(closest)]

    def within(self, nodes: np.ndarray, radius: np.ndarray) -> Iterator[_Found]:
        radii = np.minimum(radius * (1 + _MARGIN) + self._slack, np.finfo(np.float32).max)
        step = max(1, 8 * _PAIRS // len(self._members))
        for start in range(0, len(nodes), step):
            part = slice(start, start + step)
            asked = zip(nodes[part], radii[part], strict=True)
            lists = [self._members[self._rises(node) <= limit] for node, limit in asked]
            yield nodes[part], np.array(list(map(len, lists))), np.concatenate(lists)

    def _rises(self, node: int) -> np.ndarray:
        """For each member, the most that a coordinate rises, or infinity without a path."""
        if (reachability := self._landmarks.reachability) is None:
            component = self._landmarks.component.numpy()
            has_path = component == component[node]
        else:
            has_path = reachability.reached(node, self._incoming)
        if len(self._members) < len(has_path):
            has_path = has_path[self._members]
        rises = np.empty(len(has_path), np.float32)
        fill_rises(self._vectors[node], self._columns, has_path, rises)
        return rises


class NearestNodes:
    """Any node can ask, and only those in the mask ``among`` can be found."""

    def __init__(self, state: EmbeddingState, among: Tensor | None, incoming: bool) -> None:
        self.points = PointIndex(state, among, incoming)
        self._incoming = incoming
        self._state = state
        self._among = torch.ones(len(state.raw), dtype=torch.bool) if among is None else among
        self._sizes = state.component[self._among].bincount(minlength=len(state.landmarks.nodes))
        self._around: dict[int, tuple[Tensor, Tensor]] = {}  # each component's, for `_hub_paths`

    def find(self, nodes: Tensor, k: int, clamp: bool, include_self: bool) -> tuple[Tensor, Tensor]:
        """Answers and indices, each ``[len(nodes), k]``, padded with infinity and −1."""
        clamp = clamp and self._state.landmarks.dist is not None
        count = k + min(k, _MOST_SPARE) + _LEAST_SPARE if clamp else k
        answers, indices = [], []
        for part in nodes.split(max(1, _CANDIDATES // count)):
            found = self.points.nearest(part, count)
            if clamp:
                found = _distinct(torch.cat([found, self._hub_paths(part, count)], 1), part)
            if include_self:
                found = torch.cat([part.masked_fill(~self._among[part], -1)[:, None], found], 1)
            answer, found = self._best(part, found, k, clamp)
            answers.append(answer)
            indices.append(found)
        return torch.cat(answers), torch.cat(indices)

    def _best(self, nodes: Tensor, found: Tensor, k: int, clamp: bool) -> tuple[Tensor, Tensor]:
        ends = self.points.pairs(nodes[:, None].expand_as(found), found.clamp(min=0)).flatten(1)
        estimate = answer = closeness = self._state.estimate(ends)
        if clamp:  # answers alone would tie when rounded, and a loose bound would hide a neighbour
            bounds = self._state.bounds(ends)
            answer = self._state.combined(estimate, *bounds)
            closeness = answer + estimate.clamp(*bounds)
            if self._state.landmarks.counts_hops:  # among equal answers, a known path comes first
                closeness += bounds[1].minimum(_UNPROVEN * answer)
        estimate, closeness, answer = (
            values.view_as(found).masked_fill(found < 0, torch.inf)
            for values in (estimate, closeness, answer)
        )
        by_closeness = np.lexsort((estimate.numpy(), closeness.numpy()))  # the estimate breaks ties
        best = torch.from_numpy(by_closeness[:, :k])
        answer, order = answer.gather(1, best).sort(stable=True)
        return answer, found.gather(1, best.gather(1, order)).masked_fill(answer.isinf(), -1)

    def _hub_paths(self, nodes: Tensor, count: int) -> Tensor:
        """The nodes with the shortest paths through a close landmark, which points often miss."""
        found = torch.full((len(nodes), count), -1)
        component = self._state.component[nodes]
        for c in component[self._sizes[component] > count].unique().tolist():
            dist, around = self._around_landmarks(c, count)
            rows = self._legs(nodes[component == c], not self._incoming)
            first_leg, landmark = rows.topk(min(_LANDMARKS, rows.size(1)), largest=False)
            lengths = (first_leg[..., None] + dist[landmark]).flatten(1)
            shortest = lengths.topk(count, largest=False).indices
            found[component == c] = around[landmark].flatten(1).gather(1, shortest)
        return found

    def _around_landmarks(self, c: int, count: int) -> tuple[Tensor, Tensor]:
        """``[L, count]`` distances and indices: the closest nodes to component c's landmarks."""
        if c not in self._around or self._around[c][0].size(1) != count:
            members = (self._among & (self._state.component == c)).nonzero().view(-1)
            columns = self._legs(members, self._incoming).T
            closest = [column.topk(count, largest=False) for column in columns]
            dist, places = (torch.stack(side) for side in zip(*closest, strict=True))
            self._around[c] = dist, members[places]
        return self._around[c]

    def _legs(self, nodes: Tensor, towards: bool) -> Tensor:
        """Their distances to the landmarks, or from them."""
        table = self._state.landmarks
        return from_and_to(table.require_dist()[nodes], table.directed)[towards]


def _distinct(found: Tensor, nodes: Tensor) -> Tensor:
    """Each row in ascending order, with −1 in place of repeats and of the asking node."""
    found = found.sort().values
    is_repeat = torch.nn.functional.pad(found.diff() == 0, (1, 0))
    return found.masked_fill(is_repeat | (found == nodes[:, None]), -1)

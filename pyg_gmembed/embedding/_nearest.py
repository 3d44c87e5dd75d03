"""The nearest nodes, from the points and the landmark table together."""

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._evaluation.point_index import PointIndex
from pyg_gmembed._landmarks.columns import from_and_to
from pyg_gmembed._storage.state import EmbeddingState

_LEAST_SPARE, _MOST_SPARE = 8, 64  # candidates of each kind, beyond the k that are asked for
_LANDMARKS = 4  # the closest ones, through which a node finds candidates
_UNPROVEN = 1.2  # times the answer: an upper bound beyond that says nothing about nearness
_CANDIDATES = 1 << 20  # held at once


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

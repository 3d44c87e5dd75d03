"""Exact searches among the points, pruned by the space's lower bound."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._evaluation.candidates import RiseScan, Tree
from pyg_gmembed._storage.state import EmbeddingState

_CHUNK = 1 << 14
_PAIRS = 1 << 21  # guesses held at once


class PointIndex:
    """With a mask ``among``, any node can ask, and only those can be found.

    Distances run from the node that asks, or to it if they are ``incoming``.
    """

    def __init__(
        self, state: EmbeddingState, among: Tensor | None = None, incoming: bool = False
    ) -> None:
        self._state = state
        self._incoming = incoming
        members = np.arange(len(state.raw)) if among is None else np.flatnonzero(among.numpy())
        self._num_members = len(members)
        vectors = _lower_bounds(state)
        self._candidates: Tree | RiseScan
        if state.is_one_sided:
            self._candidates = RiseScan(vectors, members, state.landmarks, incoming)
        else:
            self._candidates = Tree(vectors, members, state.component.numpy())

    def pairs(self, nodes: Tensor, others: Tensor) -> Tensor:
        """``[2, P]``, in this index's direction."""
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
        """``[len(nodes), k]`` indices, padded with −1. Ties go to the lower index."""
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
    """``[N, F]``, with no columns if the space has no bound that suits this graph."""
    space, count = state.decoder.space, len(state.raw)
    first = space.lower_bound(state.points[:1])
    if first is None or space.directed != state.is_one_sided:
        return np.zeros((count, 0))
    vectors = np.empty((count, first.size(1)))
    for start in range(0, count, _CHUNK):
        vectors[start : start + _CHUNK] = space.lower_bound(state.points[start : start + _CHUNK])
    return vectors

"""Exact searches among the points, pruned by the space's lower bound."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from pyg_gmembed._storage.state import EmbeddingState, ordered

_CHUNK = 1 << 14
_PAIRS = 1 << 21  # candidates held at once, unless one node has more
_MARGIN = 1e-4  # keeps rounding from pruning a true answer
_NOISE = 2e-6  # of the points' own size: float32 rounding, and flows that the solver counts as 0


class PointIndex:
    """A k-d tree on vectors that are never farther apart than the points.

    One more coordinate sets the components apart. Without a lower bound it is the only one. With a
    mask ``among``, any node can ask, and only those can be found.
    """

    def __init__(self, state: EmbeddingState, among: Tensor | None = None) -> None:
        self._state = state
        space = state.decoder.space
        count = len(state.raw)
        vectors = None
        with torch.no_grad():
            for start in range(0, count, _CHUNK):
                bound = space.lower_bound(state.points[start : start + _CHUNK])
                if vectors is None:
                    vectors = np.zeros((count, 1 + (0 if bound is None else bound.size(1))))
                if bound is not None:
                    vectors[start : start + _CHUNK, 1:] = bound.numpy()
        assert vectors is not None
        self._extent = float(np.linalg.norm(np.ptp(vectors, axis=0))) * (1 + _MARGIN) + 1e-100
        self._slack = 1e-6 * self._extent + _NOISE * float(np.abs(vectors).max())
        vectors[:, 0] = state.component.numpy() * 4 * self._extent
        self._vectors = vectors
        self._members = torch.arange(count) if among is None else among.nonzero().view(-1)
        findable = vectors if among is None else vectors[among.numpy()]
        self._tree = cKDTree(findable, leafsize=32, balanced_tree=False)

    @torch.no_grad()
    def gaps(self, ends: Tensor) -> Tensor:
        """Distances in the space, but infinite from a node to itself or across components."""
        state = self._state
        gap = state.decoder.space.distance(state.points, ordered(ends))
        apart = state.component[ends[0]] != state.component[ends[1]]
        return gap.masked_fill(apart | (ends[0] == ends[1]), torch.inf)

    def within(self, nodes: Tensor, radius: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """For each node, sorted candidates that include all within its radius, and their gaps."""
        centres = self._vectors[nodes.numpy()]
        workers = torch.get_num_threads()
        radii = np.minimum(radius.double().numpy() * (1 + _MARGIN) + self._slack, self._extent)
        sizes = self._tree.query_ball_point(centres, radii, workers=workers, return_length=True)
        group = (sizes.cumsum() - sizes) // _PAIRS
        for part in np.split(np.arange(len(nodes)), np.flatnonzero(np.diff(group)) + 1):
            lists = self._tree.query_ball_point(
                centres[part], radii[part], workers=workers, return_sorted=True
            )
            others = self._members[np.fromiter(chain.from_iterable(lists), np.int64)]
            ends = torch.stack(
                [nodes[part].repeat_interleave(torch.from_numpy(sizes[part])), others]
            )
            counts = sizes[part].tolist()
            yield from zip(others.split(counts), self.gaps(ends).split(counts), strict=True)

    def nearest(self, nodes: Tensor, k: int) -> Tensor:
        """``[len(nodes), k]`` indices, padded with −1. Ties go to the lower index."""
        out = torch.full((len(nodes), k), -1)
        tried = min(2 * k + 8, len(self._members))
        rows = max(1, _PAIRS // tried)
        for part, found in zip(nodes.split(rows), out.split(rows), strict=True):
            if len(part) == 0:
                break
            # The k-th best of any candidates is a radius that must hold the true k.
            guess = self._tree.query(self._vectors[part.numpy()], tried)[1].reshape(-1)
            gap = self.gaps(torch.stack([part.repeat_interleave(tried), self._members[guess]]))
            radius = gap.view(-1, tried).kthvalue(min(k, tried)).values
            for row, (others, gap) in zip(found.numpy(), self.within(part, radius), strict=True):
                values = gap.numpy()
                if len(values) == 0:  # its component has no member
                    continue
                last = min(k, len(values)) - 1
                close = np.flatnonzero(values <= np.partition(values, last)[last])
                best = close[values[close].argsort(kind="stable")[:k]]
                best = best[values[best] < np.inf]
                row[: len(best)] = others.numpy()[best]
        return out

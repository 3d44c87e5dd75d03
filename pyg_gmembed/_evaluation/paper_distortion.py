"""The distortion of the paper's Theorem 4, which has MW2 on its upper side and W2 on its lower.

The true W2 is too slow for all pairs. A cheap lower bound picks the few that could be the least.
"""

import math
from typing import Self

import torch
from torch import Tensor

from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed.mixture import GaussianMixture, w2
from pyg_gmembed.spaces import Mixture

_BINS_PER_COMPONENT = 16
_TOLERANCE = 0.01
_MOST_SOLVED, _SOLVED_AT_ONCE = 1024, 16  # pairs
_CHUNK = 1 << 10  # mixtures, or pairs


class PaperDistortion:
    """max(MW2 / d^α) / min(W2 / d^α), from above and within 1%."""

    def __init__(self, state: EmbeddingState) -> None:
        self._points = state.points
        self._space = state.decoder.space
        self._alpha = state.decoder.alpha.item()
        parts = [self._points[k : k + _CHUNK] for k in range(0, len(self._points), _CHUNK)]
        bin_means = torch.cat([_bin_means(part) for part in parts])
        self._bin_means = (bin_means - bin_means.mean(0)).float()
        self._largest = 0.0

        # The pairs with the least bounds on W2 / d^α, in rising order, and their d^α.
        self._ends = torch.empty(2, 0, dtype=torch.long)
        self._bound = torch.empty(0)
        self._target = torch.empty(0)

    @classmethod
    def of(cls, state: EmbeddingState) -> Self | None:
        """None for points other than univariate mixtures at order 2."""
        space = state.decoder.space
        if isinstance(space, Mixture) and space.dim == 1 and space.order == 2:
            return cls(state)
        return None

    def update(self, ends: Tensor, true: Tensor) -> None:
        if len(true) == 0:
            return
        target = true.double() ** self._alpha
        upper = self._space.distance(self._points, ends) / target
        self._largest = max(self._largest, float(upper.max()))

        rows = self._bin_means
        gaps = [(rows[u] - rows[v]).norm(dim=1) for u, v in ends.split(_CHUNK, 1)]
        bound = torch.cat([self._bound, torch.cat(gaps) / target])
        self._bound, kept = bound.topk(min(len(bound), _MOST_SOLVED + 1), largest=False)
        self._ends = torch.cat([self._ends, ends], 1)[:, kept]
        self._target = torch.cat([self._target, target])[kept]

    def compute(self) -> float | None:
        """None if too many pairs could be the least."""
        least = math.inf
        for start in range(0, _MOST_SOLVED, _SOLVED_AT_ONCE):
            stop = start + _SOLVED_AT_ONCE
            u, v = self._ends[:, start:stop]
            exact = w2(self._points[u].double(), self._points[v].double())
            least = min(least, float((exact / self._target[start:stop]).min()))
            least_unsolved = float(self._bound[stop]) if stop < len(self._bound) else math.inf
            if least_unsolved * (1 + _TOLERANCE) >= least:
                least = min(least, least_unsolved)
                return self._largest / least if least > 0 else math.inf
        return None


def _bin_means(z: GaussianMixture) -> Tensor:
    """``[N, B]``: each quantile function's means over equal bins, over √B.

    Averaging is a projection, so their Euclidean distance never exceeds W2.
    """
    z = z.double()
    mean, std = z.atoms().unbind(-1)
    bins = _BINS_PER_COMPONENT * z.num_components
    level = torch.arange(1, bins, dtype=torch.float64) / bins
    edge = z[:, None].icdf(level)

    # The quantile function's integral up to a level is level · edge − E[max(edge − X, 0)].
    gap = edge[:, :, None] - mean[:, None]
    std = std[:, None].clamp(min=1e-150)
    density = (-(gap / std).square() / 2).exp() / math.sqrt(math.tau)
    shortfall = gap * torch.special.ndtr(gap / std) + std * density
    integral = level * edge - (z.shares[:, None] * shortfall).sum(-1)
    whole = (z.shares * mean).sum(-1, keepdim=True)
    return torch.cat([torch.zeros_like(whole), integral, whole], 1).diff() * math.sqrt(bins)

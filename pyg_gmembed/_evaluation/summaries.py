"""The report's figures that the public metrics do not keep."""

import math
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed.distances import Distances
from pyg_gmembed.mixture import GaussianMixture, w2
from pyg_gmembed.spaces import Mixture

_OCTAVES = 160  # float32 lies within 2^±160

_BINS_PER_COMPONENT = 16
_TOLERANCE = 0.01
_MOST_SOLVED, _SOLVED_AT_ONCE = 1024, 16  # pairs
_CHUNK = 1 << 10  # mixtures, or pairs

_ROUNDING = 1e-5  # as a share of the points' extent
_COLLAPSE = 0.01  # an estimate below this share of the truth counts as 0


class BestConstant:
    """The error of the best constant estimate, among the numbers with 11 significant bits."""

    _DROPPED_BITS = 13

    def __init__(self) -> None:
        self._sums = torch.zeros(2, 1 << (31 - self._DROPPED_BITS), dtype=torch.float64)

    def update(self, true: Tensor) -> None:
        bins = true.view(torch.int32) >> self._DROPPED_BITS  # positive floats sort as their bits
        self._sums[0] += bins.bincount(minlength=self._sums.size(1))
        self._sums[1] += bins.bincount(1 / true.double(), self._sums.size(1))

    def compute(self) -> float:
        """Σ abs(c/d − 1) is Σ (c/d − 1) over d < c, less that sum over the other d."""
        bins = self._sums[0].nonzero().view(-1)
        constant = (bins.int() << self._DROPPED_BITS).view(torch.float32)
        sums = self._sums[:, bins]
        count, inverse = 2 * (sums.cumsum(1) - sums) - sums.sum(1, keepdim=True)
        return max(0.0, float((constant * inverse - count).min() / sums[0].sum()))


class Breakdown:
    """Errors summed by source, for a confidence interval, and by octave of the true distance."""

    def __init__(self, num_nodes: int) -> None:
        self._by_source = torch.zeros(2, num_nodes, dtype=torch.float64)
        self._by_octave = torch.zeros(3, 2 * _OCTAVES, dtype=torch.float64)

    def update(self, ends: Tensor, estimate: Tensor, true: Tensor, unseen: Tensor) -> None:
        sums = torch.stack([(estimate / true - 1).abs(), torch.ones_like(true), unseen]).double()
        octave = torch.frexp(true).exponent.long() - 1 + _OCTAVES
        for total, key in ((self._by_source, ends[0]), (self._by_octave, octave)):
            for row, values in zip(total, sums[: len(total)], strict=True):
                row.index_add_(0, key, values)

    @property
    def count(self) -> int:
        return int(self._by_octave[1].sum())

    def interval(self) -> list[float]:
        """The mean error's 95% interval. A source's pairs are one cluster, as they correlate."""
        total, size = self._by_source[:, self._by_source[1] > 0]
        mean = float(total.sum() / size.sum())
        clusters = len(size)
        variance = float((total - mean * size).square().sum()) * clusters / max(clusters - 1, 1)
        half = 1.96 * math.sqrt(variance) / self.count if clusters > 1 else math.inf
        return [max(0.0, mean - half), mean + half]

    def by_distance(self) -> list[dict[str, float]]:
        return [
            {
                "from": 2.0**k,
                "below": 2.0 ** (k + 1),
                "pairs": int(size),
                "unseen_pairs": int(unseen),
                "mean_distortion": total / size,
            }
            for k, (total, size, unseen) in enumerate(self._by_octave.T.tolist(), -_OCTAVES)
            if size
        ]


class PaperDistortion:
    """The distortion of the paper's Theorem 4, max(MW2 / d^α) / min(W2 / d^α), from above to 1%.

    The true W2 is too slow for all pairs. A cheap lower bound picks the few that may be the least.
    """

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
        """An empty tally, or None for points other than univariate mixtures at order 2."""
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
        """The distortion, or None if too many pairs could have the least W2 / d^α."""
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


def count_coincident(state: EmbeddingState, distances: Distances, among: Tensor | None) -> int:
    """How many nodes share their point, up to rounding, with one at a positive distance."""
    # Along a generic line, equal points follow one another.
    direction = torch.arange(2, state.raw.size(1) + 2, dtype=torch.float64).log()
    place = torch.cat([rows.double() @ direction for rows in state.raw.split(1 << 16)])
    order = torch.from_numpy(np.lexsort((place.numpy(), state.component.numpy())))
    if among is not None:
        order = order[among[order]]
    ends = torch.stack([order[:-1], order[1:]])
    is_close = place[order].diff().abs() <= _ROUNDING * (place.max() - place.min())
    ends = ends[:, is_close & (state.component[order].diff() == 0)]
    gaps = torch.cat([torch.sub(*state.raw[part]).abs().amax(1) for part in ends.split(1 << 16, 1)])
    ends = ends[:, gaps <= _ROUNDING * state.raw.std()]

    least = distances.paired(ends) if distances.has_lengths else 1
    return len(ends[:, state.estimate(ends) < _COLLAPSE * least].unique())

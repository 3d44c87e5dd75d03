"""Sums over scored pairs that the public metrics do not keep."""

import math

import torch
from torch import Tensor

_OCTAVES = 160  # float32 lies within 2^±160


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
        """95%, with each source's pairs as one cluster, since they are far from independent."""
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

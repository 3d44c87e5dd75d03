"""Metrics of the ratio between estimated and true distance."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn


class _RatioMetric(nn.Module, ABC):
    """Keeps a few numbers on the CPU, however many pairs it sees and wherever they are."""

    def __init__(self) -> None:
        super().__init__()
        self.reset()

    def reset(self) -> None:
        """Forget every pair."""
        self._count, self._total = 0, torch.zeros((), dtype=torch.float64)
        self._low, self._high = self._total + math.inf, self._total - math.inf

    def update(self, estimate: Tensor, target: Tensor) -> None:
        """Take in pairs, apart from those whose true distance is 0 or has no path."""
        if estimate.shape != target.shape:
            raise ValueError(
                f"There are {list(estimate.shape)} estimates for {list(target.shape)} distances."
            )
        counted = ~((target <= 0) | (target == math.inf))
        ratio = (estimate.detach() / target)[counted].cpu().double()
        if len(ratio):
            self._add(ratio)

    def _add(self, ratio: Tensor) -> None:
        self._count += len(ratio)
        self._total = self._total + (ratio - 1).abs().sum()
        self._low, self._high = self._low.minimum(ratio.min()), self._high.maximum(ratio.max())

    def compute(self) -> Tensor:
        """The metric over all pairs since the last reset, or NaN if there were none."""
        return self._value() if self._count else self._value() * math.nan

    @abstractmethod
    def _value(self) -> Tensor: ...


class MeanDistortion(_RatioMetric):
    """The mean of abs(estimate / d − 1), which the literature calls average distortion.

    >>> metric = MeanDistortion()
    >>> metric.update(torch.tensor([1.5, 2.0]), torch.tensor([1.0, 2.0]))
    >>> float(metric.compute())
    0.25
    """

    def _value(self) -> Tensor:
        return self._total / self._count


class MaxRelativeError(_RatioMetric):
    """The largest abs(estimate / d − 1)."""

    def _value(self) -> Tensor:
        return (self._high - 1).maximum(1 - self._low)


class WorstCaseDistortion(_RatioMetric):
    """The least D with s·d^α ≤ estimate^α ≤ s·D·d^α for some scale s.

    With the decoder's ``alpha`` this is the paper's distortion of the points themselves.
    """

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = alpha

    def _value(self) -> Tensor:
        return torch.where(self._low == 0, math.inf, self._high / self._low) ** self.alpha


class DistortionCurve(_RatioMetric):
    """For each D in ``distortions``, the share of pairs with s·d ≤ estimate ≤ s·D·d, at the best s.

    This is the quantity in the paper's Theorem 5. Ratios are counted in bins 0.1% wide, and a bin
    counts only if all its ratios fit.
    """

    _BIN = 1e-3
    _HALF = 105_000  # bins on either side of 1, which span float32
    _ROUNDING = 2.0**-21

    def __init__(self, distortions: Sequence[float] | Tensor) -> None:
        super().__init__()
        self.distortions = torch.as_tensor(distortions, dtype=torch.float64).view(-1)
        if not ((self.distortions >= 1) & self.distortions.isfinite()).all():
            raise ValueError("A distortion is a finite number of at least 1.")

    def reset(self) -> None:
        super().reset()
        self._bins = torch.zeros(2 * self._HALF + 1, dtype=torch.long)
        self._least = torch.full(self._bins.shape, math.inf, dtype=torch.float64)
        self._greatest = torch.zeros_like(self._least)

    def _add(self, ratio: Tensor) -> None:
        super()._add(ratio)
        ratio = ratio[(ratio > 0) & (ratio < math.inf)]
        place = (ratio.log() / self._BIN).round().clamp(-self._HALF, self._HALF).long() + self._HALF
        self._bins = self._bins + place.bincount(minlength=len(self._bins))
        self._least = self._least.scatter_reduce(0, place, ratio, "amin")
        self._greatest = self._greatest.scatter_reduce(0, place, ratio, "amax")

    def _value(self) -> Tensor:
        used = self._bins > 0
        below = nn.functional.pad(self._bins[used].cumsum(0), (1, 0)).double()
        limits = self.distortions[:, None] * self._least[used] * (1 + self._ROUNDING)
        ends = torch.searchsorted(self._greatest[used], limits, right=True)
        return nn.functional.pad(below[ends] - below[:-1], (1, 0)).amax(1) / self._count

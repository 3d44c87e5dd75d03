"""Metrics of the ratio between estimated and true distance."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pyg_gmembed.metrics._streaming import StreamingMetric, Totals


class _RatioMetric(StreamingMetric):
    def update(self, estimate: Tensor, target: Tensor) -> None:
        """Take in pairs, apart from those whose true distance is 0 or has no path.

        Args:
            estimate: Estimated distances, in any shape.
            target: The true distances, in the same shape.
        """
        if estimate.shape != target.shape:
            raise ValueError(
                f"There are {list(estimate.shape)} estimates for {list(target.shape)} distances."
            )
        counted = ~((target <= 0) | (target == math.inf))
        ratio = (estimate.detach() / target)[counted].cpu().double()
        if len(ratio):
            self._add(self._summarize(ratio))

    def _summarize(self, ratio: Tensor) -> Totals:
        return {
            "count": torch.tensor(len(ratio), device="cpu"),
            "error": (ratio - 1).abs().sum(),
            "least": ratio.min(),
            "greatest": ratio.max(),
        }

    def _empty(self) -> Totals:
        zero = torch.zeros((), dtype=torch.float64, device="cpu")
        return {"count": zero, "error": zero, "least": zero + math.inf, "greatest": zero - math.inf}


class MeanDistortion(_RatioMetric):
    """The mean of abs(estimate / d − 1), which the literature calls average distortion.

    Args:
        distributed: Whether `compute` covers all ranks.

    >>> metric = MeanDistortion()
    >>> metric.update(torch.tensor([1.5, 2.0]), torch.tensor([1.0, 2.0]))
    >>> float(metric.compute())
    0.25
    """

    def _value(self, totals: Totals) -> Tensor:
        return totals["error"] / totals["count"]


class MaxRelativeError(_RatioMetric):
    """The largest abs(estimate / d − 1).

    Args:
        distributed: Whether `compute` covers all ranks.

    >>> float(MaxRelativeError()(torch.tensor([1.5, 2.0]), torch.tensor([1.0, 2.0])))
    0.5
    """

    def _value(self, totals: Totals) -> Tensor:
        largest = (totals["greatest"] - 1).maximum(1 - totals["least"])
        return largest.where(totals["count"] > 0, math.nan)


class WorstCaseDistortion(_RatioMetric):
    """The least D with s·d^α ≤ estimate^α ≤ s·D·d^α for some scale s.

    Args:
        alpha: With the decoder's α, this is the distortion of the points themselves.
        distributed: Whether `compute` covers all ranks.

    >>> float(WorstCaseDistortion()(torch.tensor([1.5, 1.0]), torch.tensor([1.0, 2.0])))
    3.0
    """

    def __init__(self, alpha: float = 1.0, *, distributed: bool = False) -> None:
        super().__init__(distributed=distributed)
        self.alpha = alpha

    def _value(self, totals: Totals) -> Tensor:
        least = totals["least"]
        return torch.where(least == 0, math.inf, totals["greatest"] / least) ** self.alpha


class DistortionCurve(_RatioMetric):
    """For each D in ``distortions``, the share of pairs with s·d ≤ estimate ≤ s·D·d, at the best s.

    This is the quantity in the paper's Theorem 5. Ratios are counted in bins 0.1% wide, and a bin
    counts only if all its ratios fit.

    Args:
        distortions: The values of D, each at least 1.
        distributed: Whether `compute` covers all ranks.

    >>> DistortionCurve([2, 4])(torch.tensor([1.5, 1.0]), torch.tensor([1.0, 2.0])).tolist()
    [0.5, 1.0]
    """

    _BIN = 1e-3
    _HALF = 105_000  # bins on either side of 1, which span float32
    _ROUNDING = 2.0**-21

    def __init__(self, distortions: Sequence[float] | Tensor, *, distributed: bool = False) -> None:
        super().__init__(distributed=distributed)
        self.distortions = torch.as_tensor(distortions, dtype=torch.float64).view(-1)
        if not ((self.distortions >= 1) & self.distortions.isfinite()).all():
            raise ValueError("A distortion is a finite number of at least 1.")

    def _empty(self) -> Totals:
        return self._summarize(torch.empty(0, dtype=torch.float64, device="cpu"))

    def _summarize(self, ratio: Tensor) -> Totals:
        binned = ratio[(ratio > 0) & (ratio < math.inf)]
        offset = (binned.log() / self._BIN).round().clamp(-self._HALF, self._HALF)
        place = offset.long() + self._HALF
        zeros = ratio.new_zeros(2 * self._HALF + 1)
        return {
            "count": torch.tensor(len(ratio), device="cpu"),
            "bins": place.bincount(minlength=len(zeros)),
            "least": (zeros + math.inf).scatter_reduce_(0, place, binned, "amin"),
            "greatest": zeros.scatter_reduce_(0, place, binned, "amax"),
        }

    def _value(self, totals: Totals) -> Tensor:
        used = totals["bins"] > 0
        below = nn.functional.pad(totals["bins"][used].cumsum(0), (1, 0)).double()
        limits = self.distortions[:, None] * totals["least"][used] * (1 + self._ROUNDING)
        ends = torch.searchsorted(totals["greatest"][used], limits, right=True)
        return nn.functional.pad(below[ends] - below[:-1], (1, 0)).amax(1) / totals["count"]

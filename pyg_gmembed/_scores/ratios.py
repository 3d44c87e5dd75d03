"""Scores of the ratio between estimated and true distance."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pyg_gmembed._scores.score import Score, Totals


class _RatioScore(Score):
    def summary(self, estimate: Tensor, target: Tensor) -> Totals:
        if estimate.shape != target.shape:
            raise ValueError(
                f"There are {list(estimate.shape)} estimates for {list(target.shape)} distances."
            )
        counted = ~((target <= 0) | (target == math.inf))
        ratio = (estimate.detach() / target)[counted].cpu().double()
        return self._summarize(ratio) if len(ratio) else self.empty()

    def _summarize(self, ratio: Tensor) -> Totals:
        return {
            "count": torch.tensor(len(ratio), device="cpu"),
            "error": (ratio - 1).abs().sum(),
            "least": ratio.min(),
            "greatest": ratio.max(),
        }

    def empty(self) -> Totals:
        zero = torch.zeros((), dtype=torch.float64, device="cpu")
        return {
            "count": zero.long(),
            "error": zero,
            "least": zero + math.inf,
            "greatest": zero - math.inf,
        }


class MeanDistortion(_RatioScore):
    def value(self, totals: Totals) -> Tensor:
        return totals["error"] / totals["count"]


class MaxRelativeError(_RatioScore):
    def value(self, totals: Totals) -> Tensor:
        largest = (totals["greatest"] - 1).maximum(1 - totals["least"])
        return largest.where(totals["count"] > 0, math.nan)


class WorstCaseDistortion(_RatioScore):
    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = alpha

    def value(self, totals: Totals) -> Tensor:
        least = totals["least"]
        return torch.where(least == 0, math.inf, totals["greatest"] / least) ** self.alpha


class DistortionCurve(_RatioScore):
    _BIN = 1e-3
    _HALF = 105_000  # bins on either side of 1, which span float32
    _ROUNDING = 2.0**-21

    def __init__(self, distortions: Sequence[float] | Tensor) -> None:
        super().__init__()
        self.distortions = torch.as_tensor(distortions, dtype=torch.float64).view(-1)
        if not ((self.distortions >= 1) & self.distortions.isfinite()).all():
            raise ValueError("A distortion is a finite number of at least 1.")

    def empty(self) -> Totals:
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

    def value(self, totals: Totals) -> Tensor:
        used = totals["bins"] > 0
        below = nn.functional.pad(totals["bins"][used].cumsum(0), (1, 0)).double()
        limits = self.distortions[:, None] * totals["least"][used] * (1 + self._ROUNDING)
        ends = torch.searchsorted(totals["greatest"][used], limits, right=True)
        return nn.functional.pad(below[ends] - below[:-1], (1, 0)).amax(1) / totals["count"]

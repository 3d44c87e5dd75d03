"""The running sums behind the metrics, without torchmetrics, which is slow to import."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Totals = dict[str, Tensor]  # on the CPU. "least" and "greatest" are extremes, and the rest sums.

_MERGES: dict[str, Any] = {"least": torch.minimum, "greatest": torch.maximum}

_SAME_LENGTH = 1 + 1e-6  # true distances within this factor differ only by rounding


def merged(first: Totals, second: Totals) -> Totals:
    """The totals of two sets of pairs together."""
    return {name: _MERGES.get(name, torch.add)(first[name], second[name]) for name in first}


class Score(ABC):
    """A number that follows from a few totals, however many batches it has seen."""

    def __init__(self) -> None:
        self._totals = self.empty()

    def update(self, *batch: Tensor) -> None:
        self._totals = merged(self._totals, self.summary(*batch))

    def compute(self) -> Tensor:
        return self.value(self._totals)

    @abstractmethod
    def empty(self) -> Totals:
        """The totals of no batch."""

    @abstractmethod
    def summary(self, *batch: Any, **named: Any) -> Totals:
        """The totals of one batch."""

    @abstractmethod
    def value(self, totals: Totals) -> Tensor:
        """The score that the totals give."""


class _RatioScore(Score):
    """A score of the ratios of estimated to true distance."""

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


class MeanDistortionScore(_RatioScore):
    def value(self, totals: Totals) -> Tensor:
        return totals["error"] / totals["count"]


class MaxRelativeErrorScore(_RatioScore):
    def value(self, totals: Totals) -> Tensor:
        largest = (totals["greatest"] - 1).maximum(1 - totals["least"])
        return largest.where(totals["count"] > 0, math.nan)


class WorstCaseDistortionScore(_RatioScore):
    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = alpha

    def value(self, totals: Totals) -> Tensor:
        least = totals["least"]
        return torch.where(least == 0, math.inf, totals["greatest"] / least) ** self.alpha


class DistortionCurveScore(_RatioScore):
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


class NeighborMAPScore(Score):
    def summary(
        self, estimate: Tensor, is_neighbor: Tensor, target: Tensor | None = None
    ) -> Totals:
        if estimate.dim() != 2 or estimate.shape != is_neighbor.shape:
            raise ValueError(
                f"Expected two tensors of one shape [S, T], not {list(estimate.shape)} and "
                f"{list(is_neighbor.shape)}."
            )
        rows = estimate.detach().cpu().double().numpy()
        if target is not None and target.shape != estimate.shape:
            raise ValueError(f"'target' has shape {list(target.shape)}, unlike the estimates.")
        truths = [None] * len(rows) if target is None else target.cpu().double().numpy()
        total, count = 0.0, 0
        for row, marked, true in zip(rows, is_neighbor.bool().cpu().numpy(), truths, strict=True):
            if len(radii := row[marked]):
                ball = np.sort(row[~(row > radii.max())])
                rightful = np.sort(radii).searchsorted(radii, "right")
                if true is not None:
                    rightful += _truly_closer(row, marked, true)
                precision = rightful / ball.searchsorted(radii, "right")
                total += math.nan if np.isnan(ball[-1]) else float(precision.mean())
                count += 1
        return _precision_totals(total, count)

    def empty(self) -> Totals:
        return _precision_totals(0.0, 0)

    def value(self, totals: Totals) -> Tensor:
        return totals["precision"] / totals["count"]


def _truly_closer(row: np.ndarray, marked: np.ndarray, true: np.ndarray) -> np.ndarray:
    """For each neighbour, the other nodes in its ball that are no farther than it in the graph."""
    limits = true[marked] * _SAME_LENGTH
    others = ~marked & (true <= limits.max()) & (row < np.inf)
    return ((row[others] <= row[marked, None]) & (true[others] <= limits[:, None])).sum(1)


def _precision_totals(precision: float, count: int) -> Totals:
    return {
        "precision": torch.tensor(precision, dtype=torch.float64, device="cpu"),
        "count": torch.tensor(count, device="cpu"),
    }

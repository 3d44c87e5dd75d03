"""How well an embedding ranks each node's neighbours."""

import math

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._scores.score import Score, Totals


class NeighborMAP(Score):
    def summary(self, estimate: Tensor, is_neighbor: Tensor) -> Totals:
        if estimate.dim() != 2 or estimate.shape != is_neighbor.shape:
            raise ValueError(
                f"Expected two tensors of one shape [S, T], not {list(estimate.shape)} and "
                f"{list(is_neighbor.shape)}."
            )
        rows = estimate.detach().cpu().double().numpy()
        total, count = 0.0, 0
        for row, marked in zip(rows, is_neighbor.bool().cpu().numpy(), strict=True):
            if len(radii := np.sort(row[marked])):
                ball = np.sort(row[~(row > radii[-1])])
                precision = radii.searchsorted(radii, "right") / ball.searchsorted(radii, "right")
                total += math.nan if np.isnan(ball[-1]) else float(precision.mean())
                count += 1
        return _totals(total, count)

    def empty(self) -> Totals:
        return _totals(0.0, 0)

    def value(self, totals: Totals) -> Tensor:
        return totals["precision"] / totals["count"]


def _totals(precision: float, count: int) -> Totals:
    return {
        "precision": torch.tensor(precision, dtype=torch.float64, device="cpu"),
        "count": torch.tensor(count, device="cpu"),
    }

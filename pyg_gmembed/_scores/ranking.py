"""How well an embedding ranks each node's neighbours."""

import math

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._scores.score import Score, Totals

_ROUNDING = 1e-6


class NeighborMAP(Score):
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
        return _totals(total, count)

    def empty(self) -> Totals:
        return _totals(0.0, 0)

    def value(self, totals: Totals) -> Tensor:
        return totals["precision"] / totals["count"]


def _truly_closer(row: np.ndarray, marked: np.ndarray, true: np.ndarray) -> np.ndarray:
    """For each neighbour, the other nodes in its ball that are no farther than it in the graph."""
    limits = true[marked] * (1 + _ROUNDING)
    others = ~marked & (true <= limits.max()) & (row < np.inf)
    return ((row[others] <= row[marked, None]) & (true[others] <= limits[:, None])).sum(1)


def _totals(precision: float, count: int) -> Totals:
    return {
        "precision": torch.tensor(precision, dtype=torch.float64, device="cpu"),
        "count": torch.tensor(count, device="cpu"),
    }

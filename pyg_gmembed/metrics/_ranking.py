"""How well an embedding ranks each node's neighbours."""

import math

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed.metrics._streaming import StreamingMetric, Totals


class NeighborMAP(StreamingMetric):
    """Mean average precision, as Gu, Sala, Gunel and Ré (2019) define it.

    For each neighbour of a node, take the smallest ball around the node that holds it, and the
    share of neighbours in that ball. Average over the neighbours, then over the nodes that have
    any. Other nodes at the same distance are in the ball, so ties count against the embedding.

    Args:
        distributed: Whether `compute` covers all ranks.

    >>> metric = NeighborMAP()
    >>> metric.update(torch.tensor([[math.inf, 1.0, 1.0]]), torch.tensor([[False, True, False]]))
    >>> float(metric.compute())
    0.5
    """

    def update(self, estimate: Tensor, is_neighbor: Tensor) -> None:
        """Take in the estimates from S nodes.

        Args:
            estimate: ``[S, T]``. A node's own entry must be infinite, and the columns must include
                every node that is as close as its farthest neighbour.
            is_neighbor: ``[S, T]`` booleans.
        """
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
        self._add(_totals(total, count))

    def _empty(self) -> Totals:
        return _totals(0.0, 0)

    def _value(self, totals: Totals) -> Tensor:
        return totals["precision"] / totals["count"]


def _totals(precision: float, count: int) -> Totals:
    return {
        "precision": torch.tensor(precision, dtype=torch.float64, device="cpu"),
        "count": torch.tensor(count, device="cpu"),
    }

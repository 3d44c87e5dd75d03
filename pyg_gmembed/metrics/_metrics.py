"""The metrics. Each wraps the score of the same name."""

from collections.abc import Sequence

from torch import Tensor

from pyg_gmembed._scores import ranking, ratios
from pyg_gmembed.metrics._base import ScoreMetric


class _RatioMetric(ScoreMetric):
    higher_is_better = False

    def update(self, estimate: Tensor, target: Tensor) -> None:
        """Take in pairs, apart from those whose true distance is 0 or has no path.

        Args:
            estimate: Estimated distances, in any shape.
            target: The true distances, in the same shape.
        """
        self._add(estimate, target)


class MeanDistortion(_RatioMetric):
    """The mean of abs(estimate / d − 1), which the literature calls average distortion.

    Args:
        distributed: Whether ``compute`` covers all ranks of the process group, if there is one.

    >>> import torch
    >>> metric = MeanDistortion()
    >>> metric.update(torch.tensor([1.5, 2.0]), torch.tensor([1.0, 2.0]))
    >>> float(metric.compute())
    0.25
    """

    def __init__(self, *, distributed: bool = True) -> None:
        super().__init__(ratios.MeanDistortion(), distributed)


class MaxRelativeError(_RatioMetric):
    """The largest abs(estimate / d − 1).

    Args:
        distributed: Whether ``compute`` covers all ranks of the process group, if there is one.

    >>> import torch
    >>> float(MaxRelativeError()(torch.tensor([1.5, 2.0]), torch.tensor([1.0, 2.0])))
    0.5
    """

    def __init__(self, *, distributed: bool = True) -> None:
        super().__init__(ratios.MaxRelativeError(), distributed)


class WorstCaseDistortion(_RatioMetric):
    """The least D with s·d^α ≤ estimate^α ≤ s·D·d^α for some scale s.

    Args:
        alpha: With the decoder's α, this is the distortion of the points themselves.
        distributed: Whether ``compute`` covers all ranks of the process group, if there is one.

    >>> import torch
    >>> float(WorstCaseDistortion()(torch.tensor([1.5, 1.0]), torch.tensor([1.0, 2.0])))
    3.0
    """

    def __init__(self, alpha: float = 1.0, *, distributed: bool = True) -> None:
        super().__init__(ratios.WorstCaseDistortion(alpha), distributed)


class DistortionCurve(_RatioMetric):
    """For each D in ``distortions``, the share of pairs with s·d ≤ estimate ≤ s·D·d, at the best s.

    This is the quantity in the paper's Theorem 5. Ratios are counted in bins 0.1% wide, and a bin
    counts only if all its ratios fit.

    Args:
        distortions: The values of D, each at least 1.
        distributed: Whether ``compute`` covers all ranks of the process group, if there is one.

    >>> import torch
    >>> DistortionCurve([2, 4])(torch.tensor([1.5, 1.0]), torch.tensor([1.0, 2.0])).tolist()
    [0.5, 1.0]
    """

    higher_is_better = True

    def __init__(self, distortions: Sequence[float] | Tensor, *, distributed: bool = True) -> None:
        super().__init__(ratios.DistortionCurve(distortions), distributed)


class NeighborMAP(ScoreMetric):
    """Mean average precision, as Gu, Sala, Gunel and Ré (2019) define it.

    For each neighbour of a node, take the smallest ball around the node that holds it, and the
    share of neighbours in that ball. Average over the neighbours, then over the nodes that have
    any. Other nodes at the same distance are in the ball, so ties count against the embedding.

    Args:
        distributed: Whether ``compute`` covers all ranks of the process group, if there is one.

    >>> import math, torch
    >>> metric = NeighborMAP()
    >>> metric.update(torch.tensor([[math.inf, 1.0, 1.0]]), torch.tensor([[False, True, False]]))
    >>> float(metric.compute())
    0.5
    """

    higher_is_better = True

    def __init__(self, *, distributed: bool = True) -> None:
        super().__init__(ranking.NeighborMAP(), distributed)

    def update(self, estimate: Tensor, is_neighbor: Tensor, target: Tensor | None = None) -> None:
        """Take in the estimates from S nodes.

        Args:
            estimate: ``[S, T]``. A node's own entry must be infinite, and the columns must include
                every node that is as close as its farthest neighbour.
            is_neighbor: ``[S, T]`` booleans.
            target: ``[S, T]`` true distances, for a graph with lengths. A node that is truly no
                farther than a neighbour then belongs in its ball, so exact distances score 1.
        """
        self._add(estimate, is_neighbor, *([] if target is None else [target]))

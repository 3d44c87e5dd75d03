"""The metrics. Each wraps a running score as a torchmetrics ``Metric``, or else as a module."""

from collections.abc import Sequence
from functools import cache, reduce
from importlib.util import find_spec
from typing import Any, Self

import torch.distributed as dist
from torch import Tensor, nn

from pyg_gmembed.metrics import _scores
from pyg_gmembed.metrics._scores import Score, Totals, merged

_REDUCTIONS = {"least": "min", "greatest": "max"}


def _from_all_ranks(value: Any, group: Any = None) -> list[Any]:
    """Every rank's value, or outside a process group only this one."""
    if not (dist.is_available() and dist.is_initialized()) or dist.get_world_size() == 1:
        return [value]
    values = [value] * dist.get_world_size()
    dist.all_gather_object(values, value, group=_cpu_group(dist.group.WORLD))
    return values


@cache
def _cpu_group(world: Any) -> Any:
    """A group of all ranks for the totals, which are on the CPU whatever ``world``'s backend is."""
    return dist.new_group(backend="gloo")


class _PlainMetric(nn.Module):
    def __init__(self, score: Score, distributed: bool) -> None:
        super().__init__()
        self._score, self._distributed = score, distributed
        self.reset()

    def reset(self) -> None:
        """Forget all that was taken in."""
        self._totals = self._score.empty()

    def compute(self) -> Tensor:
        """The metric over all that was taken in since the last reset, or NaN for nothing."""
        parts = _from_all_ranks(self._totals) if self._distributed else [self._totals]
        return self._score.value(reduce(merged, parts))

    def forward(self, *args: Tensor, **kwargs: Tensor) -> Tensor:
        """``update``, and return the metric of this batch alone."""
        self.update(*args, **kwargs)  # type: ignore[operator]
        return self._score.value(self._latest)

    def _add(self, *batch: Tensor) -> None:
        self._latest = self._score.summary(*batch)
        self._totals = merged(self._totals, self._latest)


_Metric: Any = _PlainMetric

if find_spec("torchmetrics"):
    from torchmetrics import Metric

    class _TorchMetric(Metric):
        is_differentiable = False
        full_state_update = False

        def __init__(self, score: Score, distributed: bool) -> None:
            super().__init__(sync_on_compute=distributed, dist_sync_fn=_from_all_ranks)
            self._score = score
            for name, value in score.empty().items():
                self.add_state(name, value, _REDUCTIONS.get(name, "sum"))

        def compute(self) -> Tensor:
            """The metric over all that was taken in since the last reset, or NaN for nothing."""
            return self._score.value(self.metric_state)  # type: ignore[arg-type]

        def _add(self, *batch: Tensor) -> None:
            totals: Totals = self.metric_state  # type: ignore[assignment]
            for name, value in merged(totals, self._score.summary(*batch)).items():
                setattr(self, name, value)

        def _apply(self, *args: Any, **kwargs: Any) -> Self:
            """The totals stay on the CPU, as some devices lack float64."""
            return self

    _Metric = _TorchMetric


class _RatioMetric(_Metric):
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
        super().__init__(_scores.MeanDistortionScore(), distributed)


class MaxRelativeError(_RatioMetric):
    """The largest abs(estimate / d − 1).

    Args:
        distributed: Whether ``compute`` covers all ranks of the process group, if there is one.

    >>> import torch
    >>> float(MaxRelativeError()(torch.tensor([1.5, 2.0]), torch.tensor([1.0, 2.0])))
    0.5
    """

    def __init__(self, *, distributed: bool = True) -> None:
        super().__init__(_scores.MaxRelativeErrorScore(), distributed)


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
        super().__init__(_scores.WorstCaseDistortionScore(alpha), distributed)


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
        super().__init__(_scores.DistortionCurveScore(distortions), distributed)


class NeighborMAP(_Metric):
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
        super().__init__(_scores.NeighborMAPScore(), distributed)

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

"""A score as a torchmetrics ``Metric``, or as a plain module where that library is missing."""

from functools import reduce
from importlib.util import find_spec
from typing import Any, Self

import torch.distributed as dist
from torch import Tensor, nn

from pyg_gmembed._scores.score import Score, Totals, merged
from pyg_gmembed._support.team import Team

_REDUCTIONS = {"least": "min", "greatest": "max"}


def _from_all_ranks(value: Any, group: Any = None) -> list[Any]:
    """Through the CPU, where the totals are, whatever the process group's backend is."""
    return Team(dist.is_available() and dist.is_initialized()).gather(value)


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


ScoreMetric: Any = _PlainMetric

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

    ScoreMetric = _TorchMetric

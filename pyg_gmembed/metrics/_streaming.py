"""What the metrics share: totals that add up over batches and ranks, and torchmetrics' protocol."""

import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import reduce
from types import MappingProxyType
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from pyg_gmembed._support.team import Team

Totals = dict[str, Tensor]

_MERGES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "least": torch.minimum,
    "greatest": torch.maximum,
}


class StreamingMetric(nn.Module, ABC):
    """Keeps a few totals on the CPU, however much it sees and wherever that is.

    A total called "least" or "greatest" is an extreme, and any other is a sum.

    Importing torchmetrics takes seconds, so this is no subclass of its ``Metric``. It registers as
    a virtual one wherever the program has imported that library.
    """

    # What torchmetrics' collections and Lightning's log read of a metric:
    device = torch.device("cpu")
    _defaults: ClassVar[Mapping[str, Tensor]] = MappingProxyType({})  # no state to share
    _forward_cache: Tensor | None = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:  # copying and unpickling call it too
        if torchmetrics := sys.modules.get("torchmetrics"):
            torchmetrics.Metric.register(cls)
        return super().__new__(cls)

    def __init__(self, *, distributed: bool = False) -> None:
        super().__init__()
        self.distributed = distributed
        self.reset()

    def reset(self) -> None:
        """Forget all that was taken in."""
        self._totals = self._empty()

    def compute(self) -> Tensor:
        """The metric over all that was taken in since the last reset, or NaN for nothing.

        With ``distributed=True`` it covers every rank, and every rank must call it.
        """
        return self._value(reduce(_merged, Team(self.distributed).gather(self._totals)))

    def forward(self, *args: Tensor, **kwargs: Tensor) -> Tensor:
        """`update`, and return the metric of this batch alone."""
        earlier = self._totals
        self._totals = self._empty()
        try:
            self.update(*args, **kwargs)
            self._forward_cache = self._value(self._totals)
        finally:
            self._add(earlier)
        return self._forward_cache

    update: Callable[..., None]

    def _add(self, totals: Totals) -> None:
        self._totals = _merged(self._totals, totals)

    def _filter_kwargs(self, **kwargs: Any) -> dict[str, Any]:
        """A collection passes every keyword to every metric."""
        wanted = inspect.signature(self.update).parameters
        return {name: value for name, value in kwargs.items() if name in wanted}

    @abstractmethod
    def _empty(self) -> Totals: ...

    @abstractmethod
    def _value(self, totals: Totals) -> Tensor: ...


def _merged(first: Totals, second: Totals) -> Totals:
    return {name: _MERGES.get(name, torch.add)(first[name], second[name]) for name in first}

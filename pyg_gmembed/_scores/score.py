"""A score that follows from a few totals, however much it has seen."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

Totals = dict[str, Tensor]  # on the CPU. "least" and "greatest" are extremes, and the rest sums.

_MERGES: dict[str, Any] = {"least": torch.minimum, "greatest": torch.maximum}


def merged(first: Totals, second: Totals) -> Totals:
    return {name: _MERGES.get(name, torch.add)(first[name], second[name]) for name in first}


class Score(ABC):
    def __init__(self) -> None:
        self._totals = self.empty()

    def update(self, *batch: Tensor) -> None:
        self._totals = merged(self._totals, self.summary(*batch))

    def compute(self) -> Tensor:
        return self.value(self._totals)

    @abstractmethod
    def empty(self) -> Totals: ...

    @abstractmethod
    def summary(self, *batch: Any, **named: Any) -> Totals: ...

    @abstractmethod
    def value(self, totals: Totals) -> Tensor: ...

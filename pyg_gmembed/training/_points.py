"""What a stage asks of its points."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_gmembed._sampling import Pairs, PairSource
from pyg_gmembed._support.state import State, prefixed, under
from pyg_gmembed.training._distributed import ProcessGroup
from pyg_gmembed.training._objective import Objective


class Moment(NamedTuple):
    """Where a stage stands."""

    step: int
    steps: int
    rate: float

    @property
    def progress(self) -> float:
        return self.step / self.steps


class Learner(ABC):
    """Moves some points through one stage, and holds what only that stage needs."""

    def __init__(self, objective: Objective, group: ProcessGroup) -> None:
        self._objective = objective
        self._group = group

    def draw(self, source: PairSource, step: int, size: int) -> list[Pairs]:
        """This rank's share of a step's ``size`` pairs."""
        return source.draw(step, size, self._group.rank, self._group.size)

    @abstractmethod
    def step(self, batches: list[Pairs], moment: Moment) -> Tensor:
        """Learn from this rank's batches. Returns the ranks' mean loss on the first ones."""

    @abstractmethod
    def state(self) -> State:
        """All that the next step depends on, but for the decoder. Every rank must call it."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Go on from what `state` gave."""


class TrainedPoints(ABC):
    """Where a stage's points come from."""

    @abstractmethod
    def raw(self) -> Tensor:
        """``[N, num_floats]`` on the CPU: the numbers that the space projects to points."""

    @abstractmethod
    def _learner(self, objective: Objective, group: ProcessGroup) -> Learner: ...

    @abstractmethod
    def _state(self) -> State:
        """What lasts from one stage to the next."""

    @abstractmethod
    def _restore(self, state: State) -> None: ...


def optimizer_state(optimizer: torch.optim.Optimizer) -> State:
    state: State = {}
    for k, moments in optimizer.state_dict()["state"].items():
        state |= prefixed(f"optimizer.{k}", moments)
    return state


def restore_optimizer(optimizer: torch.optim.Optimizer, state: State) -> None:
    saved = optimizer.state_dict()
    for key, value in under("optimizer", state).items():
        k, name = key.split(".")
        saved["state"].setdefault(int(k), {})[name] = value.clone()
    optimizer.load_state_dict(saved)

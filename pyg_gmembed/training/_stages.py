"""Stages, what they ask of their points, and the loop that runs them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_gmembed._support.checks import check_sizes
from pyg_gmembed._support.devices import training_settings
from pyg_gmembed._support.state import State, prefixed, under
from pyg_gmembed.distances.ladder import PairSource
from pyg_gmembed.distances.levels import Pairs
from pyg_gmembed.training._distributed import ProcessGroup
from pyg_gmembed.training._objective import Objective

_COOL_DOWN = 0.2  # the last share of a stage with a final rate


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


@dataclass(frozen=True)
class Stage:
    """Some steps that move ``points`` to minimise an ``objective`` on ``pairs``.

    Its arguments are the fields below. `Training` runs it, and has an example.
    """

    points: TrainedPoints
    """`EncodedPoints` or `FreePoints`."""

    objective: Objective
    """What is minimised."""

    pairs: PairSource
    """Where pairs come from. An encoder is fastest with `Ladder.gathered`."""

    steps: int
    """How many steps there are."""

    batch_size: int
    """The size that each step asks of ``pairs``. Ranks under ``torchrun`` share it."""

    rate: float
    """The first learning rate. That of free points is a share of a typical distance."""

    final_rate: float | None = None
    """The rate falls geometrically towards this, and in the last fifth also straight to 0.

    By default it falls straight to 0 from the start.
    """

    def __post_init__(self) -> None:
        check_sizes(steps=self.steps, batch_size=self.batch_size)
        for rate in (self.rate, self.final_rate):
            if rate is not None and not 0 < rate < math.inf:
                raise ValueError(f"A rate must be positive and finite, not {rate!r}.")

    def _moment(self, step: int) -> Moment:
        left = 1 - step / self.steps
        if self.final_rate is None:
            return Moment(step, self.steps, self.rate * left)
        rate = self.final_rate * (self.rate / self.final_rate) ** left
        return Moment(step, self.steps, rate * min(1.0, left / _COOL_DOWN))


class Training:
    """Runs stages in order. It changes their points and decoders in place.

    Args:
        stages: What to run.
        distributed: Whether all ranks share each step's pairs, and end with the same points. They
            must have equal stages. It uses a process group of its own, and starts no default one.

    >>> from pyg_gmembed.distances import MatrixDistances
    >>> from pyg_gmembed.nn import DistanceDecoder
    >>> from pyg_gmembed.spaces import Normed
    >>> from pyg_gmembed.training import FreePoints, Ladder
    >>> triangle = Ladder(MatrixDistances([[0, 3, 4], [3, 0, 5], [4, 5, 0]]))
    >>> points = FreePoints(torch.eye(3))
    >>> objective = Objective(DistanceDecoder(Normed(3), alpha=1.0))
    >>> stage = Stage(points, objective, triangle, steps=50, batch_size=100, rate=0.5)
    >>> losses = Training([stage]).run()
    >>> torch.pdist(points.raw()).round(decimals=2)
    tensor([3., 4., 5.])
    """

    def __init__(self, stages: Sequence[Stage], distributed: bool = False) -> None:
        self.stages = list(stages)
        """What is run."""

        self.step = 0
        """How many steps are done, over all stages."""

        self.steps = sum(stage.steps for stage in self.stages)
        """How many there are in all."""

        self._losses = torch.zeros(self.steps)
        self._unread: dict[int, Tensor] = {}  # reading one would wait for a GPU
        self._group = ProcessGroup(distributed)
        self._active: tuple[int, Learner] | None = None

    @property
    def losses(self) -> Tensor:
        """The loss at each step."""
        while self._unread:
            step, loss = self._unread.popitem()
            self._losses[step] = float(loss)
        return self._losses

    def run(self) -> Tensor:
        """Take all remaining steps, and return `losses`."""
        while self.step < self.steps:
            self.advance()
        return self.losses

    @training_settings()
    def advance(self) -> None:
        """Take one step."""
        number, step = self._locate(self.step)
        stage = self.stages[number]
        learner, size = self._learner(number), math.ceil(stage.batch_size / self._group.size)
        batches = learner.draw(stage.pairs, step, size)
        try:
            self._unread[self.step] = learner.step(batches, stage._moment(step))
        except FloatingPointError as cause:
            raise FloatingPointError(
                f"Training stopped at step {self.step + 1}: {cause}."
            ) from None
        self.step += 1

    def state_dict(self) -> State:
        """All that the next step depends on, as tensors. Every rank must call it."""
        state = {"step": torch.tensor(self.step), "losses": self.losses}
        for number, stage in enumerate(self.stages):
            state |= prefixed(f"{number}.points", stage.points._state())
            state |= prefixed(f"{number}.decoder", stage.objective.decoder.state_dict())
        if self._active is not None:
            state |= prefixed("learner", self._active[1].state())
        return {name: value.detach().to("cpu", copy=True) for name, value in state.items()}

    def load_state_dict(self, state: State) -> None:
        """Go on from what `state_dict` gave for equal stages, to the same end."""
        self.step = int(state["step"])
        self._losses, self._unread = state["losses"].clone(), {}
        for number, stage in enumerate(self.stages):
            stage.points._restore(under(f"{number}.points", state))
            stage.objective.decoder.load_state_dict(under(f"{number}.decoder", state))
        self._active = None
        if self.step:
            number, _ = self._locate(self.step - 1)
            self._learner(number).restore(under("learner", state))

    def _locate(self, step: int) -> tuple[int, int]:
        """A step's stage, and its number within that."""
        for number, stage in enumerate(self.stages):
            if step < stage.steps:
                return number, step
            step -= stage.steps
        raise IndexError("Every stage has ended.")

    def _learner(self, number: int) -> Learner:
        if self._active is None or self._active[0] != number:
            stage = self.stages[number]
            self._active = number, stage.points._learner(stage.objective, self._group)
        return self._active[1]

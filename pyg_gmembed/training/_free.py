"""Points that belong each to one node."""

import math
from typing import Self

import torch
from torch import Tensor

from pyg_gmembed._kernels.steps.capped import new_table
from pyg_gmembed._sampling import Pairs
from pyg_gmembed._support.checks import as_seed
from pyg_gmembed._support.state import State
from pyg_gmembed._support.team import Team
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.training import _steps
from pyg_gmembed.training._band import BandLearner
from pyg_gmembed.training._objective import Objective, derivatives, fault, step_kind
from pyg_gmembed.training._points import (
    Learner,
    Moment,
    TrainedPoints,
    optimizer_state,
    restore_optimizer,
)
from pyg_gmembed.training._soap import Soap

_LAST_MOBILITY = 0.05  # see `Space.step_direction`
_DECODER_PERIOD = 4  # rounds
_DECODER_RATE = 0.02
_SAMPLE = 1024  # pairs of the first batch


class FreePoints(TrainedPoints):
    """Each node has its own numbers. A step of a stage is a *round*, with a move for every pair.

    Args:
        start: ``[N, num_floats]`` raw numbers, which are copied. Or other points, such as
            `EncodedPoints`, whose numbers are taken when a stage first needs them.

    >>> FreePoints(torch.zeros(10, 3)).raw().shape
    torch.Size([10, 3])
    """

    def __init__(self, start: Tensor | TrainedPoints) -> None:
        self._start = start
        self._table: Tensor | None = None  # with rows padded for the compiled step
        if isinstance(start, Tensor):
            self._restore({"raw": start})

    @classmethod
    def from_landmarks(
        cls, landmark_dist: Tensor, decoder: DistanceDecoder, noise: float = 0.05, seed: int = 0
    ) -> Self:
        """Start each coordinate as the distance to one landmark, as in Fréchet's embedding.

        It suits spaces whose distances grow in proportion to the raw numbers, such as norms.

        Args:
            landmark_dist: ``[N, L]``. Its columns are repeated if there are too few.
            decoder: A calibrated decoder. The points are scaled until its median estimate between
                random nodes is its unit.
            noise: The deviation of added noise, as a share of the decoder's unit.
            seed: Fixes the noise.
        """
        columns = torch.arange(decoder.space.num_floats) % landmark_dist.size(1)
        raw = landmark_dist[:, columns].float()
        if decoder.space.directed:  # no path is far, and the distance to a landmark falls
            raw = raw.where(raw >= 0, raw.amax(0)) * (1 - 2 * (columns % 2))
        else:
            raw = raw.clamp(min=0)
        raw /= float(decoder.unit)
        raw -= raw.mean(0)
        generator = torch.Generator().manual_seed(as_seed(seed))
        raw += noise * torch.randn(raw.shape, generator=generator)
        sample = torch.randint(len(raw), (2, _SAMPLE), generator=generator)
        sample = sample[:, sample[0] != sample[1]]
        with torch.no_grad():
            estimate = _steps.estimates_of(decoder, raw[sample.flatten()].to(decoder.unit.device))
            estimate = estimate[estimate > 0] if estimate.any() else decoder.unit
            return cls(raw / float((estimate.median() / decoder.unit) ** decoder.alpha))

    def raw(self) -> Tensor:
        """``[N, num_floats]`` on the CPU: a copy of the numbers."""
        return self._padded()[:, : self._num_floats].to("cpu", copy=True).contiguous()

    def _padded(self) -> Tensor:
        if self._table is None:
            assert isinstance(self._start, TrainedPoints)
            self._restore({"raw": self._start.raw()})
        assert self._table is not None
        return self._table

    def _learner(self, objective: Objective, team: Team) -> Learner:
        self._table = self._padded().to(objective.decoder.unit.device)
        space = objective.decoder.space
        if self._num_floats != space.num_floats:
            raise ValueError(
                f"The points have {self._num_floats} floats, but {space} takes {space.num_floats}."
            )
        if objective.ranking is not None and len(objective.ranking._reach) != len(self._table):
            raise ValueError(
                f"There are {len(self._table)} points, but the ranking has "
                f"{len(objective.ranking._reach)} nodes."
            )
        learner = BandLearner if step_kind(objective.loss) == "worst" else _FreeLearner
        return learner(self._table, objective, team)

    def _state(self) -> State:
        return {} if self._table is None else {"raw": self.raw()}

    def _restore(self, state: State) -> None:
        if "raw" not in state:
            return
        raw = state["raw"].detach()
        if raw.dim() != 2:
            raise ValueError(f"Raw numbers have shape [N, num_floats], not {list(raw.shape)}.")
        self._num_floats = raw.size(1)
        self._table = torch.from_numpy(new_table(*raw.shape))
        self._table[:, : self._num_floats] = raw


class _FreeLearner(Learner):
    def __init__(self, table: Tensor, objective: Objective, team: Team) -> None:
        self._table = table
        self._objective = objective
        self._team = team
        self._move = _steps.compiled_step if _steps.is_compiled(objective) else _steps.batched_step
        self._steepness = 0.0
        self._parameters = _steps.shaping_parameters(objective)
        self._optimizer = Soap([{"params": self._parameters}])  # Adam, unless one is a matrix

    def step(self, batches: list[Pairs], moment: Moment) -> float:
        batches = [_steps.checked(pairs, len(self._table)) for pairs in batches]
        mobility = _LAST_MOBILITY**moment.progress
        if moment.step % _DECODER_PERIOD == 0 or not self._steepness:
            self._measure_and_train_decoder(batches, moment, mobility)

        # Each rank goes as far as all together should, since their tables are then averaged.
        pace = _steps.Pace(moment.rate * self._team.size, self._steepness, mobility)
        stepped = [self._move(self._table, self._objective, pairs, pace) for pairs in batches]
        if self._objective.ranking is not None:
            self._rank(stepped, moment, pace)

        pairs, estimate = stepped[0]
        sample = _sample(len(estimate), 16 * _SAMPLE)
        device = self._table.device
        loss = self._objective.loss(estimate[sample].to(device), pairs.pair_dist[sample].to(device))
        loss = loss.detach().clone()
        self._team.average([loss, self._table])
        is_last = moment.step + 1 == moment.steps
        if not math.isfinite(loss + self._table.sum() if is_last else loss):
            raise fault(self._objective, estimate, float(loss))
        return float(loss)

    def state(self) -> State:
        state = optimizer_state(self._optimizer)
        state["steepness"] = torch.tensor(self._steepness, dtype=torch.float64)
        if self._objective.ranking is not None:
            for name, value in self._objective.ranking._state().items():
                state[name] = torch.stack(self._team.gather(value))
        return state

    def restore(self, state: State) -> None:
        restore_optimizer(self._optimizer, state)
        self._steepness = float(state.get("steepness", 0))
        if self._objective.ranking is not None and "intruder" in state:
            for name, value in self._objective.ranking._state().items():
                value.copy_(state[name][self._team.rank])

    def _measure_and_train_decoder(
        self, batches: list[Pairs], moment: Moment, mobility: float
    ) -> None:
        """On a sample of the round: measure the steepness, and train the decoder."""
        decoder, device = self._objective.decoder, self._table.device
        every = _sample(len(batches[0].pair_dist), _SAMPLE)
        ends = torch.cat([pairs.pair_index[:, every] for pairs in batches], 1).to(device)
        parts = [pairs.pair_dist[every].to(device) for pairs in batches]
        rows = self._table[:, : decoder.space.num_floats].index_select(0, ends.flatten())
        estimate = _steps.estimates_of(decoder, rows.requires_grad_())
        gradient, direction = _steps.directions(decoder, rows, estimate, mobility)
        square = (gradient * direction).sum(1).view(2, -1)[:, : len(parts[0])]
        typical = parts[0].median() / decoder.unit  # a few outliers can make the unit far larger
        steepness = square[square != 0].median() if square.any() else torch.ones_like(typical)
        steepness = steepness / typical.square()

        # The decoder feels the same capped forces as the points, so both minimise one loss.
        own = estimate.detach().split([len(part) for part in parts])
        forces = [
            pairs.weight * derivatives(self._objective, guess, true)
            for pairs, guess, true in zip(batches, own, parts, strict=True)
        ]
        gap = (estimate.detach() - torch.cat(parts)).abs() / decoder.unit
        cap = gap / (2 * moment.rate * typical.square())
        force = torch.cat(forces).clamp(-cap, cap)
        self._optimizer.zero_grad()
        if self._parameters:
            (force * estimate / decoder.unit).mean().backward(inputs=self._parameters)
        gradients = [p.grad for p in self._parameters if p.grad is not None]
        self._team.average([steepness, *gradients])
        if not math.isfinite(steepness + sum(gradient.sum() for gradient in gradients)):
            raise fault(self._objective, estimate, float(self._objective.loss(own[0], parts[0])))

        self._steepness = float(steepness)
        self._optimizer.param_groups[0]["lr"] = _DECODER_RATE * (1 - moment.progress)
        self._optimizer.step()

    def _rank(self, stepped: list[tuple[Pairs, Tensor]], moment: Moment, pace: _steps.Pace) -> None:
        ranking = self._objective.ranking
        assert ranking is not None
        for pairs, estimate in stepped:
            ranking._notice(pairs, estimate)
        relative = Objective(self._objective.decoder)

        def estimates(ends: Tensor) -> Tensor:
            unmoved = Pairs(ends, torch.ones(ends.size(1)), weight=0.0)
            return self._move(self._table, relative, unmoved, pace)[1]

        size = len(stepped[0][1])
        corrections = ranking._corrections(moment.step, size, self._team.rank, estimates)
        self._move(self._table, relative, corrections, pace)


def _sample(total: int, size: int) -> slice:
    """At least ``size`` evenly spaced places, if there are so many."""
    return slice(None, None, max(1, total // size))

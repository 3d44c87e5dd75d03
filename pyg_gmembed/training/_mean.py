"""Free points under a loss that is a mean over pairs."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from pyg_gmembed._sampling import Pairs
from pyg_gmembed._support.state import State
from pyg_gmembed.training import _steps
from pyg_gmembed.training._distributed import ProcessGroup
from pyg_gmembed.training._objective import Objective, derivatives, fault
from pyg_gmembed.training._points import Learner, Moment, optimizer_state, restore_optimizer
from pyg_gmembed.training._soap import Soap

LAST_MOBILITY = 0.05  # see `Space.step_direction`
DECODER_PERIOD = 4  # rounds
SAMPLE = 1024  # pairs of the first batch

_DECODER_RATE = 0.02


class MeanLearner(Learner):
    def __init__(self, table: Tensor, objective: Objective, group: ProcessGroup) -> None:
        self._table = table
        self._objective = objective
        self._group = group
        self._move = _steps.compiled_step if _steps.is_compiled(objective) else _steps.batched_step
        self._steepness = 0.0
        self._parameters = _steps.shaping_parameters(objective)
        self._optimizer = Soap([{"params": self._parameters}])  # Adam, unless one is a matrix

    def step(self, batches: list[Pairs], moment: Moment) -> float | Tensor:
        batches = [_steps.checked(pairs, len(self._table)) for pairs in batches]
        mobility = LAST_MOBILITY**moment.progress
        if moment.step % DECODER_PERIOD == 0 or not self._steepness:
            self._measure_and_train_decoder(batches, moment, mobility)

        # Each rank goes as far as all together should, since their tables are then averaged.
        pace = _steps.Pace(moment.rate * self._group.size, self._steepness, mobility)
        with self._averaging(batches):
            stepped = [self._move(self._table, self._objective, pairs, pace) for pairs in batches]
            if self._objective.ranking is not None:
                self._rank(stepped, moment, pace)

        pairs, estimate = stepped[0]
        sample = spaced(len(estimate), 16 * SAMPLE)
        device = self._table.device
        loss = self._objective.loss(estimate[sample].to(device), pairs.pair_dist[sample].to(device))
        loss = loss.detach().clone()
        self._group.average([loss])
        is_last = moment.step + 1 == moment.steps
        if not math.isfinite(loss + self._table.sum() if is_last else loss):
            raise fault(self._objective, estimate, float(loss))
        return float(loss)

    @contextmanager
    def _averaging(self, batches: list[Pairs]) -> Iterator[None]:
        """Over the ranks. A round of a very large graph moves few rows, and sends only those."""
        group, table = self._group, self._table
        touched = sum(group.gather(sum(pairs.pair_index.numel() for pairs in batches)))
        if (
            group.size > 1
            and touched < len(table)
            and self._objective.ranking is None
            and table.is_cpu
        ):
            with group.averaging_rows(table, torch.cat([p.pair_index.flatten() for p in batches])):
                yield
        else:
            yield
            group.average([table])

    def state(self) -> State:
        state = optimizer_state(self._optimizer)
        state["steepness"] = torch.tensor(self._steepness, dtype=torch.float64)
        if self._objective.ranking is not None:
            for name, value in self._objective.ranking._state().items():
                state[name] = torch.stack(self._group.gather(value))
        return state

    def restore(self, state: State) -> None:
        restore_optimizer(self._optimizer, state)
        self._steepness = float(state.get("steepness", 0))
        if self._objective.ranking is not None and "intruder" in state:
            for name, value in self._objective.ranking._state().items():
                value.copy_(state[name][self._group.rank])

    def _measure_and_train_decoder(
        self, batches: list[Pairs], moment: Moment, mobility: float
    ) -> None:
        """On a sample of the round: measure the steepness, and train the decoder."""
        decoder, device = self._objective.decoder, self._table.device
        every = spaced(len(batches[0].pair_dist), SAMPLE)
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
        self._group.average([steepness, *gradients])
        if not math.isfinite(steepness + sum(gradient.sum() for gradient in gradients)):
            raise fault(self._objective, estimate, float(self._objective.loss(own[0], parts[0])))

        self._steepness = float(steepness)
        self._step_decoder(moment)

    def _step_decoder(self, moment: Moment) -> None:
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
        corrections = ranking._corrections(moment.step, size, self._group.rank, estimates)
        self._move(self._table, relative, corrections, pace)


def spaced(total: int, size: int) -> slice:
    """At least ``size`` evenly spaced places, if there are so many."""
    return slice(None, None, max(1, total // size))

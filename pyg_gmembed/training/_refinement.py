"""Rounds of refinement, in which free points move under a mean loss or the worst-case loss."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from pyg_gmembed._kernels import hashing
from pyg_gmembed._kernels.geometries import MixtureGeometry, NormedGeometry
from pyg_gmembed._support.state import State
from pyg_gmembed.distances.ladder import PairSource
from pyg_gmembed.distances.levels import Pairs, joined, picked
from pyg_gmembed.training._distributed import ProcessGroup
from pyg_gmembed.training._encoded import Soap
from pyg_gmembed.training._objective import Objective, decoder_parameters, derivatives, fault
from pyg_gmembed.training._stages import Learner, Moment, optimizer_state, restore_optimizer
from pyg_gmembed.training._steps import StepSettings, backend_for

# For a mean loss:
SAMPLE = 1024  # pairs of the first batch
_LAST_MOBILITY = 0.05  # see `Space.step_direction`
_DECODER_PERIOD = 4  # rounds
_DECODER_RATE = 0.02

# For the worst case:
_FIRST_WIDTH = 0.2
_FIRST_OUTSIDE, _LAST_OUTSIDE = 0.4, 3e-3  # shares of the pairs
_WIDTH_RANGE = 9.0  # the most by which the width's logarithm can change over a stage
_REMEMBERED_PER_NODE = 8
_UNLIMITED = 1e9  # a rate at which only the caps count


class _FreeLearner(Learner):
    def __init__(self, table: Tensor, objective: Objective, group: ProcessGroup) -> None:
        super().__init__(objective, group)
        self._table = table
        self._backend = backend_for(table, objective)

    def draw(self, source: PairSource, step: int, size: int) -> list[Pairs]:
        return self._backend.draw(source, step, size, self._group.rank, self._group.size)


class MeanLearner(_FreeLearner):
    """Minimises a loss that is a mean over pairs. The decoder learns between rounds."""

    def __init__(self, table: Tensor, objective: Objective, group: ProcessGroup) -> None:
        super().__init__(table, objective, group)
        self._steepness: Tensor | None = None
        # Where the points can grow instead, a scale that drifts would only upset the steps.
        geometry = objective.decoder.space.compiled_geometry()
        scales_freely = isinstance(geometry, NormedGeometry | MixtureGeometry)
        held = objective.decoder.log_scale if scales_freely else None
        self._parameters = [p for p in decoder_parameters(objective) if p is not held]
        self._optimizer = Soap([{"params": self._parameters}])  # Adam, unless one is a matrix
        if objective.ranking is not None:
            objective.ranking._to(self._backend.pair_device)

    def step(self, batches: list[Pairs], moment: Moment) -> Tensor:
        mobility = _LAST_MOBILITY**moment.progress
        if moment.step % _DECODER_PERIOD == 0 or self._steepness is None:
            self._steepness = self._train_decoder(batches, moment, mobility)

        # Each rank goes as far as all together should, since their tables are then averaged.
        settings = StepSettings(moment.rate * self._group.size, self._steepness, mobility)
        with self._averaging(batches):
            stepped = [self._backend.step(pairs, settings) for pairs in batches]
            if (ranking := self._objective.ranking) is not None:
                for pairs, estimate in stepped:
                    ranking._mine(pairs, estimate)
                asked = moment.step, len(stepped[0][1]), self._group.rank
                corrections = ranking._corrections(*asked, self._backend.estimates)
                self._backend.correct(corrections, settings)

        pairs, estimate = stepped[0]
        sample = _spaced(len(estimate), 16 * SAMPLE)
        device = self._table.device
        loss = self._objective.loss(estimate[sample].to(device), pairs.pair_dist[sample].to(device))
        loss = loss.detach().clone()
        self._group.average([loss])
        is_last = moment.step + 1 == moment.steps
        is_checked = is_last or not self._backend.is_asynchronous
        if is_checked and not math.isfinite(loss + self._table.sum() if is_last else loss):
            raise fault(self._objective, estimate, float(loss))
        return loss

    def state(self) -> State:
        state = optimizer_state(self._optimizer)
        if self._steepness is not None:
            state["steepness"] = self._steepness
        if self._objective.ranking is not None:
            for name, value in self._objective.ranking._state().items():
                state[name] = torch.stack(self._group.gather(value))
        return state

    def restore(self, state: State) -> None:
        restore_optimizer(self._optimizer, state)
        if "steepness" in state:
            self._steepness = state["steepness"].to(self._table)
        if self._objective.ranking is not None and "intruder" in state:
            self._objective.ranking._restore(state, self._group.rank)

    @contextmanager
    def _averaging(self, batches: list[Pairs]) -> Iterator[None]:
        """Average the ranks' tables. A round that moves few rows sends only those."""
        group, table = self._group, self._table
        ends = [pairs.pair_index for pairs in batches]
        may_be_sparse = group.size > 1 and self._objective.ranking is None and table.is_cpu
        if may_be_sparse and sum(group.gather(sum(map(torch.numel, ends)))) < len(table):
            with group.averaging_rows(table, torch.cat(ends, 1)):
                yield
        else:
            yield
            group.average([table])

    def _train_decoder(self, batches: list[Pairs], moment: Moment, mobility: float) -> Tensor:
        """Take a step on the decoder, with a sample of the round. Returns its steepness."""
        unit, device = self._objective.decoder.unit, self._table.device
        every = _spaced(len(batches[0].pair_dist), SAMPLE)
        ends = torch.cat([pairs.pair_index[:, every] for pairs in batches], 1).to(device)
        parts = [pairs.pair_dist[every].to(device) for pairs in batches]
        estimate, square = self._backend.linearize(ends, mobility)
        typical = _nonzero_median(parts[0] / unit)  # a few outliers can make the unit far larger
        steepness = _nonzero_median(square[:, : len(parts[0])] * (parts[0] > 0)) / typical.square()

        # The decoder feels the same capped forces as the points, so both minimise one loss.
        own = estimate.detach().split([len(part) for part in parts])
        forces = [
            pairs.weight * derivatives(self._objective, guess, true)
            for pairs, guess, true in zip(batches, own, parts, strict=True)
        ]
        true = torch.cat(parts)
        cap = (estimate.detach() - true).abs() / unit / (2 * moment.rate * typical.square())
        force = torch.cat(forces).clamp(-cap, cap).where(true > 0, 0)
        self._optimizer.zero_grad()
        if self._parameters:
            (force * estimate / unit).mean().backward(inputs=self._parameters)
        gradients = [p.grad for p in self._parameters if p.grad is not None]
        self._group.average([steepness, *gradients])
        total = steepness + sum(gradient.sum() for gradient in gradients)
        if not self._backend.is_asynchronous and not math.isfinite(total):
            raise fault(self._objective, estimate, float(self._objective.loss(own[0], parts[0])))

        self._optimizer.param_groups[0]["lr"] = _DECODER_RATE * (1 - moment.progress)
        self._optimizer.step()
        return steepness


class WorstCaseLearner(_FreeLearner):
    """Minimises the worst-case loss.

    Only the pairs whose estimates lie outside an interval around the truth move, by the share
    ``rate`` of the way to its edge. The interval widens or narrows so that ever fewer pairs lie
    outside it. The worst pairs are rare, and a round would seldom draw them again, so they are
    remembered.
    """

    def __init__(self, table: Tensor, objective: Objective, group: ProcessGroup) -> None:
        super().__init__(table, objective, group)
        self._width = _FIRST_WIDTH  # the largest abs(log(estimate / d)) within the interval
        self._worst = Pairs(torch.empty(2, 0, dtype=torch.long), torch.empty(0))

    def step(self, batches: list[Pairs], moment: Moment) -> Tensor:
        num_nodes = len(self._table)
        room = _REMEMBERED_PER_NODE * num_nodes
        settings = StepSettings(_UNLIMITED, 1.0, 1.0, math.exp(self._width), relaxation=moment.rate)

        candidates = [self._worst]
        shares_outside = []
        largest_miss = 0.0
        for batch in batches:
            pairs, miss = self._stepped(batch, settings)
            outside = np.flatnonzero(miss > self._width)
            candidates.append(picked(pairs, outside[:: len(outside) // room + 1]))
            shares_outside.append(len(outside) / max(len(miss), 1))
            largest_miss = max(largest_miss, float(miss.max(initial=0)))

        remembered = _distinct(
            joined(candidates), num_nodes, self._objective.decoder.space.directed
        )
        remembered, miss = self._stepped(remembered, settings)
        worst_first = torch.from_numpy(miss).topk(min(len(miss), room), sorted=False).indices
        self._worst = picked(remembered, worst_first)

        loss = torch.tensor(2 * largest_miss)
        share = torch.tensor(shares_outside).mean()
        self._group.average([loss, share, self._table])
        wanted = _FIRST_OUTSIDE * (_LAST_OUTSIDE / _FIRST_OUTSIDE) ** moment.progress
        change = _WIDTH_RANGE / moment.steps
        self._width *= math.exp(change if share > wanted else -change)
        return loss

    def state(self) -> State:
        state = {"width": torch.tensor(self._width, dtype=torch.float64)}
        for rank, pairs in enumerate(self._group.gather(self._worst)):
            state[f"worst.{rank}.pair_index"] = pairs.pair_index
            state[f"worst.{rank}.pair_dist"] = pairs.pair_dist
        return state

    def restore(self, state: State) -> None:
        self._width = float(state["width"])
        own = f"worst.{self._group.rank}"
        self._worst = Pairs(state[f"{own}.pair_index"], state[f"{own}.pair_dist"])

    def _stepped(self, pairs: Pairs, settings: StepSettings) -> tuple[Pairs, np.ndarray]:
        """The pairs in some order, and each one's abs(log(estimate / d)) before its step."""
        pairs, estimate = self._backend.step(pairs._replace(weight=1.0), settings)
        if not math.isfinite(estimate.sum()):
            raise fault(self._objective, estimate, math.nan)
        ratio = (estimate / pairs.pair_dist).clamp(min=1e-30)
        return pairs, ratio.log().abs().numpy()


def _nonzero_median(values: Tensor) -> Tensor:
    """The median of the values above 0, or 1 if there are none. A NaN makes it NaN.

    A mask would wait for a GPU, and ``nanmedian`` fails there under deterministic algorithms.
    """
    ordered = nn.functional.pad(values.flatten(), (1, 0)).sort().values  # never empty
    middle = len(ordered) - 1 - (ordered != 0).sum(0, keepdim=True) // 2
    median = ordered.gather(0, middle)[0]
    return median.where(median != 0, 1).where(~ordered[-1].isnan(), math.nan)


def _spaced(total: int, size: int) -> slice:
    """At least ``size`` evenly spaced places, if there are so many."""
    return slice(None, None, max(1, total // size))


def _distinct(pairs: Pairs, num_nodes: int, directed: bool) -> Pairs:
    """Each pair once, in an order that keeps a node's pairs apart."""
    first, second = pairs.pair_index if directed else pairs.pair_index.aminmax(dim=0)
    keys = hashing.priorities((first * num_nodes + second).numpy(), 0)
    return picked(pairs, np.unique(keys, return_index=True)[1])

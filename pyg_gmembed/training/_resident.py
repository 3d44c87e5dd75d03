"""Rounds that stay on a GPU. They copy nothing from or to the host, and never wait for it."""

import math

import torch
from torch import Tensor

from pyg_gmembed._kernels.steps.geometries import MixtureGeometry, NormedGeometry
from pyg_gmembed._sampling import Ladder, Pairs, PairSource
from pyg_gmembed._sampling.resident import ResidentBlocks
from pyg_gmembed._support.devices import runs_triton
from pyg_gmembed._support.state import State
from pyg_gmembed.spaces import Space
from pyg_gmembed.training import _steps
from pyg_gmembed.training._distributed import ProcessGroup
from pyg_gmembed.training._mean import DECODER_PERIOD, LAST_MOBILITY, SAMPLE, MeanLearner, spaced
from pyg_gmembed.training._objective import Objective, fault
from pyg_gmembed.training._points import Moment
from pyg_gmembed.training._ranking import ResidentRanking


def has_gpu_step(space: Space, device: torch.device) -> bool:
    geometry = space.compiled_geometry()
    is_univariate = isinstance(geometry, MixtureGeometry) and geometry.dim == 1
    return runs_triton(device) and (is_univariate or isinstance(geometry, NormedGeometry))


class ResidentLearner(MeanLearner):
    """A `MeanLearner` for the relative loss. A pair at distance 0 is padding here."""

    def __init__(self, table: Tensor, objective: Objective, group: ProcessGroup) -> None:
        super().__init__(table, objective, group)
        self._blocks = ResidentBlocks(table.device)
        self._slope: Tensor | None = None  # the steepness
        self._start_ranking()

    def draw(self, source: PairSource, step: int, size: int, group: ProcessGroup) -> list[Pairs]:
        if isinstance(source, Ladder) and type(source).draw is Ladder.draw:
            if source.scope.distances.num_nodes > len(self._table):
                raise ValueError("The ladder has more nodes than there are points.")
            return source.draw_with(self._blocks.scattered, step, size, group.rank, group.size)
        drawn = (
            _steps.checked(p, len(self._table)) for p in super().draw(source, step, size, group)
        )
        device = self._table.device
        return [
            p._replace(pair_index=p.pair_index.to(device), pair_dist=p.pair_dist.to(device))
            for p in drawn
        ]

    def step(self, batches: list[Pairs], moment: Moment) -> Tensor:
        self._mobility = LAST_MOBILITY**moment.progress
        if moment.step % DECODER_PERIOD == 0 or self._slope is None:
            self._train_decoder(batches, moment)
        rate = moment.rate * self._group.size
        estimates = [self._stepped(pairs, rate * pairs.weight)[0] for pairs in batches]
        if self._ranking is not None:
            for pairs, estimate in zip(batches, estimates, strict=True):
                self._ranking.notice(pairs, estimate)
            asked = moment.step, len(estimates[0]), self._group.rank
            corrections, weight = self._ranking.corrections(*asked, self._measured)
            self._stepped(corrections, rate * weight)

        sample = spaced(len(estimates[0]), 16 * SAMPLE)
        loss = self._objective.loss(estimates[0][sample], batches[0].pair_dist[sample])
        self._group.average([loss, self._table])
        if moment.step + 1 == moment.steps and not math.isfinite(loss + self._table.sum()):
            raise fault(self._objective, estimates[0], float(loss))
        return loss

    def state(self) -> State:
        self._steepness = 0.0 if self._slope is None else float(self._slope)
        if self._ranking is not None:
            self._ranking.write_back()
        return super().state()

    def restore(self, state: State) -> None:
        super().restore(state)
        self._slope = self._table.new_tensor(self._steepness) if self._steepness else None
        self._start_ranking()

    def _start_ranking(self) -> None:
        ranking = self._objective.ranking
        self._ranking = None if ranking is None else ResidentRanking(ranking, self._table.device)

    @torch.no_grad()
    def _stepped(self, pairs: Pairs, rate: float | Tensor | None) -> Tensor:
        """The estimates and squared gradients before the step. No ``rate`` means no step."""
        from pyg_gmembed._gpu.steps import step_pairs

        decoder = self._objective.decoder
        pace = decoder.unit if rate is None or self._slope is None else rate / self._slope
        numbers = torch.stack([decoder.unit, decoder.scale, decoder.alpha, pace]).float()
        moving = (False, False) if rate is None else (pairs.moves_sources, pairs.moves_targets)
        geometry = decoder.space.compiled_geometry(self._mobility)
        return step_pairs(self._table, geometry, numbers, *pairs[:2], moving)

    def _measured(self, ends: Tensor) -> Tensor:
        return self._stepped(Pairs(ends, self._table.new_ones(ends.size(1))), None)[0]

    def _train_decoder(self, batches: list[Pairs], moment: Moment) -> None:
        """As on the CPU. Only α learns in these spaces, and its gradient has a closed form."""
        unit = self._objective.decoder.unit
        every = spaced(len(batches[0].pair_dist), SAMPLE)
        parts = [Pairs(pairs.pair_index[:, every], pairs.pair_dist[every]) for pairs in batches]
        found = [self._stepped(part, None) for part in parts]
        typical = _positive_median(parts[0].pair_dist / unit)
        squares = found[0][1:] * (parts[0].pair_dist > 0)
        self._slope = _positive_median(squares.flatten()) / typical.square()

        pulls = []
        for pairs, part, own in zip(batches, parts, found, strict=True):
            estimate, true = own[0] / unit, part.pair_dist / unit
            cap = (estimate - true).abs() / (2 * moment.rate * typical.square())
            force = (pairs.weight * (estimate - true).sign() / true).clamp(-cap, cap)
            pulls.append((-force * estimate.xlogy(estimate)).where(true > 0, 0))
        for parameter in self._parameters:
            parameter.grad = torch.cat(pulls).mean()
        self._group.average(
            [self._slope, *(p.grad for p in self._parameters if p.grad is not None)]
        )
        self._step_decoder(moment)


def _positive_median(values: Tensor) -> Tensor:
    return values.where(values > 0, math.nan).nanmedian(0).values.nan_to_num(1.0)

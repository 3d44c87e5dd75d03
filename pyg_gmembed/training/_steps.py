"""The capped step, and its back ends: compiled, in batched torch, and in Triton on a GPU.

Each end of a pair takes a step of gradient descent, which is cut short where it alone would close
more than half of the gap between the estimate and the truth. So no step overshoots, and there is
no optimizer state. The compiled and the Triton kernels serve only built-in spaces and losses.
"""

import math
from typing import NamedTuple
from weakref import finalize

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels import step as capped
from pyg_gmembed._kernels.geometries import MixtureGeometry, NormedGeometry
from pyg_gmembed._support.checks import as_nodes
from pyg_gmembed._support.devices import runs_triton
from pyg_gmembed.distances.ladder import Ladder, PairSource, Sampler
from pyg_gmembed.distances.levels import Block, Pairs, picked
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.spaces import Space
from pyg_gmembed.training._objective import Objective, derivatives, step_kind

_BATCH = (2048, 1 << 18)  # the limits on how many pairs step at once in torch
_SHORT_RATE = 1e-3
_REPORTED = 2048  # pairs


class StepSettings(NamedTuple):
    """Each end changes a typical estimate by the share ``rate``, unless its cap is less."""

    rate: float
    steepness: float | Tensor  # the squared gradient of a typical estimate's logarithm
    mobility: float  # a factor on the steps of a mixture's weights
    tolerance: float = 1.0  # the factor by which an estimate may miss the truth, and not move
    relaxation: float = 1.0  # a factor on the cap


class Backend:
    """Steps on a table of raw numbers: compiled where that is possible, and else in torch.

    Pairs and estimates are on the CPU, wherever the table is.
    """

    is_asynchronous = False  # whether reading a number on the host would stall it

    def __init__(self, table: Tensor, objective: Objective) -> None:
        self.table = table
        self.pair_device = torch.device("cpu")
        self._sampler: Sampler | None = None
        self._objective = objective
        self._move = compiled_step if is_compiled(objective) else batched_step

    def draw(self, source: PairSource, step: int, size: int, rank: int, ranks: int) -> list[Pairs]:
        """A step's batches, ready for `step`."""
        if isinstance(source, Ladder) and type(source).draw is Ladder.draw:  # it needs no checks
            if source.scope.distances.num_nodes > len(self.table):
                raise ValueError("The ladder has more nodes than there are points.")
            return source.draw_with(self._sampler, step, size, rank, ranks)
        batches = source.draw(step, size, rank, ranks)
        return [_checked(pairs, len(self.table), self.pair_device) for pairs in batches]

    def step(self, pairs: Pairs, settings: StepSettings) -> tuple[Pairs, Tensor]:
        """Move the pairs' ends. Returns the pairs in some order, and their old estimates."""
        return self._move(self.table, self._objective, pairs, settings)

    def correct(self, pairs: Pairs, settings: StepSettings) -> None:
        """Step by the relative loss, whatever the objective's. A pair at distance 0 is padding."""
        relative = Objective(self._objective.decoder)
        self._move(self.table, relative, picked(pairs, pairs.pair_dist > 0), settings)

    def estimates(self, ends: Tensor) -> Tensor:
        """``[P]``: the estimates of ``[2, P]`` pairs, in their order."""
        unmoved = Pairs(ends, torch.ones(ends.size(1)), weight=0.0)
        return self.step(unmoved, StepSettings(0.0, 1.0, 1.0))[1]

    def linearize(self, ends: Tensor, mobility: float) -> tuple[Tensor, Tensor]:
        """Estimates that are differentiable in the decoder, and both ends' squared gradients."""
        decoder = self._objective.decoder
        rows = self.table[:, : decoder.space.num_floats].index_select(0, ends.flatten())
        estimate = estimates_of(decoder, rows.requires_grad_())
        gradient, direction = _directions(decoder, rows, estimate, mobility)
        return estimate, (gradient * direction).sum(1).view(2, -1)


class TritonBackend(Backend):
    """Steps by the relative loss that keep everything on a GPU, and never wait for it.

    Counting the usable pairs would be a wait, so the others stay in as padding, at distance 0.
    """

    is_asynchronous = True

    def __init__(self, table: Tensor, objective: Objective) -> None:
        super().__init__(table, objective)
        self.pair_device = table.device
        self._sampler = self._scattered
        self._generator = torch.Generator(table.device)
        self._blocks: dict[int, list[Tensor]] = {}

    def step(self, pairs: Pairs, settings: StepSettings) -> tuple[Pairs, Tensor]:
        rate = torch.as_tensor(settings.rate * pairs.weight / settings.steepness)
        return pairs, self._launch(pairs, rate, settings.mobility)[0]

    def correct(self, pairs: Pairs, settings: StepSettings) -> None:
        self.step(pairs, settings)

    def estimates(self, ends: Tensor) -> Tensor:
        return self.linearize(ends, 1.0)[0].detach()

    def linearize(self, ends: Tensor, mobility: float) -> tuple[Tensor, Tensor]:
        decoder = self._objective.decoder
        unmoved = Pairs(ends, self.table.new_ones(ends.size(1)), 0.0, False, False)
        found = self._launch(unmoved, self.table.new_zeros(()), mobility)
        exponent = decoder.alpha.detach() / decoder.alpha  # 1, with a gradient: only α learns here
        return decoder.unit * (found[0] / decoder.unit) ** exponent, found[1:]

    @torch.no_grad()
    def _launch(self, pairs: Pairs, rate: Tensor, mobility: float) -> Tensor:
        from pyg_gmembed._kernels.triton_step import step_pairs

        decoder = self._objective.decoder
        numbers = torch.stack([decoder.unit, decoder.scale, decoder.alpha, rate]).float()
        geometry = decoder.space.compiled_geometry(mobility)
        moving = pairs.moves_sources, pairs.moves_targets
        return step_pairs(self.table, geometry, numbers, pairs.pair_index, pairs.pair_dist, moving)

    def _scattered(self, block: Block, size: int, seed: int) -> Pairs:
        """`Block.scattered` on the device, which keeps a block for as long as its level does."""
        key, device = id(block.dist), self.table.device
        if key not in self._blocks:
            arrays = (torch.from_numpy(np.ascontiguousarray(array)) for array in block)
            self._blocks[key] = [array.to(device, copy=True) for array in arrays]
            finalize(block.dist, self._blocks.pop, key)
        sources, targets, row, dist = self._blocks[key]
        self._generator.manual_seed(seed)
        entry = torch.randint(dist.numel(), [size], generator=self._generator, device=device)
        s, t = entry // dist.size(1), entry % dist.size(1)
        ends = torch.stack([sources[s], targets[row[s], t].long().clamp(min=0)])
        return Pairs(ends, dist[s, t])


def backend_for(table: Tensor, objective: Objective) -> Backend:
    """The fastest back end that can minimise the objective."""
    decoder = objective.decoder
    is_standard = step_kind(objective.loss) == "relative" and decoder.has_standard_formula
    uses_triton = is_standard and has_gpu_step(decoder.space, table.device)
    return (TritonBackend if uses_triton else Backend)(table, objective)


def has_gpu_step(space: Space, device: torch.device) -> bool:
    """Whether Triton runs on the device, and has a kernel for the space."""
    geometry = space.compiled_geometry()
    is_univariate = isinstance(geometry, MixtureGeometry) and geometry.dim == 1
    return runs_triton(device) and (is_univariate or isinstance(geometry, NormedGeometry))


def is_compiled(objective: Objective) -> bool:
    decoder = objective.decoder
    has_step = step_kind(objective.loss) is not None and decoder.has_standard_formula
    return has_step and decoder.unit.is_cpu and decoder.space.compiled_geometry() is not None


def _checked(pairs: Pairs, num_nodes: int, device: torch.device) -> Pairs:
    """Validate a batch, as the kernels trust their input and its source may be a user's."""
    ends = as_nodes(pairs.pair_index, num_nodes, "pair_index")
    dist = pairs.pair_dist.detach().to("cpu", torch.float32).contiguous()
    if dist.dim() != 1 or ends.shape != (2, len(dist)):
        shapes = f"{list(ends.shape)} and {list(dist.shape)}"
        raise ValueError(f"Pairs have shapes [2, P] and [P], not {shapes}.")
    if len(dist):
        low, high = dist.aminmax()
        if not (low > 0 and high < math.inf):
            raise ValueError("Every 'pair_dist' must be positive and finite.")
    return pairs._replace(pair_index=ends.contiguous().to(device), pair_dist=dist.to(device))


def compiled_step(
    table: Tensor, objective: Objective, pairs: Pairs, settings: StepSettings
) -> tuple[Pairs, Tensor]:
    """Move the rows of a padded table with the numba kernel. See `Backend.step`."""
    decoder = objective.decoder
    geometry = decoder.space.compiled_geometry(settings.mobility)
    assert geometry is not None
    with torch.no_grad():
        form = float(decoder.unit), float(decoder.scale), float(decoder.alpha)
    rate = float(settings.rate * pairs.weight)
    limits = settings.tolerance, settings.relaxation
    moving = pairs.moves_sources, pairs.moves_targets
    numbers = capped.Settings(*form, rate, float(settings.steepness), *moving, *limits)
    arrays = pairs.pair_index.numpy(), pairs.pair_dist.numpy()
    found = capped.step_pairs(table.numpy(), geometry, numbers, *arrays, torch.get_num_threads())
    ends, dist, estimate = map(torch.from_numpy, found)
    return Pairs(ends, dist), estimate


def has_compiled_gradient(objective: Objective) -> bool:
    """Whether the compiled step follows the plain gradient of the loss, as in a flat space."""
    geometry = objective.decoder.space.compiled_geometry()
    is_flat = isinstance(geometry, NormedGeometry | MixtureGeometry)
    return is_flat and is_compiled(objective) and step_kind(objective.loss) == "relative"


def compiled_gradient(raw: Tensor, objective: Objective, pairs: Pairs) -> tuple[Tensor, Tensor]:
    """The gradient of the summed loss in ``raw``, and the estimates of the first few pairs.

    It is the way that a short step takes a copy: many times faster than the solver and autograd.
    The step's cap clips it for pairs that are very close, or nearly right.
    """
    table = torch.from_numpy(capped.new_table(*raw.shape))
    moved = table[:, : raw.size(1)].copy_(raw)
    estimate = Backend(table, objective).estimates(pairs.pair_index[:, :_REPORTED].contiguous())
    compiled_step(table, objective, pairs, StepSettings(_SHORT_RATE, 1.0, 1.0))
    return (raw - moved) / _SHORT_RATE, estimate


def batched_step(
    table: Tensor, objective: Objective, pairs: Pairs, settings: StepSettings
) -> tuple[Pairs, Tensor]:
    """Move the rows of a table on any device, for any space and loss. See `Backend.step`."""
    raw = table[:, : objective.decoder.space.num_floats]
    size = min(max(len(raw), _BATCH[0]), _BATCH[1])
    all_ends = pairs.pair_index.to(raw.device).split(size, 1)
    all_true = pairs.pair_dist.to(raw.device).split(size)
    settings = settings._replace(rate=settings.rate * pairs.weight)
    estimates = [
        _step_at_once(raw, objective, ends, true, settings, pairs)
        for ends, true in zip(all_ends, all_true, strict=True)
        if len(true)
    ]
    return pairs, torch.cat(estimates).cpu() if estimates else torch.empty(0)


def _step_at_once(
    raw: Tensor,
    objective: Objective,
    ends: Tensor,
    true: Tensor,
    settings: StepSettings,
    batch: Pairs,
) -> Tensor:
    decoder = objective.decoder
    nodes = ends.flatten()
    rows = raw.index_select(0, nodes)
    if settings.rate == 0:
        with torch.no_grad():
            return estimates_of(decoder, rows)

    estimate = estimates_of(decoder, rows.requires_grad_())
    gradient, direction = _directions(decoder, rows, estimate, settings.mobility)
    estimate = estimate.detach()
    descent = derivatives(objective, estimate, true).repeat(2) * (
        settings.rate / settings.steepness
    )
    goal = estimate.clamp(true / settings.tolerance, true * settings.tolerance)
    half_gap = ((estimate - goal).abs() * settings.relaxation / (2 * decoder.unit)).repeat(2)
    square = (gradient * direction).sum(1)
    cap = (half_gap / square).where(square > 0, 0)
    moves = direction * -descent.clamp(-cap, cap).unsqueeze(1)

    # A node's moves add up. Shorten the sum if, on average, it would overshoot that node's pairs.
    moving = slice(
        0 if batch.moves_sources else len(true), None if batch.moves_targets else len(true)
    )
    nodes, place = nodes[moving].unique(return_inverse=True)
    total = _summed(moves[moving], place, len(nodes))
    change = (gradient[moving] * total.index_select(0, place)).sum(1)
    sizes = _summed(torch.stack([half_gap[moving], change], 1).square(), place, len(nodes))
    allowed, made = sizes.split(1, 1)
    raw[nodes] += total * (allowed / made).sqrt().where(made > allowed, 1)
    return estimate


def _summed(rows: Tensor, place: Tensor, size: int) -> Tensor:
    total = rows.new_zeros(size, rows.size(1))
    if rows.is_cuda:  # there, only this one adds in a fixed order
        return total.index_put_((place,), rows, accumulate=True)
    return total.index_add_(0, place, rows)


def estimates_of(decoder: DistanceDecoder, rows: Tensor) -> Tensor:
    """The estimates between the first half of ``[2P, F]`` raw numbers and the second."""
    pair_index = torch.arange(len(rows), device=rows.device).view(2, -1)
    return decoder(decoder.space.project(rows), pair_index)


def _directions(
    decoder: DistanceDecoder, rows: Tensor, estimate: Tensor, mobility: float
) -> tuple[Tensor, Tensor]:
    """For each row: its estimate's gradient in the decoder's unit, and the direction of its step.

    The direction is the gradient in the space's own metric.
    """
    (gradient,) = torch.autograd.grad(estimate.sum() / decoder.unit, rows, retain_graph=True)
    with torch.no_grad():
        return gradient, decoder.space.step_direction(rows.detach(), gradient, mobility)

"""The capped step, compiled for the built-in spaces and in batched torch for everything else.

Each end of a pair takes a step of gradient descent, which is cut short where it alone would close
more than half of the gap between the estimate and the truth. So no step overshoots, and there is
no optimizer state. `pyg_gmembed._kernels.steps.capped` has the compiled one.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pyg_gmembed._kernels.steps import capped
from pyg_gmembed._kernels.steps.geometries import MixtureGeometry, NormedGeometry
from pyg_gmembed._sampling import Pairs
from pyg_gmembed._support.indices import as_nodes
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.training._objective import Objective, decoder_parameters, derivatives, step_kind

_BATCH = (2048, 1 << 18)  # the limits on how many pairs step at once in torch


class Pace(NamedTuple):
    """Each end changes a typical estimate by the share ``rate``, unless its cap is less."""

    rate: float
    steepness: float  # the squared gradient of a typical estimate's logarithm
    mobility: float  # a factor on the steps of a mixture's weights
    band: float = 1.0  # the factor by which an estimate may miss the truth, and not move
    relaxation: float = 1.0  # a factor on the cap


def shaping_parameters(objective: Objective) -> list[nn.Parameter]:
    """The decoder's parameters that learn beside free points.

    Where the points can grow instead, a scale that drifts would only upset the steps.
    """
    decoder = objective.decoder
    scales_freely = isinstance(decoder.space.compiled_geometry(), NormedGeometry | MixtureGeometry)
    held = decoder.log_scale if scales_freely else None
    return [p for p in decoder_parameters(objective) if p is not held]


def checked(pairs: Pairs, num_nodes: int) -> Pairs:
    """The kernel trusts its input, and a source of pairs may be a user's."""
    ends = as_nodes(pairs.pair_index, num_nodes, "pair_index")
    dist = pairs.pair_dist.detach().to("cpu", torch.float32).contiguous()
    if dist.dim() != 1 or ends.shape != (2, len(dist)):
        shapes = f"{list(ends.shape)} and {list(dist.shape)}"
        raise ValueError(f"Pairs have shapes [2, P] and [P], not {shapes}.")
    if len(dist):
        low, high = dist.aminmax()
        if not (low > 0 and high < math.inf):
            raise ValueError("Every 'pair_dist' must be positive and finite.")
    return pairs._replace(pair_index=ends.contiguous(), pair_dist=dist)


def is_compiled(objective: Objective) -> bool:
    decoder = objective.decoder
    has_step = step_kind(objective.loss) is not None and decoder.has_standard_formula
    return has_step and decoder.unit.is_cpu and decoder.space.compiled_geometry() is not None


def compiled_step(
    table: Tensor, objective: Objective, pairs: Pairs, pace: Pace
) -> tuple[Pairs, Tensor]:
    """Move the rows of a padded table. Returns the pairs in some order, and their old estimates."""
    decoder = objective.decoder
    geometry = decoder.space.compiled_geometry(pace.mobility)
    assert geometry is not None
    with torch.no_grad():
        form = float(decoder.unit), float(decoder.scale), float(decoder.alpha)
    rate = float(pace.rate * pairs.weight)
    limits = pace.band, pace.relaxation
    moving = pairs.moves_sources, pairs.moves_targets
    settings = capped.Settings(*form, rate, pace.steepness, *moving, *limits)
    arrays = pairs.pair_index.numpy(), pairs.pair_dist.numpy()
    found = capped.step_pairs(table.numpy(), geometry, settings, *arrays, torch.get_num_threads())
    ends, dist, estimate = map(torch.from_numpy, found)
    return Pairs(ends, dist), estimate


def batched_step(
    table: Tensor, objective: Objective, pairs: Pairs, pace: Pace
) -> tuple[Pairs, Tensor]:
    """The same on any device, for any space and loss."""
    raw = table[:, : objective.decoder.space.num_floats]
    size = min(max(len(raw), _BATCH[0]), _BATCH[1])
    all_ends = pairs.pair_index.to(raw.device).split(size, 1)
    all_true = pairs.pair_dist.to(raw.device).split(size)
    pace = pace._replace(rate=pace.rate * pairs.weight)
    estimates = [
        _step_at_once(raw, objective, ends, true, pace, pairs)
        for ends, true in zip(all_ends, all_true, strict=True)
        if len(true)
    ]
    return pairs, torch.cat(estimates).cpu() if estimates else torch.empty(0)


def _step_at_once(
    raw: Tensor, objective: Objective, ends: Tensor, true: Tensor, pace: Pace, batch: Pairs
) -> Tensor:
    decoder = objective.decoder
    nodes = ends.flatten()
    rows = raw.index_select(0, nodes)
    if pace.rate == 0:
        with torch.no_grad():
            return estimates_of(decoder, rows)

    estimate = estimates_of(decoder, rows.requires_grad_())
    gradient, direction = directions(decoder, rows, estimate, pace.mobility)
    estimate = estimate.detach()
    descent = derivatives(objective, estimate, true).repeat(2) * (pace.rate / pace.steepness)
    goal = estimate.clamp(true / pace.band, true * pace.band)
    half_gap = ((estimate - goal).abs() * pace.relaxation / (2 * decoder.unit)).repeat(2)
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


def directions(
    decoder: DistanceDecoder, rows: Tensor, estimate: Tensor, mobility: float
) -> tuple[Tensor, Tensor]:
    """For each row: its estimate's gradient in the decoder's unit, and the direction of its step.

    The direction is the gradient in the space's own metric.
    """
    (gradient,) = torch.autograd.grad(estimate.sum() / decoder.unit, rows, retain_graph=True)
    with torch.no_grad():
        return gradient, decoder.space.step_direction(rows.detach(), gradient, mobility)

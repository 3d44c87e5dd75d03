"""Keeping close nodes together while each node's point takes noisy steps of its own."""

from collections.abc import Callable

import torch
from torch import Tensor

from pyg_gmembed.distances._pairs import PairSampler
from pyg_gmembed.nn import DistanceDecoder

_LONGEST_STRIDE, _NEAR_SHARE = 0.04, 0.4  # of a typical distance, and of that between close nodes
_VERY_CLOSE = 0.025  # of a typical distance
_STRETCHES, _ROUNDS = (8, 4, 2.5, 2, 1.6, 1.3, 1.1), 30  # what edges may keep, stage by stage
_HARM = 1.02  # the most by which settling may multiply the error of uniform pairs


@torch.no_grad()
def strides(decoder: DistanceDecoder, raw: Tensor, near_distance: float, rate: float) -> Tensor:
    """For each column of ``raw``, the size of a step that does not tear close nodes apart.

    Columns differ widely: MW2 grows as the square root of a change in a weight. So each one's step
    shrinks until it moves a point by only a share of the distance between close nodes.
    """
    space, count, scale = decoder.space, raw.size(1), rate * decoder.scale
    allowed = _NEAR_SHARE * scale * (near_distance / decoder.unit) ** decoder.alpha
    stride, sample = (_LONGEST_STRIDE * scale).repeat(count), raw[:: len(raw) // 64 + 1]
    pairs = torch.arange(2 * len(sample), device=raw.device).view(2, -1)
    for column in range(count):
        for _ in range(40):
            moved = torch.cat([sample, sample])
            moved[len(sample) :, column] += stride[column]
            if not space.distance(space.project(moved), pairs).mean() > allowed:
                break
            stride[column] *= 0.7
    return stride


def damped(decoder: DistanceDecoder, estimate: Tensor, dist: Tensor) -> Tensor:
    """The same values, whose gradients stop growing as 1/d for very close pairs."""
    share = (dist.to(estimate.device) / (_VERY_CLOSE * decoder.unit)).clamp(max=1)
    return estimate.detach().lerp(estimate, share)


@torch.no_grad()
def settle(
    decoder: DistanceDecoder,
    raw: Tensor,
    sampler: PairSampler,
    edges: Tensor,
    far_error: Callable[[Tensor], float],
) -> Tensor:
    """Draw together the ends of very short edges that the steps' noise has pulled apart.

    Training sees each edge too seldom to do so. The most stretched go first. Past some point the
    excess only moves into other edges or far pairs, so a stage is kept only if it helps the edges
    and spares the ``far_error`` of the raw numbers. A reserved edge's length is not looked up.
    """
    limit = _VERY_CLOSE * float(decoder.unit)
    if sampler.near_distance > 4 * limit:
        return raw
    edges = edges[:, (edges[0] < edges[1]) & torch.from_numpy(sampler.allows(*edges.numpy()))]
    dist = sampler.distances.paired(edges).float()
    if not (is_short := dist < limit).any():
        return raw
    edges, dist = edges[:, is_short].to(raw.device), dist[is_short].to(raw.device)

    def edge_error(numbers: Tensor) -> Tensor:
        return (decoder(decoder.space.project(numbers), edges) / dist - 1)[dist > 0].abs().sum()

    ceiling, error = _HARM * far_error(raw), edge_error(raw)
    for stretch in _STRETCHES:
        shortened = _shorten(decoder, raw, edges, stretch * dist)
        new_error = edge_error(shortened)
        if far_error(shortened) > ceiling or new_error > error:
            break
        raw, error = shortened, new_error
    return raw


def _shorten(decoder: DistanceDecoder, raw: Tensor, edges: Tensor, allowed: Tensor) -> Tensor:
    for _ in range(_ROUNDS):
        estimate = decoder(decoder.space.project(raw), edges)
        if not (too_long := estimate > allowed).any():
            break
        (u, v), ratio = edges[:, too_long], 0.8 * (allowed / estimate)[too_long]
        # A distance may grow as the root of the difference between raw numbers.
        pull = (raw[v] - raw[u]) * (1 - ratio[:, None] ** (2 * decoder.alpha)) / 2
        total = torch.zeros_like(raw).index_add_(0, u, pull).index_add_(0, v, -pull)
        raw = raw + total / torch.cat([u, v]).bincount(minlength=len(raw)).clamp(min=1)[:, None]
    return raw

"""Keeping close nodes together while each node's point takes noisy steps of its own."""

import torch
from torch import Tensor

from pyg_gmembed.distances._pairs import PairSampler
from pyg_gmembed.nn import DistanceDecoder

_LONGEST_STRIDE, _NEAR_SHARE = 0.04, 0.4  # of a typical distance, and of that between close nodes
_VERY_CLOSE = 0.025  # of a typical distance
_SETTLING_ROUNDS = 300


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
    decoder: DistanceDecoder, raw: Tensor, start: Tensor, sampler: PairSampler, edges: Tensor
) -> Tensor:
    """Draw together the ends of very short edges that the steps' noise has pulled apart.

    Training sees each edge too seldom to do so, and the moves are too small to harm far pairs. An
    edge may keep its length, or the estimate that it had at the ``start``: asking for less would
    only push the excess into other edges. A reserved edge's length is not looked up.
    """
    limit = _VERY_CLOSE * float(decoder.unit)
    if sampler.near_distance > 4 * limit:
        return raw
    edges = edges[:, edges[0] < edges[1]]
    known = torch.from_numpy(sampler.allows(*edges.numpy()))
    dist = torch.zeros(len(known))
    dist[known] = sampler.distances.paired(edges[:, known]).float()
    edges = edges.to(raw.device)
    allowed = decoder(decoder.space.project(start), edges).maximum(dist.to(raw.device))
    edges, allowed = edges[:, allowed < limit], allowed[allowed < limit]
    for _ in range(_SETTLING_ROUNDS):
        estimate = decoder(decoder.space.project(raw), edges)
        if not (too_long := estimate > 1.05 * allowed).any():
            break
        (u, v), ratio = edges[:, too_long], 0.8 * (allowed / estimate)[too_long]
        # The ends' moves become alike. A distance may grow as the root of their difference.
        excess = 1 - ratio[:, None] ** (2 * decoder.alpha)
        pull = (raw[v] - start[v] - raw[u] + start[u]) * excess / 2
        total = torch.zeros_like(raw).index_add_(0, u, pull).index_add_(0, v, -pull)
        raw = raw + total / torch.cat([u, v]).bincount(minlength=len(raw)).clamp(min=1)[:, None]
    return raw

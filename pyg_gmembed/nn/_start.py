"""Linear maps with which an encoder starts from its landmarks."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_gmembed.spaces import Space

_NETWORK_SCALE = 0.3  # on its input and its output, which keeps Adam's steps from shaking points
_WEIGHT_SCALE = 0.1  # a further one on a mixture's weights, which pull close nodes apart
_FLATTENING = 0.15  # distances to landmarks overstate the longest axes
_LEAST_VARIANCE = 1e-4  # as a share of the largest
_SAMPLE = 1024


class LandmarkStart(NamedTuple):
    whitening: Tensor  # [L, L], in front of the network
    shortcut: Tensor  # [L, F], past it
    output_scale: Tensor  # [F], behind it


@torch.no_grad()
def landmark_start(x: Tensor, space: Space, spread_in_units: float) -> LandmarkStart:
    """For ``[N, L]`` centred landmark distances, which were divided by their spread."""
    assert space.flat_part is not None
    count, p = space.flat_part
    x = x.cpu()
    variance, axes = (part.flip(-1) for part in torch.linalg.eigh(x.T @ x / len(x)))
    variance = variance.clamp(min=_LEAST_VARIANCE * float(variance[0]) or 1.0)
    whitening = _NETWORK_SCALE * (axes * variance.rsqrt()) @ axes.T

    shortcut = x.new_zeros(x.size(1), space.num_floats)
    if p == math.inf:  # Fréchet's embedding
        shortcut[:, :count] = spread_in_units * torch.eye(x.size(1), count, device="cpu")
        if space.directed:  # the distance to a landmark falls along a path towards it
            shortcut[1::2] *= -1
    else:  # the principal components, mixed so that every coordinate has a share of each
        generator = torch.Generator().manual_seed(0)
        mixing = torch.linalg.qr(torch.randn(count, count, generator=generator, device="cpu"))[0]
        leading = (axes * variance**-_FLATTENING)[:, :count]
        shortcut[:, :count] = leading @ mixing[: leading.size(1)].to(x)
        rows = x[torch.randint(len(x), (2, _SAMPLE), generator=generator, device="cpu")]
        ends = torch.arange(2 * _SAMPLE, device="cpu").view(2, -1)
        small = 1e-2 * rows.flatten(0, 1) @ shortcut  # so that no components cross
        shortcut *= 1e-2 / (float(space.distance(space.project(small), ends).mean()) or 1.0)

    output_scale = x.new_full([space.num_floats], _NETWORK_SCALE)
    output_scale[count:] *= _WEIGHT_SCALE
    return LandmarkStart(whitening, shortcut, output_scale)

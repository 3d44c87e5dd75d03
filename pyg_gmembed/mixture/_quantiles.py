"""What the quantile function of a univariate mixture gives: the true W2, and vector features."""

import math

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed.mixture._gaussian_mixture import GaussianMixture

_CHUNK = 1 << 18  # quantiles solved at once


def quantile_features(p: GaussianMixture, num_quantiles: int = 32) -> Tensor:
    """Vectors whose Euclidean distances approach `w2` as they lengthen.

    They are the quantiles at evenly spaced levels, over √num_quantiles, so the order of the
    components does not matter. Vector components give each axis's quantiles, side by side.

    Args:
        p: Mixtures in a batch of any shape.
        num_quantiles: The number of levels.

    Returns:
        ``[*p.shape, p.dim * num_quantiles]``.

    >>> p = GaussianMixture([[1.0], [1.0]], [[0.0], [3.0]], [[1.0], [1.0]])
    >>> torch.dist(*quantile_features(p))
    tensor(3.)
    """
    if num_quantiles < 1:
        raise ValueError(f"'num_quantiles' must be at least 1, not {num_quantiles}.")
    mean, std = p._vectors.mT, p._deviations.mT
    marginals = GaussianMixture(p.weight.unsqueeze(-2).expand(mean.shape), mean, std).reshape(-1, 1)
    level = (torch.arange(num_quantiles, dtype=torch.float64) + 0.5) / num_quantiles
    rows = max(1, _CHUNK // num_quantiles)
    parts = [marginals[k : k + rows].icdf(level) for k in range(0, max(len(marginals), 1), rows)]
    return torch.cat(parts).view(*p.shape, p.dim * num_quantiles) / math.sqrt(num_quantiles)


def w2(p: GaussianMixture, q: GaussianMixture, squared: bool = False) -> Tensor:
    """The true 2-Wasserstein distance between paired univariate mixtures. It never exceeds `mw2`.

    The squared gap between the quantile functions is integrated by Gauss–Legendre quadrature, to
    about six digits, on pieces that end at every whole deviation from every mean. It is thousands
    of times slower than `mw2`.

    Args:
        p: Mixtures.
        q: Mixtures whose batch broadcasts with that of ``p``.
        squared: Whether to return the square.

    Returns:
        The distances, in the shape to which the batches broadcast.

    >>> p, q = GaussianMixture([1.0], [0.0], [1.0]), GaussianMixture([1.0], [3.0], [5.0])
    >>> round(w2(p, q).item(), 4)
    5.0
    """
    dtype = torch.promote_types(p.dtype, q.dtype)
    shape = torch.broadcast_shapes(p.shape, q.shape)
    device = p.device
    p, q = p.double()[..., None], q.double()[..., None]
    steps = torch.arange(-7.0, 8.0, device=p.device)
    ends = [p.mean.new_tensor([0.0, 1.0]).expand(*shape, 2)]
    for mixture in (p, q):
        _, mean, std = mixture[..., 0]._scalars("w2")
        marks = (mean.unsqueeze(-1) + std.unsqueeze(-1) * steps).flatten(-2)
        below = mean.detach().nextafter(mean.new_tensor(-math.inf))  # the foot of a point mass
        ends.append(mixture.cdf(torch.cat([marks, below], -1)).expand(*shape, -1))
    edge = torch.cat(ends, -1).sort(-1).values.unsqueeze(-1)

    node, weight = (edge.new_tensor(a / 2) for a in np.polynomial.legendre.leggauss(8))
    width = edge.diff(dim=-2)
    level = (edge[..., :-1, :] + width * (node + 0.5)).flatten(-2).clamp(1e-16, 1 - 1e-16)
    value = ((p.icdf(level) - q.icdf(level)).square() * (width * weight).flatten(-2)).sum(-1)
    if not squared:
        value = torch.where(value == 0, 0, torch.where(value == 0, 1, value).sqrt())
    return value.to(dtype).to(device)

"""Distribution functions of univariate mixtures, on tensors whose last axis is the components."""

import math

import torch
from torch import Tensor

from pyg_gmembed._kernels.quantile import quantiles
from pyg_gmembed._support.precision import to_float64

LOG_ROOT_TAU = 0.5 * math.log(math.tau)


def cdf(weight: Tensor, mean: Tensor, std: Tensor, value: Tensor) -> Tensor:
    gap = value.unsqueeze(-1) - mean
    smooth = 0.5 * torch.erfc(-gap / (torch.where(std > 0, std, 1) * math.sqrt(2)))
    return (weight * torch.where(std == 0, gap >= 0, smooth + 0 * std)).sum(-1)


def icdf(weight: Tensor, mean: Tensor, std: Tensor, level: Tensor) -> Tensor:
    """Solve outside autograd, then attach the gradient that the implicit function theorem gives."""
    if ((level < 0) | (level > 1)).any():
        raise ValueError("Quantile levels must lie between 0 and 1.")
    dtype, device = mean.dtype, mean.device
    tensors = [to_float64(t) for t in (weight, mean, std, level.unsqueeze(-1))]
    weight, mean, std, level = torch.broadcast_tensors(*tensors)
    level = level[..., 0]
    count = weight.size(-1)
    weight = weight / weight.sum(-1, keepdim=True)
    with torch.no_grad():
        # A point mass becomes a bump a few hundred floats wide, so that it has a density.
        width = std.maximum(1e-13 * (mean.abs() + std).amax(-1, keepdim=True)).clamp(min=1e-150)
        rows = [t.reshape(-1, count).cpu().contiguous().numpy() for t in (weight, mean, width)]
        levels = level.reshape(-1).cpu().contiguous().numpy()
        roots = quantiles(rows[0], rows[1], rows[2], levels, torch.get_num_threads())
        root = torch.from_numpy(roots).to(mean.device).view(level.shape)
    if not (torch.is_grad_enabled() and any(t.requires_grad for t in tensors)):
        return root.to(dtype).to(device)

    with torch.no_grad():
        z = ((root.unsqueeze(-1) - mean) / width).clamp(-1e6, 1e6)
        log_density = weight.log() - z * z / 2 - width.log() - LOG_ROOT_TAU
        share = log_density.softmax(-1)
        spacing = (-log_density.logsumexp(-1)).clamp(max=60).exp()
        below = torch.special.ndtr(z)
    move = (share * (mean + z * std)).sum(-1) + spacing * (level - (weight * below).sum(-1))
    return (root + (move - move.detach())).to(dtype).to(device)

"""Classical multidimensional scaling from a few landmarks."""

import torch
from torch import Tensor, nn


def classical_scaling(
    table: Tensor,
    num_axes: int,
    power: float = 2.0,
    tie_break: float = 1e-8,
    by_position: bool = True,
) -> tuple[Tensor, Tensor]:
    """Coordinates whose squared Euclidean distances follow the true ones to the ``power``.

    The longest axis comes first, and those that a graph lacks are 0.

    Args:
        table: ``[G, N, L]`` float64 landmark distances of G graphs, padded with −1.
        num_axes: A.
        power: 2 suits flat graphs, and 1 suits trees but needs many more axes.
        tie_break: How unequally nodes count. Saved encoders rely on the value that they pass.
        by_position: Whether a node's weight follows its row's place, or else its row's values.

    Returns:
        The nodes' coordinates ``[G, N, A]``, and the landmarks' ``[G, L, A]``.
    """
    known = table >= 0
    product = -table.clamp(min=0).pow(power) / 2
    for axis in (1, 2):
        mean = product.sum(axis, keepdim=True) / known.sum(axis, keepdim=True).clamp(min=1)
        product = (product - mean) * known

    # Unequal weights settle equal variances and the axes' signs.
    position = torch.arange(table.size(1), dtype=table.dtype, device=table.device)
    phase = (position + 1).square()
    if not by_position:
        column = torch.arange(table.size(2), dtype=table.dtype, device=table.device)
        phase = (table.clamp(min=0) * (column + 2).sqrt() * 7).sum(2)
    weight = (known.any(2) * (1 + tie_break * phase.sin())).unsqueeze(-1)
    weight = weight / weight.sum(1, keepdim=True).clamp(min=1)
    variance, axes = torch.linalg.eigh(product.mT @ (weight * product))
    variance = variance.flip(-1)[:, None, :num_axes]
    axes = axes.flip(-1)[..., :num_axes]
    num_landmarks = known.any(1).sum(-1)[:, None, None]
    reach = (variance.clamp(min=1e-300) * num_landmarks).pow(0.25)
    is_real = variance > 1e-8 * variance[..., :1].clamp(min=1e-300)  # the others are rounding
    node = product @ axes / reach.clamp(min=1e-75)
    sign = (weight * node**3).sum(1, keepdim=True).sign() * is_real
    padding = (0, num_axes - axes.size(-1))
    return nn.functional.pad(node * sign, padding), nn.functional.pad(axes * reach * sign, padding)

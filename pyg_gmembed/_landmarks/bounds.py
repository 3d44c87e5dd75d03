"""Certain bounds on true distances, from the triangle inequality."""

import torch
from torch import Tensor

WIDENING = 2.0**-21  # covers the rounding of two float32 entries and of the result


def row_bounds(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """The lower and upper bounds between the nodes of landmark rows that broadcast."""
    a, b = first.float(), second.float()
    unknown = a.minimum(b) < 0
    total = a + b
    slack = total * WIDENING if first.is_floating_point() else 0.0
    lower = ((a - b).abs() - slack).masked_fill_(unknown, 0).amax(-1)
    return lower, (total + slack).masked_fill_(unknown, torch.inf).amin(-1)

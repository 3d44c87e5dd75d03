"""Layers with given weights."""

import math
from typing import Any

import torch
from torch import nn


def linear(weight: Any, bias: Any = 0.0) -> nn.Linear:
    weight = torch.as_tensor(weight, dtype=torch.float64)
    layer = nn.utils.skip_init(nn.Linear, weight.size(1), weight.size(0), dtype=torch.float64)
    with torch.no_grad():
        layer.weight.copy_(weight)
        layer.bias.copy_(torch.as_tensor(bias, dtype=torch.float64))
    return layer.requires_grad_(False)


def check_radius(radius: float) -> None:
    if not 0 < radius < math.inf:
        raise ValueError(f"'radius' must be positive and finite, not {radius}.")

"""Layers whose first weights come from a generator of the caller's."""

import math
from itertools import pairwise

import torch
from torch import nn


class Linear(nn.Linear):
    """A linear layer that draws from ``generator`` what torch's own draws from the global one."""

    def __init__(
        self, inputs: int, outputs: int, generator: torch.Generator | None, bias: bool = True
    ) -> None:
        self._generator = generator
        super().__init__(inputs, outputs, bias)
        self._generator = None

    def reset_parameters(self) -> None:
        nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5), generator=self._generator)
        if self.bias is not None:
            limit = 1 / math.sqrt(self.in_features)
            nn.init.uniform_(self.bias, -limit, limit, generator=self._generator)


def relu_network(sizes: list[int], generator: torch.Generator | None) -> nn.Sequential:
    """A ReLU network whose input, hidden layers and output have the widths ``sizes``."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [Linear(inputs, outputs, generator), nn.ReLU()]
    return nn.Sequential(*layers[:-1])

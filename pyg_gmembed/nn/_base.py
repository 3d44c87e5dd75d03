"""What the layers share: calibration by a table of landmark distances, and seeded weights."""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import nn


class Calibrated(nn.Module):
    """A module that trains badly unless its ``calibrate`` has been called, or a state loaded."""

    _is_calibrated = False

    @property
    def is_calibrated(self) -> bool:
        """Whether it has been calibrated, or has loaded the state of one that was."""
        return self._is_calibrated

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """A state has the key "uncalibrated" only while that holds."""
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if not self._is_calibrated:
            destination[prefix + "uncalibrated"] = torch.tensor(True)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        is_uncalibrated = state_dict.pop(prefix + "uncalibrated", False)
        if any(prefix + name in state_dict for name in self._buffers):
            self._is_calibrated = is_uncalibrated is False
        super()._load_from_state_dict(state_dict, prefix, *rest)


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

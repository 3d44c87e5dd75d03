"""Float64 on devices that lack it."""

import torch
from torch import Tensor

_WITHOUT_FLOAT64 = ("mps",)


def float64_device(device: torch.device) -> torch.device:
    """Where to compute in float64 for tensors on ``device``."""
    return torch.device("cpu") if device.type in _WITHOUT_FLOAT64 else device


def to_float64(tensor: Tensor) -> Tensor:
    """The same numbers in float64, on the same device if it has that type."""
    return tensor.to(float64_device(tensor.device)).double()

"""Training in float32, whatever the caller's own settings are."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor


@contextmanager
def float32_arithmetic() -> Iterator[None]:
    """Switch off autocast, which blurs near pairs, and a default dtype that no kernel takes."""
    with ExitStack() as stack:
        for device_type in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        yield


_WITHOUT_FLOAT64 = ("mps",)


def float64_device(device: torch.device) -> torch.device:
    """Where to compute in float64 for tensors on ``device``."""
    return torch.device("cpu") if device.type in _WITHOUT_FLOAT64 else device


def to_float64(tensor: Tensor) -> Tensor:
    """The same numbers in float64, on the same device if it has that type."""
    return tensor.to(float64_device(tensor.device)).double()

"""Starting a kernel on the device of its tensors."""

from contextlib import nullcontext
from typing import Any

import torch
import triton
from torch import Tensor


def launch(kernel: Any, count: int, first: Tensor, /, *arguments: Any, **constants: Any) -> None:
    """One program for each ``BLOCK`` of ``count`` items, on that device's current stream."""
    if count:
        with torch.cuda.device(first.device) if first.is_cuda else nullcontext():
            kernel[(triton.cdiv(count, constants["BLOCK"]),)](first, *arguments, **constants)

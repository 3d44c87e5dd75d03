"""Checks of arguments. Neither the compiler nor `torch.func` can trace those of values."""

from collections.abc import Sized
from operator import index
from typing import SupportsIndex

import torch
from torch import Tensor


def is_transformed() -> bool:
    """Whether a `torch.func` transform, such as `vmap` or `grad`, is running."""
    return torch._C._are_functorch_transforms_active()


def can_read_values() -> bool:
    return not (torch.compiler.is_compiling() or is_transformed())


def check_pairs(pair_index: Tensor, points: Sized) -> None:
    """Indexing would count −1 from the end, and a cast would take 1.7 for 1."""
    if pair_index.dim() != 2 or len(pair_index) != 2:
        raise ValueError(f"'pair_index' must have shape [2, P], not {list(pair_index.shape)}.")
    if (pair_index.is_floating_point() or pair_index.dtype == torch.bool) and pair_index.numel():
        raise TypeError(f"'pair_index' must hold whole numbers, not {pair_index.dtype}.")
    if can_read_values() and pair_index.numel():  # `len` would fix the size of an exported model
        num_points = len(points)
        low, high = map(int, pair_index.aminmax())
        if low < 0 or high >= num_points:
            culprit = low if low < 0 else high
            raise IndexError(f"A pair names point {culprit}, but there are {num_points} points.")


def as_count(value: SupportsIndex, name: str, least: int = 1) -> int:
    """A Python integer. NumPy's overflow, and JSON, torch and networkx refuse them."""
    if isinstance(value, bool) or not isinstance(value, SupportsIndex) or index(value) < least:
        raise ValueError(f"'{name}' must be a whole number of at least {least}, not {value!r}.")
    return index(value)


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        as_count(size, name)


def as_seed(seed: SupportsIndex) -> int:
    """A seed that torch, NumPy and the kernels all take."""
    return index(seed) % 2**63


def check_devices(*tensors: Tensor) -> None:
    """A kernel would take another device's address for one of its own."""
    if any(tensor.device != tensors[0].device for tensor in tensors):
        devices = " and ".join(sorted({str(tensor.device) for tensor in tensors}))
        raise ValueError(f"The mixtures and their pairs must be on one device, not on {devices}.")

"""Checks of arguments, and node indices in their checked form.

Neither the compiler nor `torch.func` can trace the checks of values.
"""

from collections.abc import Sized
from operator import index
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

Nodes: TypeAlias = Any
"""A tensor of indices, or ids or names in any shape, or a mask where that is allowed."""

Numbers = ArrayLike | Tensor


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


def _as_tensor(nodes: Nodes, name: str) -> Tensor:
    try:
        if hasattr(nodes, "__array__") and not isinstance(nodes, Tensor):
            nodes = np.array(nodes)  # torch would look a column's rows up by label
        return torch.as_tensor(nodes).cpu()
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"'{name}' must hold node indices, not names or other objects.") from None


def as_nodes(nodes: Nodes, num_nodes: int, name: str) -> Tensor:
    """Checked node indices, on the CPU."""
    index = _as_tensor(nodes, name)
    if index.numel() == 0:
        return index.long()
    if index.is_floating_point() or index.dtype == torch.bool:
        raise TypeError(f"'{name}' must hold whole numbers, not {index.dtype}.")
    index = index.long()
    low, high = map(int, index.aminmax())
    if low < 0 or high >= num_nodes:
        culprit = low if low < 0 else high
        raise IndexError(f"'{name}' names node {culprit}, but there are {num_nodes} nodes.")
    return index


def as_pairs(pairs: Nodes, num_nodes: int, name: str) -> Tensor:
    """Checked ``[2, P]`` node indices, on the CPU."""
    ends = as_nodes(pairs, num_nodes, name)
    if ends.dim() != 2 or len(ends) != 2:
        hint = " Transpose it." if ends.shape[1:] == (2,) else ""
        raise ValueError(f"'{name}' must have shape [2, P], not {list(ends.shape)}.{hint}")
    return ends


def as_float64(values: Numbers) -> Tensor:
    """Numbers on the CPU. Those of a list are not rounded to float32 on the way."""
    if isinstance(values, Tensor):
        return values.detach().cpu().double()
    return torch.from_numpy(np.array(values, dtype=np.float64))


def as_mask(nodes: Nodes, num_nodes: int, name: str) -> Tensor:
    """A checked mask, from node indices, from booleans, or from a 0 or 1 for each node."""
    given = _as_tensor(nodes, name)
    is_binary = given.shape == (num_nodes,) and bool(((given == 0) | (given == 1)).all())
    if given.dtype == torch.bool or (is_binary and num_nodes > 2):  # [0, 1] names two nodes
        if given.shape != (num_nodes,):
            raise ValueError(f"The mask '{name}' has shape {list(given.shape)}, not [{num_nodes}].")
        return given.bool()
    index = as_nodes(given, num_nodes, name).reshape(-1)
    return torch.zeros(num_nodes, dtype=torch.bool).index_fill_(0, index, True)


class Groups(NamedTuple):
    """Nodes sorted by component. Component c is ``members[starts[c]:starts[c + 1]]``."""

    members: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, component: np.ndarray) -> "Groups":
        starts = np.concatenate([[0], np.bincount(component).cumsum()])
        return cls(component.argsort(kind="stable"), starts)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

"""From what a user passes to checked tensors on the CPU."""

from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

Nodes: TypeAlias = Any
"""A tensor of indices, or ids or names in any shape, or a mask where that is allowed."""

Numbers = ArrayLike | Tensor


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

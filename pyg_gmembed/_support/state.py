"""Flat dicts of tensors, as a file holds them, and arrays that travel as tensors."""

import zlib
from collections.abc import Iterable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

State = dict[str, Tensor]
_Value = TypeVar("_Value")


def prefixed(prefix: str, state: dict[str, _Value]) -> dict[str, _Value]:
    return {f"{prefix}.{name}": value for name, value in state.items()}


def under(prefix: str, state: dict[str, _Value]) -> dict[str, _Value]:
    """The inverse of `prefixed`."""
    start = f"{prefix}."
    return {k.removeprefix(start): value for k, value in state.items() if k.startswith(start)}


def checksum(tensors: Iterable[Tensor]) -> int:
    total = 0
    for tensor in tensors:
        flat = tensor.detach().cpu().to_dense().contiguous().view(-1)
        total = zlib.crc32(flat.view(torch.uint8).numpy().data, total)
    return total


class SharedArrays:
    """An object whose arrays reach spawned workers in shared memory. Its caches stay behind.

    The arrays travel as tensors. That moves a tensor's storage, so no array is a view of one.
    """

    @cached_property
    def _tensors(self) -> dict[str, tuple[Tensor, str]]:
        return {
            name: (torch.from_numpy(array.view(f"i{array.itemsize}")), array.dtype.str)
            for name, array in vars(self).items()
            if isinstance(array, np.ndarray)
        }

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, tuple[Tensor, str]]]:
        tensors = self._tensors
        others = (name for name in vars(self) if not (name in tensors or hasattr(type(self), name)))
        return {name: vars(self)[name] for name in others}, tensors

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, tuple[Tensor, str]]]) -> None:
        others, tensors = state
        arrays = {name: tensor.numpy().view(dtype) for name, (tensor, dtype) in tensors.items()}
        vars(self).update(others, **arrays)

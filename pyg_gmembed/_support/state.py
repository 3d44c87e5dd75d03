"""Flat dicts of tensors, as a file holds them."""

import zlib
from collections.abc import Iterable
from typing import TypeVar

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

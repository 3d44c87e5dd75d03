"""Flat dicts of tensors, as a file holds them."""

from typing import TypeVar

from torch import Tensor

State = dict[str, Tensor]
_Value = TypeVar("_Value")


def prefixed(prefix: str, state: dict[str, _Value]) -> dict[str, _Value]:
    return {f"{prefix}.{name}": value for name, value in state.items()}


def under(prefix: str, state: dict[str, _Value]) -> dict[str, _Value]:
    """The inverse of `prefixed`."""
    start = f"{prefix}."
    return {k.removeprefix(start): value for k, value in state.items() if k.startswith(start)}

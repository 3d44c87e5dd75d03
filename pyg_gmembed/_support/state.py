"""Flat dicts of tensors, as a file holds them."""

from torch import Tensor

State = dict[str, Tensor]


def prefixed(prefix: str, state: State) -> State:
    return {f"{prefix}.{name}": value for name, value in state.items()}


def under(prefix: str, state: State) -> State:
    """The inverse of `prefixed`."""
    start = f"{prefix}."
    return {k.removeprefix(start): value for k, value in state.items() if k.startswith(start)}

"""The transport operator under `torch.func` and forward-mode autograd, which operators lack.

Each pair gets its own copy of its mixtures. Its distance then has one gradient in each input, which
serves both modes, and `vmap` only makes the list of pairs longer.
"""

from typing import Any, NoReturn

import torch
from torch import Tensor

from pyg_gmembed.mixture._operator import Four, transport, transport_backward


def transformed_transport(tables: tuple[Tensor, ...], index: Tensor, *settings: Any) -> Four:
    """What `transport` gives for the same arguments, with its derivatives kept."""
    sides = (index[0], index[0], index[1], index[1])
    paired = [table.index_select(0, side) for table, side in zip(tables, sides, strict=True)]
    return _PairedTransport.apply(settings, *paired)[:4]


class _PairedTransport(torch.autograd.Function):
    """Its outputs are those of `transport`, then the distances' gradient in each of its inputs."""

    @staticmethod
    def forward(settings: tuple[Any, ...], *tables: Tensor) -> tuple[Tensor, ...]:
        index = torch.arange(len(tables[0]), device=tables[0].device).expand(2, -1)
        value, *derivatives = transport(*tables, index, *settings, True)
        ones = torch.ones_like(value)
        gradients = transport_backward(ones, tables[1], tables[3], index, *derivatives, settings[0])
        return value, *derivatives, *gradients

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        ctx.mark_non_differentiable(*output[1:])
        ctx.save_for_backward(output[0], *output[4:])
        ctx.save_for_forward(output[0], *output[4:])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(torch.einsum("p,p...->p...", upstream, g) for g in _gradients(ctx))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor) -> tuple[Any, ...]:
        pairs = zip(_gradients(ctx), tangents, strict=True)
        return sum((g * tangent).flatten(1).sum(1) for g, tangent in pairs), *[None] * 7

    @staticmethod
    def vmap(info: Any, in_dims: Any, settings: tuple[Any, ...], *tables: Tensor) -> Any:
        stacked = [
            table.expand(info.batch_size, *table.shape) if dim is None else table.movedim(dim, 0)
            for table, dim in zip(tables, in_dims[1:], strict=True)
        ]
        outputs = _PairedTransport.apply(settings, *(table.flatten(0, 1) for table in stacked))
        return tuple(out.unflatten(0, stacked[0].shape[:2]) for out in outputs), (0,) * 8


def _gradients(ctx: Any) -> list[Tensor]:
    value, *gradients = ctx.saved_tensors
    return [_FirstDerivative.apply(gradient, value) for gradient in gradients]


class _FirstDerivative(torch.autograd.Function):
    """Ties a gradient to its value, so that its own derivative is an error and not 0."""

    generate_vmap_rule = True

    @staticmethod
    def forward(gradient: Tensor, value: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        """There is nothing to save."""

    @staticmethod
    def backward(ctx: Any, *_: Any) -> NoReturn:
        raise RuntimeError("Transport distances can be differentiated only once.")

    jvp = backward

"""Getting a bias into torch's attention layers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@contextmanager
def biased(model: nn.Module, bias: Tensor) -> Iterator[None]:
    """Add ``[B, H, N, N]`` to the scores of every ``MultiheadAttention`` in a model."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.MultiheadAttention)]
    if not layers:
        raise ValueError("The model has no MultiheadAttention, so a bias has no place in it.")

    def with_bias(layer: nn.MultiheadAttention, args: Any, kwargs: Any) -> Any:
        query = args[0] if layer.batch_first else args[0].transpose(0, 1)
        expected = [len(query), layer.num_heads, query.size(1), query.size(1)]
        if list(bias.shape) != expected or kwargs.get("attn_mask") is not None:
            raise ValueError(
                f"A layer needs a bias of shape {expected} and no mask of its own. The bias "
                f"has shape {list(bias.shape)}."
            )
        mask = bias.to(query.dtype)
        if (padding := kwargs.get("key_padding_mask")) is not None:
            if padding.dtype == torch.bool:
                padding = mask.new_zeros(padding.shape).masked_fill(padding, -torch.inf)
            is_self = torch.eye(query.size(1), dtype=torch.bool, device=mask.device)
            mask = mask.where(is_self, mask + padding[:, None, None])  # no row is left empty
        return args, kwargs | {"attn_mask": mask.flatten(0, 1), "key_padding_mask": None}

    with ExitStack() as undo:
        for layer in layers:
            undo.enter_context(layer.register_forward_pre_hook(with_bias, with_kwargs=True))
        for stack in model.modules():
            if isinstance(stack, nn.TransformerEncoder):  # nested tensors take no mask
                undo.callback(setattr, stack, "use_nested_tensor", stack.use_nested_tensor)
                stack.use_nested_tensor = False
        yield


class AdditiveMask(Tensor):
    """In evaluation, the fast path of ``TransformerEncoderLayer`` masks every entry that is not 0.

    This tensor, and whatever is made of it before attention, has that one call add it instead.
    """

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if not any(word in name for word in ("transformer", "attention", "softmax")):
            return super().__torch_function__(func, types, args, kwargs)
        with torch._C.DisableTorchFunctionSubclass():
            own = _encoder_layer if name == "_transformer_encoder_layer_fwd" else func
            return own(*args, **kwargs or {})

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.clone()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(Tensor).__reduce_ex__(protocol)


def _encoder_layer(x: Tensor, width: int, num_heads: int, *rest: Any) -> Tensor:
    """With the arguments of ``torch._transformer_encoder_layer_fwd``."""
    project, output, (uses_gelu, norms_first, eps) = rest[:2], rest[2:4], rest[4:7]
    norms, hidden, last, mask = (rest[7:9], rest[9:11]), rest[11:13], rest[13:15], rest[15]

    def attend(x: Tensor) -> Tensor:
        heads = F.linear(x, *project).unflatten(-1, (3, num_heads, -1)).permute(2, 0, 3, 1, 4)
        seen = F.scaled_dot_product_attention(*heads, attn_mask=mask)  # type: ignore[misc]
        return F.linear(seen.transpose(1, 2).flatten(2), *output)

    def transform(x: Tensor) -> Tensor:
        return F.linear((F.gelu if uses_gelu else F.relu)(F.linear(x, *hidden)), *last)

    for block, (weight, bias) in zip((attend, transform), norms, strict=True):
        if norms_first:
            x = x + block(F.layer_norm(x, [width], weight, bias, eps))
        else:
            x = F.layer_norm(x + block(x), [width], weight, bias, eps)
    return x

"""Distances between nodes as a bias on attention, and its way into torch's attention layers."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.utils import to_dense_batch

from pyg_gmembed._support.checks import check_sizes
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.distances.adjacency import has_path
from pyg_gmembed.spaces import Points, Space


class DistanceBias(nn.Module):
    """A bias on the attention scores within each graph of a batch, from its nodes' points.

    With t = log(1 + distance), head h gets MLP(t)ₕ − slopeₕ · t. The slopes start at 4, 2, 1 and
    so on, so that the first head attends to close nodes and the last to the whole graph. In a
    directed space, the distance runs from the node that attends.

    Args:
        space: The space of the points, such as an encoder's ``space``.
        num_heads: The number of attention heads.
        hidden_channels: The width of the MLP.

    >>> from pyg_gmembed.spaces import Mixture
    >>> space = Mixture(3)
    >>> z, batch = space.project(torch.randn(5, 9)), torch.tensor([0, 0, 0, 1, 1])
    >>> DistanceBias(space, num_heads=4)(z, batch).shape
    torch.Size([2, 4, 3, 3])
    """

    def __init__(self, space: Space, num_heads: int, hidden_channels: int = 16) -> None:
        super().__init__()
        check_sizes(num_heads=num_heads, hidden_channels=hidden_channels)
        self.space = space
        self.slope = nn.Parameter(torch.empty(num_heads))
        self.hidden = nn.Linear(1, hidden_channels)
        self.output = nn.Linear(hidden_channels, num_heads, bias=False)  # softmax ignores a shift
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw new weights."""
        self.slope.copy_(_slopes(len(self.slope)))
        self.hidden.reset_parameters()
        self.output.reset_parameters()

    def forward(
        self, z: Points, batch: Tensor | Data | None = None, batch_size: int | None = None
    ) -> Tensor:
        """The bias, with nodes in the places that PyG's ``to_dense_batch`` gives them.

        Args:
            z: A point for each node.
            batch: The `Batch` or graph. Pairs that no path joins then get a learned constant. Or
                just each node's graph, in ascending order. By default there is one graph.
            batch_size: The number of graphs, if ``batch`` is a tensor and the last may be empty.

        Returns:
            ``[B, num_heads, N, N]``, for B graphs of at most N nodes. It is also the padding mask:
            −∞ keeps every node from attending to padding, which attends only to itself.
        """
        nodes = torch.arange(len(z), device=self.slope.device)
        distances = None
        if isinstance(batch, Data):
            distances = GraphDistances(batch, None, None if self.space.directed else False)
            batch, batch_size = batch.batch, getattr(batch, "num_graphs", None)
        is_sorted = batch is None or (batch.shape == nodes.shape and not (batch.diff() < 0).any())
        if not is_sorted or (distances is not None and distances.num_nodes != len(z)):
            raise ValueError(f"'batch' must hold {len(z)} points' graphs, in ascending order.")
        own = self._heads(self.slope.new_zeros(1))
        values = partial(self._values, z, distances)
        return _dense(self, values, own, (nodes, batch, batch_size), self.space.directed)

    def applied(
        self, model: nn.Module, z: Points, batch: Tensor | Data | None = None
    ) -> AbstractContextManager[None]:
        """A context in which the bias enters every ``MultiheadAttention`` of a model.

        That serves PyG's ``GPSConv``, which takes no mask, and torch's transformer layers.

        Args:
            model: A layer, or a module that has some.
            z: A point for each node.
            batch: As in `forward`.

        >>> from torch_geometric.nn import GPSConv
        >>> from pyg_gmembed.spaces import Normed
        >>> conv, x, no_edges = GPSConv(8, None, heads=2), torch.randn(5, 8), torch.empty(2, 0)
        >>> with DistanceBias(Normed(3), num_heads=2).applied(conv, torch.randn(5, 3)):
        ...     conv(x, no_edges).shape
        torch.Size([5, 8])
        """
        return _biased(model, self(z, batch))

    def _values(self, z: Points, distances: GraphDistances | None, ends: Tensor) -> Tensor:
        values = self._heads(self.space.distance(z, ends).to(self.slope.dtype))
        if distances is None:
            return values
        is_joined = has_path(ends.cpu(), distances.components(), distances.reachability)
        return values.where(is_joined.to(values.device).unsqueeze(1), self._without_path())

    def _heads(self, distance: Tensor) -> Tensor:
        log_distance = distance.log1p().unsqueeze(1)
        return self.output(self.hidden(log_distance).relu()) - self.slope * log_distance

    def _without_path(self) -> Tensor:
        """It starts as for a far pair, and the MLP learns it at an input that no distance gives."""
        return self.output(self.hidden(self.slope.new_full([1], -1)).relu()) - self.slope


class ShortestPathBias(nn.Module):
    """Graphormer's bias on attention (Ying et al., 2021): a number for each head and hop count.

    The hops are exact, and are searched for in each call. Head h starts at −slopeₕ · log(1 + hops),
    as in `DistanceBias`. Pairs that no path joins have a number of their own.

    Args:
        num_heads: The number of attention heads.
        max_hops: Farther pairs share this count's numbers.
        directed: Whether hops follow the edges' direction, from the node that attends. By default,
            as in `GraphDistances`.

    >>> path = Data(edge_index=torch.tensor([[0, 1], [1, 2]]), num_nodes=3)
    >>> ShortestPathBias(num_heads=4)(path)[0, 2, 0].neg().expm1().round().tolist()
    [0.0, 1.0, 2.0]
    """

    def __init__(self, num_heads: int, max_hops: int = 20, directed: bool | None = None) -> None:
        super().__init__()
        check_sizes(num_heads=num_heads, max_hops=max_hops)
        self.max_hops = max_hops
        self.directed = directed
        self.weight = nn.Parameter(torch.empty(max_hops + 2, num_heads))  # the last is for no path
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Go back to the start."""
        hops = torch.arange(len(self.weight))
        self.weight.copy_(-hops.log1p().outer(_slopes(self.weight.size(1))))

    def forward(self, batch: Data) -> Tensor:
        """``[B, num_heads, N, N]`` for a graph or a `Batch`, as `DistanceBias.forward` gives it."""
        if not isinstance(batch, Data):
            raise TypeError(f"'batch' must be a Data or a Batch, not a {type(batch).__name__}.")
        exact = GraphDistances(batch, None, self.directed)

        def values(ends: Tensor) -> Tensor:
            hops = exact.paired(ends)
            rows = hops.clamp(max=self.max_hops).long() + hops.isinf()
            return self.weight.index_select(0, rows.to(ends.device))

        nodes = torch.arange(exact.num_nodes, device=self.weight.device)
        graphs = nodes, batch.batch, getattr(batch, "num_graphs", None)
        return _dense(self, values, self.weight[0], graphs, exact.directed)

    def applied(self, model: nn.Module, batch: Data) -> AbstractContextManager[None]:
        """A context in which the bias enters a model's attention, as in `DistanceBias.applied`."""
        return _biased(model, self(batch))


def _slopes(num_heads: int) -> Tensor:
    return 4 * 0.5 ** torch.arange(num_heads)


def _dense(
    module: nn.Module,
    values_of: Callable[[Tensor], Tensor],
    own: Tensor,
    graphs: Any,
    directed: bool,
) -> Tensor:
    """``[B, H, N, N]`` from the ``[P, H]`` values of ``[2, P]`` pairs, and a node's ``own``."""
    nodes, batch, batch_size = graphs
    dense, is_node = to_dense_batch(nodes, batch, batch_size=batch_size)
    is_pair = is_node.unsqueeze(2) & is_node.unsqueeze(1)
    graph, row, column = is_pair.triu(1).nonzero().T
    ends = torch.stack([dense[graph, row], dense[graph, column]])

    values = values_of(ends)
    bias = values.new_full((*is_pair.shape, values.size(1)), -torch.inf)
    bias[graph, row, column] = values
    bias[graph, column, row] = values_of(ends.flip(0)) if directed else values
    place = torch.arange(dense.size(1), device=dense.device)
    bias[:, place, place] = own
    bias = bias.permute(0, 3, 1, 2).contiguous()
    may_take_fast_path = not (module.training and bias.requires_grad)
    if may_take_fast_path and not torch.compiler.is_compiling():
        return bias.as_subclass(_AdditiveMask)
    return bias


@contextmanager
def _biased(model: nn.Module, bias: Tensor) -> Iterator[None]:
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


class _AdditiveMask(Tensor):
    """A mask that ``TransformerEncoderLayer`` adds to its scores in evaluation too.

    That layer's fast path masks every entry that is not 0, so a plain bias gives NaN, and torch can
    turn it off only for the whole process. This tensor, and whatever is made of it before
    attention, replaces that one call.
    """

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if not any(word in name for word in ("transformer", "attention", "softmax")):
            return super().__torch_function__(func, types, args, kwargs)
        own = _encoder_layer if name == "_transformer_encoder_layer_fwd" else func
        named = {key: _plain(value) for key, value in (kwargs or {}).items()}
        return own(*map(_plain, args), **named)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.clone()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(Tensor).__reduce_ex__(protocol)


def _plain(value: Any) -> Any:
    return value.as_subclass(Tensor) if isinstance(value, _AdditiveMask) else value


def _encoder_layer(x: Tensor, width: int, num_heads: int, *rest: Any) -> Tensor:
    """An encoder layer with an additive mask, on the arguments of torch's fast path."""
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

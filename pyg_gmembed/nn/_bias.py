"""Distances between points as a bias on attention."""

from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.utils import to_dense_batch

from pyg_gmembed._graphs.reachability import has_path
from pyg_gmembed._support.checks import check_sizes
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.nn._attention import AdditiveMask, biased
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
        self.slope.copy_(4 * 0.5 ** torch.arange(len(self.slope)))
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
        dense, is_node = to_dense_batch(nodes, batch, batch_size=batch_size)
        is_pair = is_node.unsqueeze(2) & is_node.unsqueeze(1)
        graph, row, column = is_pair.triu(1).nonzero().T
        ends = torch.stack([dense[graph, row], dense[graph, column]])

        values = self._values(z, ends, distances)
        bias = values.new_full((*is_pair.shape, len(self.slope)), -torch.inf)
        bias[graph, row, column] = values
        if self.space.directed:
            values = self._values(z, ends.flip(0), distances)
        bias[graph, column, row] = values
        place = torch.arange(dense.size(1), device=dense.device)
        bias[:, place, place] = self._heads(self.slope.new_zeros(1))
        bias = bias.permute(0, 3, 1, 2).contiguous()
        may_take_fast_path = not (self.training and bias.requires_grad)
        return (
            bias.as_subclass(AdditiveMask)
            if may_take_fast_path and not torch.compiler.is_compiling()
            else bias
        )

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
        return biased(model, self(z, batch))

    def _values(self, z: Points, ends: Tensor, distances: GraphDistances | None) -> Tensor:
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

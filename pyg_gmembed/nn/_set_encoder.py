"""An encoder for many graphs, whose landmark columns mean nothing from one graph to the next."""

from typing import Self

import torch
from torch import Tensor, nn
from torch_geometric.utils import to_dense_batch

from pyg_gmembed._landmarks.sample import typical_distance
from pyg_gmembed._landmarks.scaling import classical_scaling
from pyg_gmembed._support.checks import check_sizes
from pyg_gmembed._support.precision import to_float64
from pyg_gmembed.nn._linear import Linear, relu_network
from pyg_gmembed.spaces import Points, Space


class LandmarkSetEncoder(nn.Module):
    """Encode whole graphs from any number of landmarks, in any order.

    Pooling over columns alone would give both ends of a path one point. So each graph first gets a
    frame of its own: the first ``num_axes`` axes of classical scaling on its landmark table, which
    place its nodes and its landmarks. A network then sees a node's place, and a mean over the
    landmarks of what it makes of each one's place and distance. Where the graph is symmetric, the
    numbering of its nodes breaks the tie.

    Args:
        space: Where the points live.
        hidden_channels: The width of what each landmark contributes.
        num_axes: The dimension of a graph's frame.
        generator: What the first weights are drawn from. By default, torch's own.

    >>> from pyg_gmembed.spaces import Mixture
    >>> path = torch.tensor([[0.0, 2.0], [1.0, 1.0], [2.0, 0.0]])
    >>> LandmarkSetEncoder(Mixture(5)).calibrate(path)(path)
    GaussianMixture(shape=[3], num_components=5, dim=1)
    """

    unit: Tensor

    def __init__(
        self,
        space: Space,
        hidden_channels: int = 64,
        num_axes: int = 8,
        *,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        check_sizes(hidden_channels=hidden_channels, num_axes=num_axes)
        self.space = space
        self.num_axes = num_axes
        self.landmark = Linear(num_axes + 2, hidden_channels, generator)
        sizes = [num_axes + hidden_channels, *[2 * hidden_channels] * 2, space.num_floats]
        self.network = relu_network(sizes, generator)
        self.shortcut = Linear(num_axes, space.num_floats, generator, bias=False)
        self.register_buffer("unit", torch.ones(()))

    def reset_parameters(self) -> None:
        """Draw new weights, and keep the calibration."""
        for module in self.modules():
            if isinstance(module, nn.Linear):
                module.reset_parameters()

    def calibrate(self, landmark_dist: Tensor) -> Self:
        """Set the unit of length, once, from a sample of the dataset's landmark distances."""
        self.unit.fill_(typical_distance(landmark_dist))
        return self

    def forward(self, landmark_dist: Tensor, batch: Tensor | None = None) -> Points:
        """A point for each row of ``landmark_dist``. ``batch`` gives each row's graph."""
        dist = landmark_dist.to(self.unit.dtype) / self.unit
        if len(dist) == 0:  # a graph without nodes has no frame
            return self.space.project(dist.new_empty(0, self.space.num_floats))
        known = landmark_dist >= 0
        batch = dist.new_zeros(len(dist), dtype=torch.long) if batch is None else batch
        exact = to_float64(dist.detach())
        graph, order = batch.to(exact.device).sort(stable=True)
        table, is_node = to_dense_batch(exact[order], graph, fill_value=-1.0)
        node, landmark = classical_scaling(table, self.num_axes, tie_break=1e-5)
        node = node[is_node][order.argsort()].to(dist.dtype).to(dist.device)
        landmark = landmark.to(dist.dtype).to(dist.device)
        towards = landmark[batch] - node.unsqueeze(1)
        excess = dist - towards.norm(dim=-1)  # what the frame misses
        seen = self.landmark(torch.cat([towards, dist[..., None], excess[..., None]], -1)).relu()
        pooled = (seen * known[..., None]).sum(1) / known.sum(1, keepdim=True).clamp(min=1)
        return self.space.project(self.shortcut(node) + self.network(torch.cat([node, pooled], -1)))

"""An encoder for many graphs, whose landmark columns mean nothing from one graph to the next."""

from typing import Self

import torch
from torch import Tensor, nn
from torch_geometric.utils import to_dense_batch

from pyg_gmembed._landmarks.sample import typical_distance
from pyg_gmembed._support.checks import check_sizes
from pyg_gmembed._support.precision import to_float64
from pyg_gmembed.nn._encoder import relu_network
from pyg_gmembed.spaces import Points, Space

_TIE_BREAK = 1e-5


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

    >>> from pyg_gmembed.spaces import Mixture
    >>> path = torch.tensor([[0.0, 2.0], [1.0, 1.0], [2.0, 0.0]])
    >>> LandmarkSetEncoder(Mixture(5)).calibrate(path)(path)
    GaussianMixture(shape=[3], num_components=5, dim=1)
    """

    unit: Tensor

    def __init__(self, space: Space, hidden_channels: int = 64, num_axes: int = 8) -> None:
        super().__init__()
        check_sizes(hidden_channels=hidden_channels, num_axes=num_axes)
        self.space = space
        self.num_axes = num_axes
        self.landmark = nn.Linear(num_axes + 2, hidden_channels)
        self.network = relu_network(
            num_axes + hidden_channels, 2 * hidden_channels, space.num_floats, 2
        )
        self.shortcut = nn.Linear(num_axes, space.num_floats, bias=False)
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
        node, landmark = _frames(exact[order], graph, self.num_axes)
        node = node[order.argsort()].to(dist.dtype).to(dist.device)
        landmark = landmark.to(dist.dtype).to(dist.device)
        towards = landmark[batch] - node.unsqueeze(1)
        excess = dist - towards.norm(dim=-1)  # what the frame misses
        seen = self.landmark(torch.cat([towards, dist[..., None], excess[..., None]], -1)).relu()
        pooled = (seen * known[..., None]).sum(1) / known.sum(1, keepdim=True).clamp(min=1)
        return self.space.project(self.shortcut(node) + self.network(torch.cat([node, pooled], -1)))


def _frames(dist: Tensor, batch: Tensor, num_axes: int) -> tuple[Tensor, Tensor]:
    """Coordinates of the nodes ``[N, A]`` and of each graph's landmarks ``[G, L, A]``."""
    table, is_node = to_dense_batch(dist, batch, fill_value=-1.0)
    known = table >= 0
    product = -table.square() / 2 * known
    for axis in (1, 2):
        mean = product.sum(axis, keepdim=True) / known.sum(axis, keepdim=True).clamp(min=1)
        product = (product - mean) * known

    # Nodes count a little unequally, which settles equal variances and the axes' signs.
    position = torch.arange(table.size(1), dtype=table.dtype, device=table.device)
    weight = (is_node * (1 + _TIE_BREAK * (position + 1).square().sin())).unsqueeze(-1)
    weight = weight / weight.sum(1, keepdim=True).clamp(min=1)
    power, axes = torch.linalg.eigh(product.mT @ (weight * product))
    power = power.flip(-1)[:, None, :num_axes]
    axes = axes.flip(-1)[..., :num_axes]
    landmarks = known.any(1).sum(-1)[:, None, None]
    reach = (power.clamp(min=1e-300) * landmarks).pow(0.25)
    kept = power > 1e-8 * power[..., :1].clamp(min=1e-300)
    node = product @ axes / reach.clamp(min=1e-75)
    sign = (weight * node**3).sum(1, keepdim=True).sign() * kept
    padding = (0, num_axes - axes.size(-1))
    node = nn.functional.pad(node * sign, padding)
    landmark = nn.functional.pad(axes * reach * sign, padding)
    return node[is_node], landmark

"""An encoder for many graphs, whose landmark columns mean nothing from one graph to the next."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from pyg_gmembed._landmarks.sample import typical_distance
from pyg_gmembed._landmarks.scaling import classical_scaling
from pyg_gmembed._support.checks import check_sizes
from pyg_gmembed._support.precision import to_float64
from pyg_gmembed.nn._linear import Linear, relu_network
from pyg_gmembed.spaces import Points, Space


class LandmarkSetEncoder(nn.Module):
    """Encode whole graphs from any number of landmarks, in any order.

    Pooling over columns alone would give both ends of a path one point. So each graph first gets
    coordinates for its nodes and landmarks: the first ``num_axes`` axes of classical scaling on its
    landmark table. A network then sees a node's coordinates, and a mean over the landmarks of what
    it makes of each one's coordinates and distance.

    Args:
        space: Where the points live.
        hidden_channels: The width of what each landmark contributes.
        num_axes: The number of those coordinates.
        ties: What turns the axes of a symmetric graph: the numbering of its nodes, or with
            ``"structure"`` the order of its landmarks, so that the numbering does not count.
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
        ties: str = "index",
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        check_sizes(hidden_channels=hidden_channels, num_axes=num_axes)
        self.space = space
        self.num_axes = num_axes
        self.ties = ties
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
        if dist.size(0) == 0:  # a graph without nodes has no axes
            return self.space.project(dist.new_empty(0, self.space.num_floats))
        known = landmark_dist >= 0
        batch = torch.zeros_like(dist[:, 0], dtype=torch.long) if batch is None else batch
        table, place = _by_graph(to_float64(dist.detach()), batch)
        node, landmark = classical_scaling(
            table, self.num_axes, tie_break=1e-5, by_position=self.ties == "index"
        )
        node = node[place].to(dist.dtype).to(dist.device)
        landmark = landmark.to(dist.dtype).to(dist.device)
        towards = landmark[batch] - node.unsqueeze(1)
        excess = dist - towards.norm(dim=-1)  # what the coordinates miss
        seen = self.landmark(torch.cat([towards, dist[..., None], excess[..., None]], -1)).relu()
        pooled = (seen * known[..., None]).sum(1) / known.sum(1, keepdim=True).clamp(min=1)
        return self.space.project(self.shortcut(node) + self.network(torch.cat([node, pooled], -1)))


def _by_graph(rows: Tensor, batch: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """``[G, N, L]`` padded with −1, and each row's place. ``to_dense_batch`` cannot be exported."""
    batch = batch.to(rows.device)
    graph, order = batch.sort(stable=True)
    rank = torch.arange(graph.size(0), device=rows.device) - torch.searchsorted(graph, graph)
    place = batch, torch.empty_like(rank).index_copy(0, order, rank)
    shape: Any = [(index.max() + 1).item() for index in place]
    for size in shape:
        torch._check(size >= 1)
    return rows.new_full((*shape, rows.size(1)), -1).index_put(place, rows), place

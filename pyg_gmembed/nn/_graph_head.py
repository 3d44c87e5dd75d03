"""Whole graphs as mixtures, with one component for each node."""

import torch
from torch import Tensor, nn
from torch_geometric.utils import to_dense_batch

from pyg_gmembed._support.checks import as_count, check_pairs
from pyg_gmembed.mixture import GaussianMixture, mw2, paired_distances
from pyg_gmembed.spaces import Space


class GraphMixtureHead(nn.Module):
    """Pool the node features of any GNN into one mixture for each graph.

    Each node becomes a point mass in R^dim. The distance of two graphs is the least total length
    of a matching of their nodes, in which the larger graph's spare nodes go to the origin. So the
    layer's bias learns the price of a missing node. That distance is a metric, and depends on
    neither the nodes' order nor the batch. It is computed on the CPU.

    Args:
        in_channels: The number of features.
        dim: The dimension of each component.

    >>> head = GraphMixtureHead(16)
    >>> z = head(torch.randn(7, 16), batch=torch.tensor([0, 0, 0, 1, 1, 2, 2]))
    >>> z
    GaussianMixture(shape=[3], num_components=3, dim=8)
    >>> head.distance(z[:, None], z).diagonal().tolist()
    [0.0, 0.0, 0.0]
    """

    def __init__(self, in_channels: int, dim: int = 8) -> None:
        super().__init__()
        self.linear = nn.Linear(in_channels, as_count(dim, "dim"))
        self.space: Space = _MatchedNodes(dim)
        """For a `DistanceDecoder`. Its ``distance(z, pair_index)`` takes pairs within a batch."""

    def reset_parameters(self) -> None:
        """Draw new weights."""
        self.linear.reset_parameters()

    def forward(
        self, x: Tensor, batch: Tensor | None = None, batch_size: int | None = None
    ) -> GaussianMixture:
        """The mixtures of a batch of graphs.

        Args:
            x: ``[N, in_channels]``.
            batch: ``[N]``: each node's graph. By default, there is one graph.
            batch_size: The number of graphs, which matters if the last ones have no nodes.

        Returns:
            ``[B]`` mixtures. A node has the weight 1, and the padding after the nodes has 0.
        """
        batch = x.new_zeros(len(x), dtype=torch.long) if batch is None else batch
        batch, order = batch.sort(stable=True)
        sizes = batch.bincount(minlength=batch_size or 1)
        mean, is_node = to_dense_batch(
            self.linear(x)[order], batch, 0, max(1, int(sizes.max())), len(sizes)
        )
        return GaussianMixture(is_node.float(), mean, mean.new_zeros(()).expand_as(mean))

    @staticmethod
    def distance(p: GaussianMixture, q: GaussianMixture) -> Tensor:
        """The distances of paired graphs, whose batches broadcast. Their padding may differ."""
        size = max(p.num_components, q.num_components)
        return size * mw2(_padded(p, size), _padded(q, size), order=1).to(p.device)


class _MatchedNodes(Space):
    def distance(self, z: GaussianMixture, pair_index: Tensor) -> Tensor:
        check_pairs(pair_index, z)
        size, even = z.num_components, _padded(z, z.num_components)
        return size * paired_distances(even, even, pair_index.cpu(), 1, False).to(z.device)


def _padded(p: GaussianMixture, size: int) -> GaussianMixture:
    """Mixtures of ``size`` equal weights. More padding on both sides never changes the total."""
    mean = nn.functional.pad(p.mean.cpu(), (0, 0, 0, size - p.num_components))
    return GaussianMixture(mean.new_ones(mean.shape[:-1]), mean, torch.zeros_like(mean))

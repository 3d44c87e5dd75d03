"""The output layer that makes mixtures."""

from torch import Tensor, nn

from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.spaces import Mixture


class GaussianMixtureHead(nn.Module):
    """Turn ``[..., in_channels]`` features from any GNN or MLP into mixtures.

    Args:
        in_channels: The number of features.
        num_components: How many Gaussians a mixture has.
        dim: The dimension of each Gaussian.
        order: The order of the transport distance, as in `Mixture`.
        weights: ``"learned"`` or ``"uniform"``, as in `Mixture`.
        covariance: ``"diagonal"`` or ``"full"``.
        directed: Whether the distance is one-sided, for a directed graph.

    >>> import torch
    >>> GaussianMixtureHead(16, num_components=5)(torch.zeros(7, 16))
    GaussianMixture(shape=[7], num_components=5, dim=1)
    """

    def __init__(
        self,
        in_channels: int,
        num_components: int = 5,
        dim: int = 1,
        order: float | None = None,
        weights: str | None = None,
        covariance: str = "diagonal",
        directed: bool = False,
    ) -> None:
        super().__init__()
        self.space = Mixture(num_components, dim, order, weights, covariance, directed)
        self.linear = nn.Linear(in_channels, self.space.num_floats)

    def reset_parameters(self) -> None:
        """Draw new weights."""
        self.linear.reset_parameters()

    def forward(self, x: Tensor) -> GaussianMixture:
        """A mixture for each row of ``x``."""
        return self.space.project(self.linear(x))

"""Layers from features to mixtures, and from mixtures back to features."""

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


class MixtureReadout(nn.Module):
    """A vector for each mixture: Σ weight · MLP(mean, std).

    It depends on neither the order nor the number of the components.

    Args:
        out_channels: The length of a vector.
        hidden_channels: The width of the MLP.
        dim: The dimension of the mixtures.

    >>> MixtureReadout(8)(GaussianMixture([[1.0]] * 3, [[0.0]] * 3, [[1.0]] * 3)).shape
    torch.Size([3, 8])
    """

    def __init__(self, out_channels: int, hidden_channels: int = 64, dim: int = 1) -> None:
        super().__init__()
        self.dim = dim
        self.hidden = nn.Linear(2 * dim, hidden_channels)
        self.output = nn.Linear(hidden_channels, out_channels)

    def reset_parameters(self) -> None:
        """Draw new weights."""
        self.hidden.reset_parameters()
        self.output.reset_parameters()

    def forward(self, p: GaussianMixture) -> Tensor:
        """The vectors of the mixtures ``p``."""
        if p.dim != self.dim:
            raise ValueError(f"The readout takes mixtures of {self.dim} dimensions, not {p.dim}.")
        dtype = self.hidden.weight.dtype  # a head in half precision still gives float32
        hidden = self.hidden(p.atoms(full=False).to(dtype)).relu()
        return self.output((p.shares.to(dtype).unsqueeze(-1) * hidden).sum(-2))

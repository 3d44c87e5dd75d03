"""Learned vector features of mixtures."""

from torch import Tensor, nn

from pyg_gmembed.mixture import GaussianMixture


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

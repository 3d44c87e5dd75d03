"""Algorithm 1 of the paper: Euclidean points as mixtures of point masses."""

import math

import torch
from torch import Tensor, nn

from pyg_gmembed._support.checks import check_sizes
from pyg_gmembed.constructions._layers import check_radius, linear
from pyg_gmembed.mixture import GaussianMixture


class IsometricLift(nn.Module):
    """Map the ball of ``radius`` in R^dim to mixtures whose MW2 and W2 are Euclidean distance.

    A point x becomes ``dim`` equal point masses at √dim·(x + b). The shift b puts the coordinates
    of every point of the ball in rising order, so the best plan matches like with like. Outside
    the ball, distances may come out too small.

    Args:
        dim: The dimension of the points, and the number of components.
        radius: A bound on the points' norm.

    >>> from pyg_gmembed import mw2
    >>> p, q = IsometricLift(2, radius=5)(torch.tensor([[0.0, 0.0], [3.0, -4.0]]))
    >>> round(mw2(p, q).item(), 9)
    5.0
    """

    def __init__(self, dim: int, radius: float) -> None:
        super().__init__()
        check_sizes(dim=dim)
        check_radius(radius)
        # In the ball, one coordinate exceeds the next by at most √2 · radius.
        shift = math.sqrt(2) * radius * torch.arange(dim, dtype=torch.float64)
        self.linear = linear(math.sqrt(dim) * torch.eye(dim).double(), math.sqrt(dim) * shift)

    def forward(self, x: Tensor) -> GaussianMixture:
        """A mixture for each row of ``x`` ``[..., dim]``."""
        mean = self.linear(x.double())
        return GaussianMixture(
            torch.full_like(mean, 1 / mean.size(-1)), mean, torch.zeros_like(mean)
        )

"""A pure ReLU encoder for Euclidean data: squares, landmark scaling, and the lift."""

import torch
from torch import Tensor, nn

from pyg_gmembed.constructions._layers import linear
from pyg_gmembed.constructions._lift import IsometricLift
from pyg_gmembed.constructions._yarotsky import square_network
from pyg_gmembed.mixture import GaussianMixture


class EuclideanEncoder(nn.Module):
    """Map the landmark distances of any point of R^dim to a mixture, keeping distances.

    Landmark scaling finds a point's coordinates as a linear function of its squared distances to
    the landmarks. So `square_network`, one linear layer and `IsometricLift` place unseen points.

    Args:
        landmark_dist: The ``[L, L]`` distances among the landmarks, which must span R^dim.
        dim: The dimension of the data.
        radius: A bound on the distance from any point to any landmark.
        stages: Each one makes the error four times smaller.

    >>> from pyg_gmembed import mw2
    >>> landmarks = torch.tensor([[0.0], [1.0]])
    >>> encoder = EuclideanEncoder(torch.cdist(landmarks, landmarks), dim=1, radius=5)
    >>> p, q = encoder(torch.cdist(torch.tensor([[-1.0], [2.0]]), landmarks))
    >>> round(mw2(p, q).item(), 6)
    3.0
    """

    def __init__(self, landmark_dist: Tensor, dim: int, radius: float, stages: int = 20) -> None:
        super().__init__()
        squares = torch.as_tensor(landmark_dist, dtype=torch.float64).square()
        if squares.dim() != 2 or squares.size(0) != squares.size(1):
            raise ValueError(f"'landmark_dist' must be square, not {list(squares.shape)}.")
        self.lift = IsometricLift(dim, radius)
        mean = squares.mean(0)
        values, vectors = torch.linalg.eigh((mean + mean[:, None] - mean.mean() - squares) / 2)
        given = torch.as_tensor(landmark_dist).dtype
        is_rounded = hasattr(landmark_dist, "dtype") and given.is_floating_point
        noise = max(1e-10, 8 * torch.finfo(given).eps) if is_rounded else 1e-10
        if len(values) <= dim or not values[-dim] > noise * values[-1]:
            raise ValueError(f"The {len(values)} landmarks do not span {dim} dimensions.")
        weight = (vectors[:, -dim:] / values[-dim:].sqrt()).T / -2
        squaring = square_network(stages, radius, width=len(squares))
        self.network = nn.Sequential(*squaring, linear(weight, -weight @ mean))

    def forward(self, landmark_dist: Tensor) -> GaussianMixture:
        """A mixture for each row of ``landmark_dist`` ``[..., L]``."""
        return self.lift(self.network(landmark_dist.double()))

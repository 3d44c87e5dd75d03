"""The networks that the paper's proofs build by hand: float64 modules that need no training."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from pyg_gmembed._support.checks import check_sizes
from pyg_gmembed.mixture import GaussianMixture

__all__ = ["EuclideanEncoder", "IsometricLift", "Memorizer", "product_network", "square_network"]

_DIRECTIONS = 256
_LOG_OF_ZERO = -50.0  # a weight of e^−50 is below every rounding, and keeps the slopes small


def square_network(stages: int, radius: float = 1.0, width: int = 1) -> nn.Sequential:
    """Square each of ``width`` inputs of size at most ``radius``, within radius²·4^(−stages−1).

    This is Yarotsky's ReLU network, as Telgarsky's lecture notes give it.

    With the tent map Δ, the interpolant of x² at 2^stages + 1 even points of [0, 1] is
    x − Σⱼ Δʲ(x) / 4ʲ. Each stage is three units: two for the tent, and one for the running sum.

    Args:
        stages: Each one makes the error four times smaller.
        radius: A bound on the size of an input.
        width: The number of inputs.

    Returns:
        A float64 network from ``[..., width]`` to ``[..., width]``.

    >>> square_network(1)(torch.tensor([[0.25], [-0.5]]).double()).flatten().tolist()
    [0.125, 0.25]
    """
    check_sizes(stages=stages + 1, width=width)
    _check_radius(radius)

    def each(weight: Tensor, bias: list[float]) -> nn.Linear:
        return _linear(torch.block_diag(*[weight] * width), bias * width)

    def matrix(*rows: list[float]) -> Tensor:
        return torch.tensor(rows, dtype=torch.float64)

    layers: list[nn.Module] = [each(matrix([1], [-1]) / radius, [0, 0]), nn.ReLU()]
    state = matrix([1, 1], [1, 1])  # Δʲ(x) and the sum so far, from the last layer's units
    for j in range(1, stages + 1):
        layers += [each(matrix([1, 0], [1, 0], [0, 1]) @ state, [0, -0.5, 0]), nn.ReLU()]
        state = matrix([2, -4, 0], [-2 / 4**j, 4 / 4**j, 1])
    return nn.Sequential(*layers, each(radius**2 * state[1:], [0]))


def product_network(stages: int, radius: float = 1.0) -> nn.Sequential:
    """Multiply ``[..., 2]`` inputs of size at most ``radius``, within radius²·4^(−stages−1).

    It uses xy = ((x + y)/2)² − ((x − y)/2)². Both squares err upwards, so their errors do not add.

    Args:
        stages: Each one makes the error four times smaller.
        radius: A bound on the size of an input.

    Returns:
        A float64 network from ``[..., 2]`` to ``[..., 1]``.

    >>> round(product_network(10)(torch.tensor([0.5, -0.3]).double()).item(), 5)
    -0.15
    """
    halves = _linear([[0.5, 0.5], [0.5, -0.5]])
    return nn.Sequential(halves, *square_network(stages, radius, width=2), _linear([[1.0, -1.0]]))


class IsometricLift(nn.Module):
    """Map the ball of ``radius`` in R^dim to mixtures whose MW2 and W2 are Euclidean distance.

    A point x becomes ``dim`` equal point masses at √dim·(x + b). The shift b puts the coordinates
    of every point of the ball in rising order, so the best plan matches like with like. Outside
    the ball, distances may come out too small. This is Algorithm 1 of the paper.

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
        _check_radius(radius)
        # In the ball, one coordinate exceeds the next by at most √2 · radius.
        shift = math.sqrt(2) * radius * torch.arange(dim, dtype=torch.float64)
        self.linear = _linear(math.sqrt(dim) * torch.eye(dim).double(), math.sqrt(dim) * shift)

    def forward(self, x: Tensor) -> GaussianMixture:
        """A mixture for each row of ``x`` ``[..., dim]``."""
        mean = self.linear(x.double())
        return GaussianMixture(
            torch.full_like(mean, 1 / mean.size(-1)), mean, torch.zeros_like(mean)
        )


class Memorizer(nn.Module):
    """Map n distinct rows of ``inputs`` ``[n, L]`` to the n ``targets`` (Lemmas 17 and 20).

    The rows are projected on a line that keeps them apart. Two ReLU layers then raise a plateau of
    height 1 around each row, and a linear layer reads off that row's logits, means and spreads.
    The plateaus are flat, so rounding in the input does not reach the output.

    Args:
        inputs: ``[n, L]``, with distinct rows.
        targets: The ``[n]`` mixtures that those rows are to give.

    >>> targets = GaussianMixture([[1.0], [1.0]], [[5.0], [7.0]], [[1.0], [2.0]])
    >>> Memorizer(torch.eye(2), targets)(torch.eye(2)).mean.round().tolist()
    [[5.0], [7.0]]
    """

    def __init__(self, inputs: Tensor, targets: GaussianMixture) -> None:
        super().__init__()
        inputs = inputs.detach().double()
        targets = targets.detach().to(torch.float64)
        if inputs.dim() != 2 or targets.shape != inputs.shape[:1] or len(inputs) < 2:
            raise ValueError(
                f"Expected [n, L] inputs and [n] targets, with n ≥ 2, not {list(inputs.shape)} and "
                f"{list(targets.shape)}."
            )
        generator = torch.Generator().manual_seed(0)
        directions = torch.randn(_DIRECTIONS, inputs.size(1), generator=generator).double()
        gaps = (directions @ inputs.T).sort(-1).values.diff(dim=-1).amin(-1)
        if not gaps.max() > 1e-12 * inputs.abs().max():
            raise ValueError(
                "Two inputs are equal or not finite, so no network can tell them apart."
            )
        direction = directions[gaps.argmax()] * 2 / gaps.max()
        place = inputs @ direction
        n = len(inputs)

        # How far the projection lies beyond either side of each plateau, then 1 less that.
        eye = torch.eye(n)
        sides = torch.tensor([[1.0], [-1.0]]).repeat_interleave(n, 0).double()
        logit = targets.shares.log().clamp(min=_LOG_OF_ZERO)
        atom = targets.atoms(full=targets.scale is not None)
        self.network = nn.Sequential(
            _linear(direction[None]),
            _linear(sides, torch.cat([-place, place]) - 0.5),
            nn.ReLU(),
            _linear(-torch.cat([eye, eye], 1), 1.0),
            nn.ReLU(),
            _linear(torch.cat([logit, atom.flatten(1)], 1).T),
        )
        self._kind = targets[0]
        spacing = torch.pdist(inputs)
        self._aspect = float(spacing.max() / spacing.min())

    def forward(self, x: Tensor) -> GaussianMixture:
        """A mixture for each row of ``x`` ``[..., L]``."""
        out = self.network(x.double())
        count = self._kind.num_components
        atom = out[..., count:].unflatten(-1, (count, -1))
        return self._kind.with_atoms(out[..., :count].softmax(-1), atom)

    def complexity(self) -> dict[str, float]:
        """The network's width, depth and non-zero parameters, beside the paper's bounds.

        ``paper_width`` is Lemma 17's. The paper gives the other two as orders of growth, which are
        evaluated here with their constants and logarithmic factors taken as 1: n·(1 + log(n^2.5 ·
        aspect ratio)) for the depth, as in its Table 1, and Lemma 20's leading term, 11/4 ·
        max(L, D)·n³, for the parameters.
        """
        layers = [layer for layer in self.network if isinstance(layer, nn.Linear)]
        n = layers[-1].in_features
        inputs = layers[0].in_features
        count, dim = self._kind.num_components, self._kind.dim
        return {
            "width": max(layer.out_features for layer in layers),
            "depth": len(layers),
            "parameters": sum(int(p.count_nonzero()) for p in self.parameters()),
            "paper_width": max(n, count, dim * dim, n * (n - 1) + max(dim, 12)),
            "paper_depth": n * (1 + math.log(n**2.5 * self._aspect)),
            "paper_parameters": 11 / 4 * max(inputs, dim) * n**3,
        }


class EuclideanEncoder(nn.Module):
    """Map the landmark distances of any point of R^dim to a mixture, keeping distances.

    Landmark scaling finds a point's coordinates as a linear function of its squared distances to
    the landmarks. So `square_network`, one linear layer and `IsometricLift` place unseen points.
    The whole encoder is a ReLU network.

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
        self.network = nn.Sequential(*squaring, _linear(weight, -weight @ mean))

    def forward(self, landmark_dist: Tensor) -> GaussianMixture:
        """A mixture for each row of ``landmark_dist`` ``[..., L]``."""
        return self.lift(self.network(landmark_dist.double()))


def _linear(weight: Any, bias: Any = 0.0) -> nn.Linear:
    """A frozen float64 layer with the given weights."""
    weight = torch.as_tensor(weight, dtype=torch.float64)
    layer = nn.utils.skip_init(nn.Linear, weight.size(1), weight.size(0), dtype=torch.float64)
    with torch.no_grad():
        layer.weight.copy_(weight)
        layer.bias.copy_(torch.as_tensor(bias, dtype=torch.float64))
    return layer.requires_grad_(False)


def _check_radius(radius: float) -> None:
    if not 0 < radius < math.inf:
        raise ValueError(f"'radius' must be positive and finite, not {radius}.")

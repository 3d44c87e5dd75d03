"""Yarotsky's ReLU networks for squares and products, as Telgarsky's lecture notes give them."""

import torch
from torch import nn

from pyg_gmembed._support.checks import check_sizes
from pyg_gmembed.constructions._layers import check_radius, linear


def square_network(stages: int, radius: float = 1.0, width: int = 1) -> nn.Sequential:
    """Square each of ``width`` inputs of size at most ``radius``, within radius²·4^(−stages−1).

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
    check_radius(radius)

    def each(weight: torch.Tensor, bias: list[float]) -> nn.Linear:
        return linear(torch.block_diag(*[weight] * width), bias * width)

    def matrix(*rows: list[float]) -> torch.Tensor:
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
    halves = linear([[0.5, 0.5], [0.5, -0.5]])
    return nn.Sequential(halves, *square_network(stages, radius, width=2), linear([[1.0, -1.0]]))

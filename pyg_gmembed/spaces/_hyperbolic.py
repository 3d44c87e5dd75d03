"""Hyperbolic space."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from pyg_gmembed._kernels.steps.geometries import Geometry, HyperbolicGeometry
from pyg_gmembed._support.checks import as_count, check_pairs
from pyg_gmembed._support.precision import to_float64
from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.spaces._space import Space

_MAX_RADIUS = 300.0  # the product of two sinh values still fits in float64


class Hyperbolic(Space):
    """Hyperbolic space of curvature −1, with a learned scale that acts as the curvature.

    A point is a float64 tangent vector at the origin: its direction n, times its distance r from
    the origin. The law of haversines, sinh²(d/2) = sinh²((r − r′)/2) + sinh r sinh r′ |n − n′|²/4,
    subtracts no large numbers, so it stays accurate far from the origin. On a device without
    float64, such as Apple's MPS, points and their distances are on the CPU.

    Args:
        dim: The dimension, which is also the number of floats.

    >>> points = torch.tensor([[0.0, 0.0], [3.0, 4.0]])
    >>> round(float(Hyperbolic(2).distance(points, torch.tensor([[0], [1]]))), 6)
    5.0
    """

    def __init__(self, dim: int) -> None:
        dim = as_count(dim, "dim")
        super().__init__(dim)
        self.dim = dim
        self.log_scale = nn.Parameter(torch.zeros(()))

    def project(self, raw: Tensor) -> Tensor:
        return to_float64(raw) * to_float64(self.log_scale).exp()

    def distance(self, z: Tensor, pair_index: Tensor) -> Tensor:
        check_pairs(pair_index, z)
        radius, direction = _polar(z)
        first, second = pair_index.to(radius.device)
        rows = torch.cat([radius, radius.sinh(), direction], -1)
        a, b = rows.index_select(0, first), rows.index_select(0, second)
        gap = a - b
        radial = (gap[:, 0] / 2).sinh().square()
        angular = a[:, 1] * b[:, 1] * gap[:, 2:].square().sum(-1) / 4
        square = radial + angular
        apart = square != 0
        return 2 * square.where(apart, 1).sqrt().asinh() * apart

    def to_gaussians(self, z: Tensor) -> GaussianMixture:
        """Points of the plane as single Gaussians, whose Fisher–Rao distance is √2 times theirs."""
        if self.dim != 2:
            raise ValueError(f"Only Hyperbolic(2) is a plane of Gaussians, not {self}.")
        radius, direction = _polar(z)
        across, up = direction.split(1, -1)
        std = 1 / (radius.exp() * (1 - up) + (-radius).exp() * (1 + up)) * 2
        return GaussianMixture(
            torch.ones_like(std), math.sqrt(2) * radius.sinh() * across * std, std
        )

    def step_direction(self, raw: Tensor, gradient: Tensor, mobility: float) -> Tensor:
        """A step around the origin goes sinh(r) / r times as far as one away from it."""
        radius = self.project(raw).norm(dim=1, keepdim=True).clamp(1e-6, 40).float()
        outward = nn.functional.normalize(raw, dim=1)
        along = outward * (outward * gradient).sum(1, keepdim=True)
        return along + (gradient - along) * (radius / radius.sinh()).square()

    def compiled_geometry(self, mobility: float = 1.0) -> Geometry:
        return HyperbolicGeometry(self.dim, float(self.log_scale.detach().exp()))

    def config(self) -> dict[str, Any]:
        return {"dim": self.dim}


def _polar(z: Tensor) -> tuple[Tensor, Tensor]:
    z = to_float64(z)
    radius = torch.linalg.vector_norm(z, dim=-1, keepdim=True)
    return radius.clamp(max=_MAX_RADIUS), z / radius.clamp(min=1e-100)

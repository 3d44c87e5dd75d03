"""Spaces of constant curvature, and their products."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pyg_gmembed._kernels.geometries import (
    Geometry,
    HyperbolicGeometry,
    ProductGeometry,
    SphereGeometry,
)
from pyg_gmembed._support.checks import as_count, check_pairs
from pyg_gmembed._support.devices import to_float64
from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.spaces._normed import Normed
from pyg_gmembed.spaces._space import Space

_MAX_RADIUS = 300.0  # the product of two sinh values still fits in float64
_POLE = 2.0  # added to the first raw number, so that small raw numbers lie on one patch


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


class Sphere(Space):
    """The unit sphere S^dim under the angle between points. The decoder's scale is its radius.

    Args:
        dim: The sphere's own dimension. A point is a unit vector of ``dim + 1`` floats.

    >>> Sphere(2).distance(torch.eye(3), torch.tensor([[0], [1]]))
    tensor([1.5708])
    """

    def __init__(self, dim: int) -> None:
        dim = as_count(dim, "dim")
        super().__init__(dim + 1)
        self.dim = dim

    def project(self, raw: Tensor) -> Tensor:
        raw = raw if raw.dtype == torch.float64 else raw.float()
        shifted = torch.cat([raw[..., :1] + _POLE, raw[..., 1:]], -1)
        return torch.nn.functional.normalize(shifted, dim=-1)

    def distance(self, z: Tensor, pair_index: Tensor) -> Tensor:
        check_pairs(pair_index, z)
        a, b = z.index_select(0, pair_index[0]), z.index_select(0, pair_index[1])
        # Unlike the arccosine of a product, this is accurate for close and for opposite points.
        return 2 * torch.atan2((a - b).norm(dim=-1), (a + b).norm(dim=-1))

    def lower_bound(self, z: Tensor) -> Tensor:
        """A chord is shorter than its arc."""
        return z

    def compiled_geometry(self, mobility: float = 1.0) -> Geometry:
        return SphereGeometry(self.num_floats, _POLE)

    def config(self) -> dict[str, Any]:
        return {"dim": self.dim}


_FACTORS = {kind.__name__: kind for kind in (Hyperbolic, Normed, Sphere)}


class Product(Space):
    """A point in each of several spaces, as in Gu et al. (2019).

    The distance is √Σ (wᵢ dᵢ)², where each factor's weight w is learned and sets its curvature.
    A point is the factors' points side by side, in float64.

    Args:
        factors: Two or more of `Hyperbolic`, `Sphere` and `Normed`, or what `config` gives.

    >>> Product([Hyperbolic(5), Sphere(4), Normed(5)]).num_floats
    15
    """

    def __init__(self, factors: Sequence[Space | dict[str, Any]]) -> None:
        spaces = [_as_factor(factor) for factor in factors]
        if len(spaces) < 2:
            raise ValueError(f"A product needs at least two factors, not {len(spaces)}.")
        self._sizes = [space.num_floats for space in spaces]
        super().__init__(sum(self._sizes))
        self.factors: Any = nn.ModuleList(spaces)
        self.directed = any(space.directed for space in spaces)
        self.log_weight = nn.Parameter(torch.zeros(len(spaces)))

    def project(self, raw: Tensor) -> Tensor:
        return torch.cat([to_float64(space.project(part)) for space, part in self._split(raw)], -1)

    def distance(self, z: Tensor, pair_index: Tensor) -> Tensor:
        pair_index = pair_index.to(z.device)
        parts = [space.distance(part, pair_index) for space, part in self._split(z)]
        return (torch.stack(parts, -1) * to_float64(self.log_weight).exp()).norm(dim=-1)

    def step_direction(self, raw: Tensor, gradient: Tensor, mobility: float) -> Tensor:
        parts = zip(self._split(raw), gradient.split(self._sizes, -1), strict=True)
        return torch.cat([space.step_direction(x, g, mobility) for (space, x), g in parts], 1)

    def compiled_geometry(self, mobility: float = 1.0) -> Geometry:
        """The kernel knows products of two, so the later factors are nested."""
        weights = self.log_weight.detach().exp().tolist()
        rest, size, weight = self.factors[-1].compiled_geometry(), self._sizes[-1], weights[-1]
        for k in reversed(range(len(weights) - 1)):
            size += self._sizes[k]
            first = self.factors[k].compiled_geometry()
            rest = ProductGeometry(first, rest, self._sizes[k], size, weights[k], weight)
            weight = 1.0
        return rest

    def config(self) -> dict[str, Any]:
        return {"factors": [{"space": type(f).__name__, **f.config()} for f in self.factors]}

    def __repr__(self) -> str:
        return f"Product([{', '.join(map(repr, self.factors))}])"

    def _split(self, rows: Tensor) -> list[tuple[Space, Tensor]]:
        return list(zip(self.factors, rows.split(self._sizes, -1), strict=True))


def _as_factor(factor: Space | dict[str, Any]) -> Space:
    if isinstance(factor, dict):
        settings = dict(factor)
        return _FACTORS[settings.pop("space")](**settings)
    if type(factor) not in _FACTORS.values():
        raise TypeError(f"A factor must be one of {', '.join(_FACTORS)}, not {factor!r}.")
    return factor

"""Products of spaces of constant curvature."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pyg_gmembed._kernels.steps.geometries import Geometry, ProductGeometry
from pyg_gmembed._support.precision import to_float64
from pyg_gmembed.spaces._hyperbolic import Hyperbolic
from pyg_gmembed.spaces._normed import Normed
from pyg_gmembed.spaces._space import Space
from pyg_gmembed.spaces._sphere import Sphere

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

"""The sphere."""

from typing import Any

import torch
from torch import Tensor

from pyg_gmembed._kernels.steps.geometries import Geometry, SphereGeometry
from pyg_gmembed._support.checks import as_count, check_pairs
from pyg_gmembed.spaces._space import Space

_POLE = 2.0  # added to the first raw number, so that small raw numbers lie on one patch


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

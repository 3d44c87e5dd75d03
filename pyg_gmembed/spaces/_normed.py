"""Vectors under a p-norm."""

import math
from typing import Any

import torch
from torch import Tensor

from pyg_gmembed._kernels.geometries import Geometry, NormedGeometry
from pyg_gmembed._support.checks import as_count, check_pairs
from pyg_gmembed.spaces._space import Space


class Normed(Space):
    """Vectors under a p-norm.

    Args:
        dim: The dimension.
        p: At least 1. 2 is Euclidean, and ``math.inf`` the maximum.
        directed: Whether only the coordinates that rise from the first point to the second count.

    >>> Normed(2, p=1).distance(torch.tensor([[0.0, 0.0], [3.0, 4.0]]), torch.tensor([[0], [1]]))
    tensor([7.])
    """

    is_like_a_norm = True

    def __init__(self, dim: int, p: float | str = 2, directed: bool = False) -> None:
        dim = as_count(dim, "dim")
        super().__init__(dim)
        self.dim = dim
        self.p = float(p)
        self.directed = bool(directed)
        if not self.p >= 1:
            raise ValueError(f"'p' must be at least 1, not {p}.")

    def distance(self, z: Tensor, pair_index: Tensor) -> Tensor:
        check_pairs(pair_index, z)
        gap = z.index_select(0, pair_index[0]) - z.index_select(0, pair_index[1])
        if self.directed:
            gap = (-gap).relu()
        # torch's own norm is several times slower on short rows.
        if self.p == math.inf:
            return gap.abs().max(-1).values
        if self.p == 1:
            return gap.abs().sum(-1)
        if self.p == 2:
            return torch.linalg.vector_norm(gap, dim=-1)
        # High powers overflow or vanish, unless the largest entry is about 1.
        unit = gap.detach().abs().amax(-1, keepdim=True)
        unit = unit.where((unit > 0) & unit.isfinite(), 1)
        return torch.linalg.vector_norm(gap / unit, self.p, dim=-1) * unit.squeeze(-1)

    def lower_bound(self, z: Tensor) -> Tensor:
        return z if self.directed else z * self.dim ** min(0.0, 1 / self.p - 0.5)

    @property
    def flat_part(self) -> tuple[int, float]:
        return self.dim, self.p

    def compiled_geometry(self, mobility: float = 1.0) -> Geometry:
        return NormedGeometry(self.dim, self.p, self.directed)

    def config(self) -> dict[str, Any]:
        config = {"dim": self.dim, "p": "inf" if self.p == math.inf else self.p}
        return config | {"directed": True} if self.directed else config

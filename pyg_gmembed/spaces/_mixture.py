"""Gaussian mixtures under their transport distance."""

import copy
import math
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor

from pyg_gmembed._kernels.geometries import Geometry, MixtureGeometry, NormedGeometry
from pyg_gmembed._support.checks import as_count, check_devices, check_pairs
from pyg_gmembed.mixture import (
    GaussianMixture,
    check_diagonal,
    check_order,
    pair_solver,
    paired_distances,
)
from pyg_gmembed.spaces._space import PairDistance, Space

# Zeros give components that lie in a row, well clear of std 0, so that they start out matched like
# with like and every float moves the distance. Higher orders need more room. Saved files hold raw
# numbers, so these three are part of the format.
_SPACING = 0.75
_RESTING_STD = 1.5
_LOGIT_SCALE = 0.8

# The spacing and the resting std at order ∞.
_BOTTLENECK_SPACING, _BOTTLENECK_STD = 8.0, 4.0

# In a separated mixture: the resting std as a share of the gap, and the cost of a unit
# of the raw numbers behind the weights.
_SEPARATED_STD, _WEIGHT_COST = 0.25, 0.17

_LAYOUT = {"gap": "gap", "std_share": "_std_share"}  # attributes, by their keys in a state


class Mixture(Space):
    """Mixtures of ``num_components`` Gaussians in R^dim, under `pyg_gmembed.mw2`.

    Args:
        num_components: How many Gaussians a mixture has.
        dim: The dimension of each Gaussian.
        order: The order of the transport distance, from 1 to 8, or ``math.inf``. By default 2, or
            ∞ if it is ``directed``.
        weights: ``"learned"``, or ``"uniform"``, which saves a float for each component. By default
            they are learned, except at order ∞, where they have no gradient.
        covariance: ``"diagonal"`` or ``"full"``, with a triangular factor. They differ only
            where ``dim`` is above 1.
        directed: Whether the distance is one-sided, as in `pyg_gmembed.mw2`.

    >>> Mixture(5).num_floats, Mixture(5, weights="uniform").num_floats
    (15, 10)
    """

    gap: float = 0.0
    """How far apart `pyg_gmembed.training.separate` has set the components, or 0."""

    _std_share = _SEPARATED_STD

    def __init__(
        self,
        num_components: int = 5,
        dim: int = 1,
        order: float | str | None = None,
        weights: str | None = None,
        covariance: str = "diagonal",
        directed: bool = False,
    ) -> None:
        count, dim = as_count(num_components, "num_components"), as_count(dim, "dim")
        if order is None:
            order = math.inf if directed else 2
        order = float(order) if isinstance(order, str) else order  # JSON has no infinity
        check_order(order, directed)
        if weights is None:
            weights = "uniform" if order == math.inf else "learned"
        if weights not in ("learned", "uniform"):
            raise ValueError(f"'weights' must be 'learned' or 'uniform', not {weights!r}.")
        if covariance not in ("diagonal", "full"):
            raise ValueError(f"'covariance' must be 'diagonal' or 'full', not {covariance!r}.")
        if order == math.inf:
            check_diagonal(covariance == "full" and dim > 1)
            if weights == "learned":
                raise ValueError("At order ∞, weights have no gradient, so they must be 'uniform'.")
        spreads = dim * (dim + 1) // 2 if covariance == "full" else dim
        self._sizes = [count * dim, count * spreads, count * (weights == "learned")]
        super().__init__(sum(self._sizes))
        self.num_components = count
        self.dim = dim
        self.order = order
        self.weights = weights
        self.covariance = covariance
        self.directed = bool(directed)

    def project(self, raw: Tensor) -> GaussianMixture:
        raw = raw if raw.dtype == torch.float64 else raw.float()
        mean, spread, share = raw.split(self._sizes, -1)
        count, dim = self.num_components, self.dim
        weight = self._weight(share)
        spacing, rest = self._resting_layout()
        home = spacing * (torch.arange(count, dtype=raw.dtype, device=raw.device) - (count - 1) / 2)
        if self.directed:  # raw numbers move the two ends outwards, so the cost is the largest rise
            mean, spread = (mean - spread) / 2, (mean + spread) / 2
        elif self.order == math.inf:  # they move mean ± std, so the cost is their maximum
            mean, spread = (mean + spread) / 2, (mean - spread) / 2
        if dim == 1:
            return GaussianMixture(weight, mean + home, (spread + rest).abs())
        mean = mean.unflatten(-1, (count, dim)) + home.unsqueeze(-1) / dim**0.5
        spread = spread.unflatten(-1, (count, -1))
        if self.covariance == "diagonal":
            return GaussianMixture(weight, mean, (spread + rest).abs())
        scale = spread.new_zeros(*spread.shape[:-1], dim, dim)
        row, column = torch.tril_indices(dim, dim, device=raw.device)
        scale[..., row, column] = spread + rest * (row == column)
        return GaussianMixture(weight, mean, scale=scale)

    def distance(self, z: GaussianMixture, pair_index: Tensor) -> Tensor:
        check_devices(z.mean, pair_index)
        check_pairs(pair_index, z)
        # A table of every mixture may cost more than copies.
        if not torch.compiler.is_compiling() and len(z) > 4 * pair_index.numel():
            z = z[pair_index.flatten()]
            pair_index = torch.arange(len(z), device=z.device).view(2, -1)
        return paired_distances(z, z, pair_index, self.order, self.directed)

    def lower_bound(self, z: GaussianMixture) -> Tensor:
        """A plan must also move the components' shadows on each of a set of orthogonal lines.

        On a line the best plan matches quantiles, and means over bins of them lose only detail.
        Below order 2, only the mean over one bin is a bound.
        """
        bins = min(self.num_components, 4) if self.order >= 2 else 1
        if self.order == math.inf:
            bins = self.num_components
        z = z.double()
        mean, std = z.atoms().chunk(2, -1)
        shadow, order = torch.cat(
            [mean + std, std - mean if self.directed else mean - std], -1
        ).sort(-2)
        weight = z.shares.unsqueeze(-1).take_along_dim(order, -2)
        top = weight.cumsum(-2)
        levels = [k / bins for k in range(bins + 1)]
        overlaps = (
            (top.clamp(low, high) - (top - weight).clamp(low, high))
            for low, high in pairwise(levels)
        )
        sums = torch.cat([(share * shadow).sum(-2) for share in overlaps], -1)
        return sums * (bins if self.directed else (bins / 2) ** 0.5)

    def config(self) -> dict[str, Any]:
        names = ("num_components", "dim", "order", "weights", "covariance")
        config = {name: getattr(self, name) for name in names}
        if self.directed:
            config["directed"] = True
        return config | {"order": "inf"} if self.order == math.inf else config

    def step_direction(self, raw: Tensor, gradient: Tensor, mobility: float) -> Tensor:
        """Weights settle first, and then the means can sort out close nodes."""
        mean, spread, share = gradient.split(self._sizes, -1)
        return torch.cat([mean, spread, share * mobility], -1)

    def compiled_geometry(self, mobility: float = 1.0) -> Geometry | None:
        if not self.gap:
            return None
        if self.directed:
            return NormedGeometry(self.num_floats, math.inf, True)
        if self.order == math.inf:
            return NormedGeometry(self.num_floats, math.inf) if self.dim == 1 else None
        sizes = self.num_components, self.dim, float(self.order)
        return MixtureGeometry(*sizes, self.gap, self._weight_scale, mobility)

    @property
    def is_separable(self) -> bool:
        is_diagonal = self.covariance == "diagonal" or self.dim == 1
        return is_diagonal and (self.weights == "uniform" or self.order <= 2)

    @property
    def is_like_a_norm(self) -> bool:
        return self.is_separable and self.weights == "uniform"

    @property
    def flat_part(self) -> tuple[int, float]:
        return sum(self._sizes[:2]), self.order

    def with_gap(self, gap: float, clearance: float = 1.0) -> Self:
        """@private A copy whose components lie ``clearance`` · ``gap`` apart, and are no wider."""
        separated = copy.deepcopy(self)
        separated.gap = gap * clearance
        separated._std_share = _SEPARATED_STD / clearance
        return separated

    def pair_distance(self, z: GaussianMixture) -> PairDistance:
        return pair_solver(z, self.order, self.directed) or super().pair_distance(z)

    def _resting_layout(self) -> tuple[float, float]:
        """The distance between components and their deviation, where the raw numbers are 0."""
        if self.gap:
            return self.gap, self._std_share * self.gap
        if self.order == math.inf:
            return _BOTTLENECK_SPACING, _BOTTLENECK_STD
        return _SPACING * self.order, _RESTING_STD * self.order

    @property
    def _weight_scale(self) -> float:
        """From a separated mixture's raw numbers to its cumulative weights."""
        return _WEIGHT_COST / self.gap**self.order if self.weights == "learned" else 0.0

    def _weight(self, raw: Tensor) -> Tensor:
        count = self.num_components
        if self.weights == "uniform":
            return raw.new_full((*raw.shape[:-1], count), 1 / count)
        if not self.gap:  # softmax is several times faster on the first axis
            return (raw * _LOGIT_SCALE).movedim(-1, 0).softmax(0).movedim(0, -1)
        # The last cumulative weight is 1, so the last raw number has no use.
        shift = torch.nn.functional.pad(raw[..., :-1], (1, 1)) * self._weight_scale
        weight = (1 / count + shift.diff()).clamp(min=0)
        return weight / weight.sum(-1, keepdim=True)

    # A state has these only where they are not the defaults.

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        for key, name in _LAYOUT.items():
            if (value := getattr(self, name)) != getattr(Mixture, name):
                destination[prefix + key] = torch.tensor(value, dtype=torch.float64, device="cpu")

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        for key, name in _LAYOUT.items():
            setattr(self, name, float(state_dict.pop(prefix + key, getattr(Mixture, name))))
        super()._load_from_state_dict(state_dict, prefix, *rest)

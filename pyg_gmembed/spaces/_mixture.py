"""Gaussian mixtures under their transport distance."""

from typing import Any

import torch
from torch import Tensor

from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.mixture._transport import check_order, solve
from pyg_gmembed.spaces._space import Space, check_sizes


class Mixture(Space):
    """Mixtures of ``num_components`` Gaussians in R^dim, under `pyg_gmembed.mw2`.

    Args:
        order: The order of the transport distance, from 1 to 8.
        weights: ``"learned"``, or ``"uniform"``, which saves a float for each component.
        covariance: ``"diagonal"`` or ``"full"``, with a triangular factor. They differ only
            where ``dim`` is above 1.

    >>> Mixture(5).num_floats, Mixture(5, weights="uniform").num_floats
    (15, 10)
    """

    def __init__(
        self,
        num_components: int = 5,
        dim: int = 1,
        order: float = 2,
        weights: str = "learned",
        covariance: str = "diagonal",
    ) -> None:
        check_sizes(num_components=num_components, dim=dim)
        check_order(order)
        if weights not in ("learned", "uniform"):
            raise ValueError(f"'weights' must be 'learned' or 'uniform', not {weights!r}.")
        if covariance not in ("diagonal", "full"):
            raise ValueError(f"'covariance' must be 'diagonal' or 'full', not {covariance!r}.")
        count, dim = int(num_components), int(dim)
        spreads = dim * (dim + 1) // 2 if covariance == "full" else dim
        self._sizes = [count * dim, count * spreads, count * (weights == "learned")]
        super().__init__(sum(self._sizes))
        self.num_components, self.dim, self.order = count, dim, order
        self.weights, self.covariance = weights, covariance

    def project(self, raw: Tensor) -> GaussianMixture:
        raw = raw if raw.dtype == torch.float64 else raw.float()
        mean, spread, logit = raw.split(self._sizes, -1)
        count, dim = self.num_components, self.dim
        if self.weights == "learned":
            weight = (logit * KNOB["logit"]).movedim(-1, 0).softmax(0).movedim(0, -1)  # faster than on the last axis
        else:
            weight = raw.new_full((*raw.shape[:-1], count), 1 / count)
        if dim == 1:
            k = torch.arange(count) - (count - 1) / 2
            return GaussianMixture(weight, mean + KNOB["gap"] * k, (spread + KNOB["std"]).abs())
        mean, spread = mean.unflatten(-1, (count, dim)), spread.unflatten(-1, (count, -1))
        if self.covariance == "diagonal":
            return GaussianMixture(weight, mean, spread.abs())
        scale = spread.new_zeros(*spread.shape[:-1], dim, dim)
        row, column = torch.tril_indices(dim, dim, device=raw.device)
        scale[..., row, column] = spread
        return GaussianMixture(weight, mean, scale=scale)

    def distance(self, z: GaussianMixture, pair_index: Tensor) -> Tensor:
        if len(z) > 4 * pair_index.numel():  # preparing every mixture would cost more than copies
            z = z[pair_index.flatten()]
            pair_index = torch.arange(len(z), device=z.device).view(2, -1)
        return solve(z, z, pair_index, self.order)[0]

    def config(self) -> dict[str, Any]:
        names = ("num_components", "dim", "order", "weights", "covariance")
        return {name: getattr(self, name) for name in names}

KNOB = {"logit": 1.0, "gap": 0.0, "std": 0.0}

"""From distances between points to estimates in the graph's units."""

import math
from typing import Self

import torch
from torch import Tensor, nn

from pyg_gmembed.mixture._checks import check_pairs
from pyg_gmembed.nn._calibration import typical_distance
from pyg_gmembed.spaces import Space
from pyg_gmembed.spaces._space import Points


class DistanceDecoder(nn.Module):
    """Estimate true distances as ``unit · (distance / s)^(1/α)``, with a learned scale s.

    It sees points alone. So across two components it gives a finite number that means nothing,
    and may be 0. `pyg_gmembed.Embedding.distance` knows the components, and gives infinity.

    Args:
        space: The space of the points.
        alpha: The Hölder exponent α, or ``"learn"`` to train it, starting from 1. Estimates obey
            the triangle inequality only for α ≥ 1.
    """

    unit: Tensor
    """The unit of length, which `calibrate` sets."""

    log_alpha: Tensor

    def __init__(self, space: Space, alpha: float | str = "learn") -> None:
        super().__init__()
        if alpha != "learn" and (isinstance(alpha, str) or not 0 < alpha < math.inf):
            raise ValueError(f"'alpha' must be a positive number or 'learn', not {alpha!r}.")
        self.space = space
        self.log_scale = nn.Parameter(torch.zeros(()))
        if isinstance(alpha, str):
            self.log_alpha = nn.Parameter(torch.zeros(()))
        else:
            self.register_buffer("log_alpha", torch.tensor(math.log(alpha)))
        self.register_buffer("unit", torch.ones(()))

    @property
    def alpha(self) -> Tensor:
        """The exponent α."""
        return self.log_alpha.exp()

    @property
    def scale(self) -> Tensor:
        """The scale s."""
        return self.log_scale.exp()

    def reset_parameters(self) -> None:
        """Forget what was learned, but not the calibration."""
        for parameter in self.parameters(recurse=False):
            nn.init.zeros_(parameter)

    def calibrate(self, landmark_dist: Tensor) -> Self:
        """Take the unit of length from a sample of true distances, in which −1 is padding."""
        self.unit.fill_(typical_distance(landmark_dist))
        return self

    def forward(self, z: Points, pair_index: Tensor) -> Tensor:
        """The estimates ``[P]`` for the pairs ``pair_index`` ``[2, P]`` of the points ``z``."""
        check_pairs(pair_index, len(z))
        return self._estimate(self.space.distance(z, pair_index))

    def _estimate(self, distance: Tensor) -> Tensor:
        distance = distance.to(self.unit.dtype).to(self.unit.device)
        # The floor keeps the power's gradient finite at 0, and the sign makes the result 0 there.
        log = distance.clamp(min=1e-30).log()
        return ((log - self.log_scale) / self.alpha).exp() * (self.unit * distance.detach().sign())

"""The scale of a table of landmark distances, and the modules that need it."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from pyg_gmembed.mixture._precision import to_float64

_MAX_ROWS = 1 << 16


class Calibrated(nn.Module):
    """A module that trains badly unless its ``calibrate`` has been called, or a state loaded."""

    _is_calibrated = False

    def _warn_if_uncalibrated(self) -> None:
        is_learning = self.training and torch.is_grad_enabled()
        if is_learning and not self._is_calibrated and not torch.compiler.is_compiling():
            warnings.warn(
                f"This {type(self).__name__} is not calibrated, so it takes distances to be about "
                "1. Call its calibrate(data.landmark_dist) before training.",
                stacklevel=5,  # past forward and the two frames of Module.__call__
            )

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        self._is_calibrated |= any(prefix + name in state_dict for name in self._buffers)
        super()._load_from_state_dict(state_dict, prefix, *rest)


def sample_rows(landmark_dist: Tensor) -> Tensor:
    """Evenly spaced rows in float64, so that a large or memory-mapped table is not read whole."""
    rows = to_float64(landmark_dist.detach()[:: max(1, len(landmark_dist) // _MAX_ROWS)])
    if not rows.isfinite().all():
        raise ValueError("Landmark distances must be finite, with −1 for no path.")
    return rows


def typical_distance(landmark_dist: Tensor) -> float:
    """The mean of the positive distances, or 1 if there are none."""
    rows = sample_rows(landmark_dist)
    return float(rows[rows > 0].mean()) if (rows > 0).any() else 1.0

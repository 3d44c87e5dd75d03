"""The scale of a table of landmark distances, and the modules that need it."""

import warnings
from typing import Any

import torch
from torch import nn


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

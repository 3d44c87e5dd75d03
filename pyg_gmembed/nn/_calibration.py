"""The base of the modules that need the scale of a table of landmark distances."""

from typing import Any

import torch
from torch import nn


class Calibrated(nn.Module):
    """A module that trains badly unless its ``calibrate`` has been called, or a state loaded."""

    _is_calibrated = False

    @property
    def is_calibrated(self) -> bool:
        """Whether it has been calibrated, or has loaded the state of one that was."""
        return self._is_calibrated

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """A state has the key "uncalibrated" only while that holds."""
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if not self._is_calibrated:
            destination[prefix + "uncalibrated"] = torch.tensor(True)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        is_uncalibrated = state_dict.pop(prefix + "uncalibrated", False)
        if any(prefix + name in state_dict for name in self._buffers):
            self._is_calibrated = is_uncalibrated is False
        super()._load_from_state_dict(state_dict, prefix, *rest)

"""The encoder's optimizer: SOAP, from Vyas et al., *SOAP: Improving and Stabilizing Shampoo using
Adam* (2025).

A node's landmark distances are nearly collinear, so Adam, which scales each weight alone, crawls.
SOAP runs Adam along the principal axes of each matrix's gradients.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

BETAS = (0.9, 0.99)
EPSILON = 1e-12  # one node's gradient is tiny, as the loss is a mean over all

_EARLY_STEPS, _PERIOD = 8, 20  # the axes are found anew in each early step, then once a period
_ROUNDING = 1e-5  # of the largest gradient: an axis with less holds only rounding errors
_WIDEST = 512  # finding the axes of a wider side would cost more than it saves


class Soap(torch.optim.Optimizer):
    """Takes groups that have their own ``lr``. On anything but a matrix it is Adam."""

    def __init__(self, groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    change = _direction(parameter.grad, self.state[parameter])
                    parameter.sub_(change, alpha=group["lr"])


def _direction(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
    if not state:
        state |= _new_state(gradient)
    step = int(state["step"].add_(1))
    for side in _sides(gradient):
        rows = gradient.movedim(side, 0)
        state[f"gram{side}"].addmm_(rows, rows.T, beta=BETAS[1])
        if step <= _EARLY_STEPS or step % _PERIOD == 0:
            _find_axes(state, side)

    rotated = _rotated(gradient, state)
    mean = state["mean"].lerp_(rotated, 1 - BETAS[0])
    size = state["square"].lerp_(rotated.square(), 1 - BETAS[1]).sqrt()
    size += _ROUNDING * size.max() + EPSILON
    unbiased = (1 - BETAS[1] ** step) ** 0.5 / (1 - BETAS[0] ** step)
    return _rotated(mean / size, state, back=True).mul_(unbiased)


def _sides(gradient: Tensor) -> list[int]:
    return [k for k, size in enumerate(gradient.shape) if gradient.dim() == 2 and size <= _WIDEST]


def _new_state(gradient: Tensor) -> dict[str, Tensor]:
    state = {name: torch.zeros_like(gradient) for name in ("mean", "square")}
    for side in _sides(gradient):
        state[f"axes{side}"] = torch.eye(gradient.size(side)).to(gradient)
        state[f"gram{side}"] = torch.zeros_like(state[f"axes{side}"])
    return state | {"step": torch.zeros(())}


def _find_axes(state: dict[str, Tensor], side: int) -> None:
    """Rotate to the eigenvectors of a side's Gram matrix, and take both moments along."""
    gram = state[f"gram{side}"].cpu().double()
    old = state[f"axes{side}"]
    state[f"axes{side}"] = torch.linalg.eigh(gram).eigenvectors.to(old).contiguous()
    rotation = old.T @ state[f"axes{side}"]
    for name, change in [("mean", rotation), ("square", rotation.square())]:
        state[name] = state[name] @ change if side else change.T @ state[name]


def _rotated(value: Tensor, state: dict[str, Tensor], back: bool = False) -> Tensor:
    """A matrix in the coordinates of the axes, or ``back`` from those."""
    for side in _sides(value):
        axes = state[f"axes{side}"].T if back else state[f"axes{side}"]
        value = value @ axes if side else axes.T @ value
    return value

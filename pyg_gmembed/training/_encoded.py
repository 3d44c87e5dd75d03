"""Points that a network makes from landmark distances, and the optimizer that trains it."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from pyg_gmembed._support.checks import as_seed
from pyg_gmembed._support.state import State
from pyg_gmembed.distances.levels import Pairs, compact
from pyg_gmembed.nn import LandmarkEncoder, encode_rows
from pyg_gmembed.training._distributed import ProcessGroup
from pyg_gmembed.training._objective import Objective, decoder_parameters, fault
from pyg_gmembed.training._stages import (
    Learner,
    Moment,
    TrainedPoints,
    optimizer_state,
    restore_optimizer,
)
from pyg_gmembed.training._steps import compiled_gradient, has_compiled_gradient

_AGREEING_STEPS = 50
_WARM_UP = 0.03  # of a stage. Without it, the error on a road graph's edges is a twentieth higher.
_IMITATION_ROWS, _IMITATION_RATE = 1024, 1e-2

BETAS = (0.9, 0.99)
EPSILON = 1e-12  # one node's gradient is tiny, as the loss is a mean over all

_EARLY_STEPS, _PERIOD = 8, 20  # the axes are found anew in each early step, then once a period
_ROUNDING = 1e-5  # of the largest gradient: an axis with less holds only rounding errors
_WIDEST = 512  # finding the axes of a wider side would cost more than it saves


class EncodedPoints(TrainedPoints):
    """Each node's point is an encoder's output. A stage trains that encoder in place, with SOAP.

    Args:
        encoder: An encoder on the decoder's device. It takes on the decoder's space. One that is
            not calibrated yet is calibrated here, as `fit` does it.
        landmark_dist: ``[N, L]``: its input for each node.

    >>> from pyg_gmembed.spaces import Normed
    >>> EncodedPoints(LandmarkEncoder(4, Normed(3)), torch.ones(10, 4)).raw().shape
    torch.Size([10, 3])
    """

    def __init__(self, encoder: LandmarkEncoder, landmark_dist: Tensor) -> None:
        if not encoder.is_calibrated:  # SOAP needs no start, and one would cost the edges
            encoder.calibrate(landmark_dist, from_landmarks=False)
        self.encoder = encoder
        self.landmark_dist = landmark_dist

    def raw(self) -> Tensor:
        """``[N, num_floats]`` on the CPU. Equal rows give equal numbers, in any batch."""
        return encode_rows(self.encoder, self.landmark_dist)

    def imitate(self, raw: Tensor, nodes: Tensor, steps: int, seed: int = 0) -> None:
        """Train the encoder to give other points, such as those that refinement has moved.

        Args:
            raw: ``[N, num_floats]``: the numbers to give.
            nodes: The indices of the nodes to learn from.
            steps: How many batches of those to take.
            seed: Fixes the batches.
        """
        generator = torch.Generator().manual_seed(as_seed(seed))
        device = self.encoder.centre.device
        optimizer = Soap([{"params": list(self.encoder.parameters())}])
        for step in range(steps):
            batch = nodes
            if len(nodes) > _IMITATION_ROWS:
                batch = nodes[torch.randint(len(nodes), (_IMITATION_ROWS,), generator=generator)]
            gap = self.encoder.raw(self.landmark_dist[batch].to(device)) - raw[batch].to(device)
            optimizer.zero_grad()
            gap.norm(dim=1).mean().backward()
            optimizer.param_groups[0]["lr"] = _IMITATION_RATE * (1 - step / steps)
            optimizer.step()
        optimizer.zero_grad()

    def _learner(self, objective: Objective, group: ProcessGroup) -> Learner:
        self.encoder.space = objective.decoder.space
        return _EncoderLearner(self, objective, group)

    def _state(self) -> State:
        return self.encoder.state_dict()

    def _restore(self, state: State) -> None:
        self.encoder.load_state_dict(state)


class _EncoderLearner(Learner):
    def __init__(self, points: EncodedPoints, objective: Objective, group: ProcessGroup) -> None:
        super().__init__(objective, group)
        self._points = points
        shared = set(objective.decoder.parameters())  # a space belongs to both
        learned = set(decoder_parameters(objective))
        both = nn.ModuleList([points.encoder, objective.decoder])
        self._parameters = [p for p in both.parameters() if p in learned or p not in shared]
        self._optimizer = Soap([{"params": self._parameters}])
        is_plain = type(points.encoder).forward is LandmarkEncoder.forward
        self._is_compiled = is_plain and not learned and has_compiled_gradient(objective)

    def step(self, batches: list[Pairs], moment: Moment) -> Tensor:
        self._optimizer.zero_grad()
        size = len(batches[0].pair_dist)
        found = [self._backward(pairs, pairs.weight / size) for pairs in batches]
        estimates, reported = [estimate for estimate, _ in found], found[0][1].clone()
        gradients = [p.grad for p in self._parameters if p.grad is not None]
        self._group.average([reported, *gradients])
        if not math.isfinite(reported + sum(gradient.sum() for gradient in gradients)):
            raise fault(self._objective, torch.cat(estimates), float(reported))

        warmth = min(1.0, (moment.step + 1) / (_WARM_UP * moment.steps))
        self._optimizer.param_groups[0]["lr"] = moment.rate * warmth
        self._optimizer.step()
        if (moment.steps - moment.step - 1) % _AGREEING_STEPS == 0:
            # Unlike machines may find unlike eigenvectors, and their encoders would drift apart.
            self._group.average([parameter.detach() for parameter in self._parameters])
        return reported

    def state(self) -> State:
        return optimizer_state(self._optimizer)

    def restore(self, state: State) -> None:
        restore_optimizer(self._optimizer, state)

    def _backward(self, pairs: Pairs, weight: float) -> tuple[Tensor, Tensor]:
        """Add each pair's gradient times ``weight``. Returns some estimates, and their loss."""
        encoder, objective = self._points.encoder, self._objective
        device = encoder.centre.device
        nodes, ends = compact(pairs.pair_index)
        rows = self._points.landmark_dist.index_select(0, nodes).to(device)
        learning = [p for p in self._parameters if p.requires_grad]
        if self._is_compiled:
            raw = encoder.raw(rows)
            local = Pairs(ends, pairs.pair_dist)
            gradient, estimate = compiled_gradient(raw.detach(), objective, local)
            raw.backward(weight * gradient, inputs=learning)
            return estimate, objective.loss(estimate, pairs.pair_dist[: len(estimate)])

        z, ends = encoder(rows), ends.to(device)
        if device.type == "cuda":  # there, only indexing sums a node's gradients in a fixed order
            z = z[ends.flatten()]
            ends = torch.arange(ends.numel(), device=device).view(2, -1)
        estimate = objective.decoder(z, ends)
        loss = objective.loss(estimate, pairs.pair_dist.to(device))
        (weight * len(estimate) * loss).backward(inputs=learning)
        return estimate.detach(), loss.detach()


class Soap(torch.optim.Optimizer):
    """SOAP, of Vyas et al., *SOAP: Improving and Stabilizing Shampoo using Adam* (2025).

    A node's landmark distances are nearly collinear, so Adam, which scales each weight alone,
    crawls. SOAP runs Adam along the principal axes of each matrix's gradients. On anything but a
    matrix it is Adam. Each group of parameters has its own ``lr``.
    """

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

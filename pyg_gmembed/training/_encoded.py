"""Points that a network makes from landmark distances."""

import copy
import math

import torch
from torch import Tensor, nn

from pyg_gmembed._sampling import Pairs, compact
from pyg_gmembed._support.checks import as_seed
from pyg_gmembed._support.isolation import standard_settings
from pyg_gmembed._support.state import State
from pyg_gmembed.nn import LandmarkEncoder
from pyg_gmembed.training._distributed import ProcessGroup
from pyg_gmembed.training._objective import Objective, decoder_parameters, fault
from pyg_gmembed.training._points import (
    Learner,
    Moment,
    TrainedPoints,
    optimizer_state,
    restore_optimizer,
)
from pyg_gmembed.training._soap import Soap

_CHUNK = 1 << 12
_WARM_UP = 0.03  # of a stage
_AGREEING_STEPS = 50
_IMITATION_ROWS, _IMITATION_RATE = 1024, 1e-2


class EncodedPoints(TrainedPoints):
    """Each node's point is an encoder's output. A stage trains that encoder in place, with SOAP.

    Args:
        encoder: A calibrated encoder, on the decoder's device. It takes on the decoder's space.
        landmark_dist: ``[N, L]``: its input for each node.

    >>> from pyg_gmembed.spaces import Normed
    >>> EncodedPoints(LandmarkEncoder(4, Normed(3)), torch.ones(10, 4)).raw().shape
    torch.Size([10, 3])
    """

    def __init__(self, encoder: LandmarkEncoder, landmark_dist: Tensor) -> None:
        self.encoder = encoder
        self.landmark_dist = landmark_dist

    @torch.no_grad()
    @standard_settings()
    def raw(self) -> Tensor:
        """``[N, num_floats]`` on the CPU. Equal rows give equal numbers, in any batch."""
        # A float32 product rounds a row by its place in the batch. A subclass may insist on it.
        exact = copy.deepcopy(self.encoder).cpu().eval()
        if type(exact).raw is LandmarkEncoder.raw:
            exact.double()
        out = torch.empty(len(self.landmark_dist), exact.space.num_floats)
        for rows, part in zip(self.landmark_dist.split(_CHUNK), out.split(_CHUNK), strict=True):
            part.copy_(exact.raw(rows.cpu()))
        return out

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

    def step(self, batches: list[Pairs], moment: Moment) -> Tensor:
        estimates = [self._estimate(pairs) for pairs in batches]
        losses = [
            self._objective.loss(estimate, pairs.pair_dist.to(estimate.device))
            for estimate, pairs in zip(estimates, batches, strict=True)
        ]
        size = len(batches[0].pair_dist)
        shares = [pairs.weight * len(pairs.pair_dist) / size for pairs in batches]
        self._optimizer.zero_grad()
        weighted = [share * loss for share, loss in zip(shares, losses, strict=True)]
        torch.autograd.backward(weighted, inputs=[p for p in self._parameters if p.requires_grad])

        reported = losses[0].detach().clone()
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

    def _estimate(self, pairs: Pairs) -> Tensor:
        encoder = self._points.encoder
        device = encoder.centre.device
        nodes, ends = compact(pairs.pair_index)
        z = encoder(self._points.landmark_dist.index_select(0, nodes).to(device))
        ends = ends.to(device)
        if device.type == "cuda":  # there, only indexing sums a node's gradients in a fixed order
            z = z[ends.flatten()]
            ends = torch.arange(ends.numel(), device=device).view(2, -1)
        return self._objective.decoder(z, ends)

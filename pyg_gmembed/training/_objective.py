"""What a stage minimises."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from pyg_gmembed.nn import DistanceDecoder, DistortionLoss
from pyg_gmembed.training._ranking import Ranking

Loss = Callable[[Tensor, Tensor], Tensor]


class Objective:
    """A loss on the decoder's estimates.

    Args:
        decoder: What turns pairs of points into estimates.
        loss: A function of ``[P]`` estimates and true distances that gives one number. By default
            the mean of abs(estimate / d − 1), for which free points have compiled steps.
            ``DistortionLoss("worst")`` has steps of its own, which hold the decoder still.
        ranking: A further term, for free points, that puts neighbours ahead of other nodes.
        trains_decoder: Whether α, the scale and the space's own parameters learn with the points.

    >>> from pyg_gmembed.spaces import Normed
    >>> objective = Objective(DistanceDecoder(Normed(2)))
    >>> round(float(objective.loss(torch.tensor([3.0]), torch.tensor([2.0]))), 2)
    0.5
    """

    def __init__(
        self,
        decoder: DistanceDecoder,
        loss: Loss | None = None,
        ranking: Ranking | None = None,
        trains_decoder: bool = True,
    ) -> None:
        self.decoder = decoder.keep_unit()  # free points grow to any scale
        self.loss = DistortionLoss() if loss is None else loss
        self.ranking = ranking
        self.trains_decoder = trains_decoder


def decoder_parameters(objective: Objective) -> list[nn.Parameter]:
    """Those that learn."""
    return [
        p for p in objective.decoder.parameters() if p.requires_grad and objective.trains_decoder
    ]


def step_kind(loss: object) -> str | None:
    """The compiled step that a loss offers: "relative", "worst" or None."""
    return getattr(loss, "step_kind", None)


def derivatives(objective: Objective, estimate: Tensor, true: Tensor) -> Tensor:
    """The loss's derivative in each estimate, as large on average as the relative loss's."""
    relative = (estimate - true).sign() * (objective.decoder.unit / true)
    if step_kind(objective.loss) is not None:  # in the worst case, an interval picks the pairs
        return relative
    estimate = estimate.detach().requires_grad_()
    with torch.enable_grad():
        (own,) = torch.autograd.grad(objective.loss(estimate, true), estimate)
    size = own.abs().mean().clamp(min=torch.finfo(own.dtype).tiny)
    return own / size * relative.abs().mean()


def fault(objective: Objective, estimate: Tensor, loss: float) -> FloatingPointError:
    """Why a step's numbers are not finite."""
    name = type(objective.decoder.space).__name__
    if not estimate.isfinite().all():
        cause = f"the space {name} gave a distance that is not finite; check_space tests a space"
    elif not torch.tensor(loss).isfinite():
        cause = "the loss is not finite, though the estimates are; are some lengths extreme?"
    else:
        cause = f"a gradient is not finite; check_space tests those of the space {name}"
    return FloatingPointError(cause)

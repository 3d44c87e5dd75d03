"""The distortion loss."""

import torch
from torch import Tensor, nn

KINDS = ("relative", "squared", "absolute", "worst")

_SMOOTHING = 0.005


class DistortionLoss(nn.Module):
    """How far estimates e are from true distances d: as a mean over pairs, or at the worst one.

    | ``kind`` | Loss |
    |---|---|
    | ``"relative"`` | abs(e / d − 1), quadratic within ``smoothing`` of 0 |
    | ``"squared"`` | ((e / D)^2α − (d / D)^2α)², the paper's |
    | ``"absolute"`` | abs((e / D)^α − (d / D)^α), the paper's other one |
    | ``"worst"`` | Twice the largest abs(log(e / d)), as a log-sum-exp at ``smoothing`` |

    D is the ``diameter``, and α is ``alpha``, which should be the decoder's own fixed one. Pairs
    with no path are left out, as are those at distance 0 from the relative and the worst loss.

    At its best scale, the worst loss is the logarithm of the estimates' worst-case distortion. Use
    it with α = 1, and with near pairs in each batch. It leaves out estimates of exactly 0, which
    have no gradient. ``smoothing`` is by default 0.05 there, and otherwise 0.005.

    >>> DistortionLoss(smoothing=0)(torch.tensor([1.5, 2.0, 9.0]), torch.tensor([1.0, 2.0, 0.0]))
    tensor(0.2500)
    """

    def __init__(
        self,
        kind: str = "relative",
        *,
        smoothing: float | None = None,
        alpha: float = 1.0,
        diameter: float = 1.0,
    ) -> None:
        super().__init__()
        if kind not in KINDS:
            raise ValueError(f"The loss must be one of {KINDS}, not {kind!r}.")
        if smoothing is None:
            smoothing = 0.05 if kind == "worst" else _SMOOTHING
        if isinstance(alpha, str) or not (alpha > 0 and diameter > 0 and smoothing >= 0):
            raise ValueError("'alpha' and 'diameter' must be positive, and 'smoothing' at least 0.")
        self.kind = kind
        self.smoothing = smoothing
        self.alpha = alpha
        self.diameter = diameter

    @property
    def step_kind(self) -> str | None:
        """@private The compiled step that minimises it: "relative", "worst" or None."""
        is_sharp = self.kind == "relative" and self.smoothing <= _SMOOTHING
        has_step = type(self).forward is DistortionLoss.forward and (
            is_sharp or self.kind == "worst"
        )
        return self.kind if has_step else None

    def forward(self, estimate: Tensor, target: Tensor) -> Tensor:
        """The loss of ``estimate`` against the true distances ``target``, of the same shape."""
        if estimate.shape != target.shape:
            raise ValueError(
                f"There are {list(estimate.shape)} estimates for {list(target.shape)} distances."
            )
        estimate = estimate.to(torch.promote_types(estimate.dtype, torch.float32))  # sums overflow
        if self.kind == "worst":
            return self._worst(estimate, target)
        relative = self.kind == "relative"
        skipped = (target <= 0 if relative else target < 0) | (target == torch.inf)
        estimate, target = estimate.masked_fill(skipped, 1), target.masked_fill(skipped, 1)
        if relative:
            ratio = estimate / target
            total = nn.functional.smooth_l1_loss(
                ratio, torch.ones_like(ratio), reduction="sum", beta=self.smoothing
            )
        else:
            power = self.alpha * (2 if self.kind == "squared" else 1)
            own, true = ((t / self.diameter).clamp(min=1e-30) ** power for t in (estimate, target))
            total = ((own - true).square() if self.kind == "squared" else (own - true).abs()).sum()
        return total / (skipped.numel() - skipped.sum()).clamp(min=1)

    def _worst(self, estimate: Tensor, target: Tensor) -> Tensor:
        skipped = (target <= 0) | (target == torch.inf) | (estimate == 0)
        ratio = estimate.masked_fill(skipped, 1) / target.masked_fill(skipped, 1)
        error = ratio.log().abs().masked_fill(skipped, -torch.inf)
        error = nn.functional.pad(error.flatten(), (1, 0))  # so that no pairs give 0
        if self.smoothing == 0:
            return 2 * error.max()
        return 2 * self.smoothing * (error / self.smoothing).logsumexp(0)

    def extra_repr(self) -> str:
        settings = f"smoothing={self.smoothing}, alpha={self.alpha}, diameter={self.diameter}"
        return f"{self.kind!r}, {settings}"

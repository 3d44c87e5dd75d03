"""From pairs of points to estimated distances, and the loss on those."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor, nn

from pyg_gmembed._support.checks import can_read_values, check_pairs
from pyg_gmembed.distances.landmarks import typical_distance
from pyg_gmembed.spaces import Points, Space

if TYPE_CHECKING:
    from torch_geometric.data import Data


_LACKS_UNIT = (
    "This decoder was trained in each graph's own unit. Call its calibrate(data.distance_unit), "
)

KINDS = ("relative", "squared", "absolute", "worst")

_SMOOTHING = 0.005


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


class DistanceDecoder(Calibrated):
    """Estimate true distances as ``unit · (distance / s)^(1/α)``, with a learned scale s.

    It sees points alone. So across two components it gives a finite number that means nothing,
    and may be 0. `pyg_gmembed.Embedding.distance` knows the components, and gives infinity.

    Args:
        space: The space of the points.
        alpha: The Hölder exponent α, or ``"learn"`` to train it, starting from 1. Estimates obey
            the triangle inequality only for α ≥ 1.

    >>> from torch_geometric.data import Data
    >>> from pyg_gmembed.spaces import Normed
    >>> batch = Data(num_nodes=2, pair_index=torch.tensor([[0], [1]]))
    >>> batch.pair_dist = torch.tensor([8.0])
    >>> DistanceDecoder(Normed(1))(torch.tensor([[0.0], [1.0]]), batch).tolist()
    [8.0]
    """

    unit: Tensor
    """The unit of length, which `calibrate` sets."""

    log_alpha: Tensor
    _lacks_unit = False  # it was trained in each graph's own, and not calibrated since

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
        self._is_calibrated = True
        self._lacks_unit = False
        return self

    def forward(self, z: Points, pair_index: Tensor | Data) -> Tensor:
        """Estimate the true distances of some pairs.

        Args:
            z: N points.
            pair_index: ``[2, P]`` rows of ``z``, or better the batch that has them. With a batch,
                more points than it has nodes are an error, and `calibrate` is not needed: the unit
                is its ``distance_unit`` if it has one, and else the first ``pair_dist`` seen in
                training sets it.

        Returns:
            The estimates ``[P]``.
        """
        if not isinstance(pair_index, Tensor):
            return self._estimate_batch(z, pair_index)
        if self._lacks_unit:
            raise ValueError(_LACKS_UNIT + "or pass the batch in place of its 'pair_index'.")
        if not self._is_calibrated:
            raise ValueError(
                "This decoder has no unit of length yet. Call its calibrate(data.landmark_dist), "
                "or pass the batch in place of its 'pair_index'."
            )
        return self._estimate_pairs(z, pair_index)

    @property
    def has_standard_formula(self) -> bool:
        """@private Whether compiled steps and `pair_estimator` can stand in for `forward`."""
        return type(self).forward is DistanceDecoder.forward

    def pair_estimator(self, z: Points) -> Callable[[int, int], Tensor]:
        """@private A quick `forward` for two indices into CPU points, without a gradient."""
        distance = self.space.pair_distance(z)
        log_scale, alpha, unit = self.log_scale.detach(), self.alpha.detach(), self.unit

        def estimate(u: int, v: int) -> Tensor:
            log = torch.scalar_tensor(distance(u, v), dtype=unit.dtype, device="cpu").log_()
            return log.sub_(log_scale).div_(alpha).exp_().mul_(unit)

        return estimate

    def keep_unit(self) -> Self:
        """@private Take the unit as it is, calibrated or not."""
        self._is_calibrated = True
        return self

    def adopt_unit(self, distance_unit: Tensor | None) -> None:
        """@private Serve one graph from now on, if training was in each graph's own unit."""
        if not self._lacks_unit:
            return
        if distance_unit is None or distance_unit.min() != distance_unit.max():
            raise ValueError(_LACKS_UNIT + "or pass one graph that has 'distance_unit'.")
        self.calibrate(distance_unit)

    def _estimate_batch(self, z: Points, batch: Data) -> Tensor:
        if "pair_index" not in batch:
            raise ValueError("The batch has no 'pair_index': apply AddDistancePairs to it.")
        rows = batch.get("pair_row_index")  # `subgraph` slices these, and leaves the pairs alone
        is_checked = rows is not None and can_read_values()
        if is_checked and not torch.equal(rows, torch.arange(len(rows), device=rows.device)):
            raise ValueError("The nodes were renumbered after AddDistancePairs, so apply it again.")
        if can_read_values() and len(z) < batch.num_nodes and (batch.pair_index >= len(z)).any():
            raise ValueError(
                f"There are {len(z)} points for {batch.num_nodes} nodes, and near pairs reach past "
                "the seed nodes. Pass every node's point, or use AddDistancePairs(near=0)."
            )
        if len(z) > batch.num_nodes:
            raise ValueError(
                f"The pairs number a batch's {batch.num_nodes} nodes, but there are {len(z)} "
                "points. If those are the whole graph's, pass z[batch.n_id]."
            )
        if "distance_unit" in batch:
            self._lacks_unit |= self.training
            estimate = self._estimate_pairs(z, batch.pair_index)
            return estimate * (batch.distance_unit[batch.pair_index[0]] / self.unit)
        if self.training and not self._is_calibrated and len(batch.get("pair_dist", ())):
            self.calibrate(batch.pair_dist[batch.pair_dist.isfinite()])
        return self._estimate_pairs(z, batch.pair_index)

    def _estimate_pairs(self, z: Points, pair_index: Tensor) -> Tensor:
        check_pairs(pair_index, z)
        dtype = torch.promote_types(self.unit.dtype, torch.float32)  # the floor is below float16
        distance = self.space.distance(z, pair_index).to(dtype).to(self.unit.device)
        # The floor keeps the power's gradient finite at 0, and the sign makes the result 0 there.
        log = distance.clamp(min=1e-30).log()
        estimate = ((log - self.log_scale) / self.alpha).exp()
        return (estimate * (self.unit * distance.detach().sign())).to(self.unit.dtype)

    # A state has this key only while it holds.

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self._lacks_unit:
            destination[prefix + "lacks_unit"] = torch.tensor(True)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        self._lacks_unit = bool(state_dict.pop(prefix + "lacks_unit", False))
        super()._load_from_state_dict(state_dict, prefix, *rest)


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

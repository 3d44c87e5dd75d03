"""What a stage minimises: a loss on the decoder's estimates, and a term that ranks neighbours."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from pyg_gmembed._kernels.sampling import keep_closest
from pyg_gmembed._support.devices import runs_triton
from pyg_gmembed._support.state import State
from pyg_gmembed.distances.ladder import Ladder
from pyg_gmembed.distances.levels import Pairs
from pyg_gmembed.nn import DistanceDecoder, DistortionLoss

_SLOTS = 4  # hard negatives for each node
_MINED_WITHIN = 2.0  # times a node's reach
_TRIPLETS = 0.12  # for each pair of the top level
_MARGIN = 1.2  # how many times farther than a neighbour a negative should lie

# In units of the ladder's `near`: what all corrections weigh together, and the most that one does.
# Around hubs most triplets stay out of order, and each at full weight would distort the rest.
_TOTAL_WEIGHT, _MOST_WEIGHT = 1.2, 24.0
_STREAM = 3

Loss = Callable[[Tensor, Tensor], Tensor]


class Ranking:
    """A triplet term, which draws a node's neighbours in and pushes out others that lie closer.

    Random pairs almost never meet such a hard negative. So each node keeps the closest that
    training has come across, which takes no further search.

    Args:
        ladder: Its distances must have edges. The term weighs in proportion to its ``near``, and
            respects its nodes.

    >>> from pyg_gmembed.datasets import WheelGraph
    >>> from pyg_gmembed.distances import GraphDistances
    >>> from pyg_gmembed.nn import DistanceDecoder
    >>> from pyg_gmembed.spaces import Normed
    >>> from pyg_gmembed.training import Objective
    >>> ladder = Ladder(GraphDistances(WheelGraph(9)[0]), near=0.2)
    >>> objective = Objective(DistanceDecoder(Normed(2)), ranking=Ranking(ladder))
    """

    def __init__(self, ladder: Ladder) -> None:
        self._scope = scope = ladder.scope
        self._near = ladder.near
        edges = scope.distances.edges()
        if edges is None or scope.adjacency is None:
            raise ValueError(f"{scope.distances} has no edges, so no neighbours to rank.")
        self._offsets = torch.tensor(scope.adjacency.indptr).long()
        # A node without neighbours reads one entry past its own.
        self._heads = torch.tensor(np.pad(scope.adjacency.indices, (0, 1)))
        # A node that is truly about as close as a neighbour is no negative.
        longest = np.zeros(scope.distances.num_nodes, np.float32)
        np.maximum.at(longest, edges[0].numpy(), scope.distances.edge_lengths().float().numpy())
        reach = _MARGIN * (longest if scope.scale is None else longest / scope.scale)
        self._reach = torch.tensor(reach)
        empty = torch.full([len(reach) * _SLOTS], torch.inf, dtype=torch.float32)
        self._slots = _packed(empty, torch.tensor(0))

    def _to(self, device: torch.device) -> None:
        for name in ("_offsets", "_heads", "_reach", "_slots"):
            setattr(self, name, getattr(self, name).to(device))

    def _mine(self, pairs: Pairs, estimate: Tensor) -> None:
        """Offer estimated pairs to their nodes' slots, each of which keeps the closest negative."""
        ends, directed = pairs.pair_index, self._scope.distances.directed
        if not runs_triton(ends.device):
            seen = ends.numpy(), pairs.pair_dist.numpy(), estimate.float().numpy()
            slots = self._slots.view(-1, _SLOTS).numpy()
            keep_closest(seen, directed, self._reach.numpy(), _MINED_WITHIN, slots)
            return
        for u, v in (ends,) if directed else (ends, ends.flip(0)):
            reach = self._reach[u]
            is_negative = (estimate < _MINED_WITHIN * reach) & (pairs.pair_dist > reach)
            offer = _packed(estimate.where(is_negative, torch.inf), v)
            self._slots.scatter_reduce_(0, u * _SLOTS + (u + v) % _SLOTS, offer, "amin")

    def _corrections(
        self, step: int, size: int, rank: int, estimate: Callable[[Tensor], Tensor]
    ) -> Pairs:
        """Random triplets as two pairs each, with distances that would put them in order.

        Those that are in order already are padding, at distance 0.
        """
        seed = int(self._scope.rng(_STREAM, step, rank).integers(2**62))
        count, device = int(_TRIPLETS * size) + 1, self._slots.device
        generator = torch.Generator(device).manual_seed(seed)
        slot = torch.randint(len(self._slots), [count], generator=generator, device=device)
        u, held = slot // _SLOTS, self._slots.take(slot)
        first = self._offsets.take(u)
        degree = self._offsets.take(u + 1) - first
        arc = first + (torch.rand(count, generator=generator, device=device) * degree).long()
        neighbour = self._heads.take(arc)
        closeness, negative = _unpacked(held)
        ends = torch.cat([u, u, neighbour, negative]).view(2, -1)
        near, far = estimate(ends).float().view(2, -1)

        is_triplet = (degree > 0) & (closeness < torch.inf)
        self._slots[slot] = _packed(far, negative).where(is_triplet, held)
        is_violated = is_triplet & (far > 0) & (far < _MARGIN * near)
        middle = near.sqrt() * far.sqrt() * is_violated
        wanted = torch.stack([middle / _MARGIN**0.5, middle * _MARGIN**0.5])
        weight = (_TOTAL_WEIGHT * size / (2 * is_violated.sum())).clamp(max=_MOST_WEIGHT)
        # A triplet's two pairs step one after the other.
        ends = ends.view(2, 2, -1).mT.flatten(1)
        return Pairs(ends, wanted.T.flatten(), self._near * weight)  # type: ignore[arg-type]

    def _state(self) -> State:
        closeness, negative = _unpacked(self._slots.view(-1, _SLOTS).cpu())
        return {"intruder": negative.int(), "closeness": closeness}

    def _restore(self, state: State, rank: int) -> None:
        """Take one rank's slots from the stacked `_state` of all."""
        self._slots.copy_(_packed(state["closeness"][rank], state["intruder"][rank]).flatten())


def _packed(closeness: Tensor, negative: Tensor) -> Tensor:
    """A slot is one integer: a negative's estimate, then its index. Such floats sort as bits."""
    return closeness.view(torch.int32).long() << 32 | negative


def _unpacked(slots: Tensor) -> tuple[Tensor, Tensor]:
    return (slots >> 32).int().view(torch.float32), slots & 0xFFFFFFFF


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
    """The decoder's parameters that the objective trains."""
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

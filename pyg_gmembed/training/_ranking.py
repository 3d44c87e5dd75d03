"""The ranking term, which puts a node's neighbours ahead of the other nodes."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels import ranking
from pyg_gmembed._sampling import Ladder, Pairs

_SLOTS = 4
_CONTESTS = 0.12  # for each pair of the top level
_MARGIN = 1.2  # how many times farther than a neighbour an intruder should lie

# In units of the ladder's `near`: what all corrections weigh together, and the most that one does.
# Around hubs most contests are lost for good, and each at full weight would distort the rest.
_TOTAL_WEIGHT, _MOST_WEIGHT = 1.2, 24.0
_STREAM = 3


class Ranking:
    """A term that draws a node's neighbours in, and pushes out the *intruders* that lie closer.

    Random pairs almost never meet an intruder. So each node keeps the closest that training has
    come across, which takes no further search.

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
        self._neighbours = scope.adjacency.indptr, scope.adjacency.indices
        # A node that is truly about as close as a neighbour is no intruder.
        longest = np.zeros(scope.distances.num_nodes, np.float32)
        np.maximum.at(longest, edges[0].numpy(), scope.distances.edge_lengths().float().numpy())
        self._reach = _MARGIN * (longest if scope.scale is None else longest / scope.scale)
        self._intruder = np.zeros((len(self._reach), _SLOTS), np.int32)
        self._closeness = np.full(self._intruder.shape, np.inf, np.float32)

    def _notice(self, pairs: Pairs, estimate: Tensor) -> None:
        """Look for intruders among pairs that training has estimated."""
        seen = pairs.pair_index.numpy(), pairs.pair_dist.numpy(), estimate.numpy()
        directed = self._scope.distances.directed
        ranking.keep_closest(seen, directed, self._reach, self._intruder, self._closeness)

    def _corrections(
        self, step: int, size: int, rank: int, estimate: Callable[[Tensor], Tensor]
    ) -> Pairs:
        """Neighbours and intruders that are out of order, with distances that would order them."""
        seed = int(self._scope.rng(_STREAM, step, rank).integers(2**62))
        slots = self._intruder, self._closeness
        ends = ranking.draw_contests(*self._neighbours, *slots, seed, int(_CONTESTS * size) + 1)
        estimates = estimate(torch.from_numpy(ends)).numpy()
        lost, wanted = ranking.judge_contests(ends, estimates, _MARGIN, self._closeness)
        weight = self._near * min(_TOTAL_WEIGHT * size / max(len(wanted), 1), _MOST_WEIGHT)
        return Pairs(torch.from_numpy(lost), torch.from_numpy(wanted), weight)

    def _state(self) -> dict[str, Tensor]:
        """Views of all that it has learned."""
        return {
            "intruder": torch.from_numpy(self._intruder),
            "closeness": torch.from_numpy(self._closeness),
        }


class ResidentRanking:
    """A `Ranking` in tensors on a GPU. A slot is one integer: its closeness, then its intruder."""

    def __init__(self, ranking: Ranking, device: torch.device) -> None:
        self._ranking = ranking
        arrays = *ranking._neighbours, ranking._reach, ranking._closeness, ranking._intruder
        offsets, heads, self._reach, *slots = (torch.tensor(x, device=device) for x in arrays)
        self._offsets, self._heads = offsets.long(), heads.long()
        self._slots = _packed(*slots).flatten()
        self._generator = torch.Generator(device)

    def notice(self, pairs: Pairs, estimate: Tensor) -> None:
        ends = pairs.pair_index
        for u, v in (ends,) if self._ranking._scope.distances.directed else (ends, ends.flip(0)):
            reach = self._reach[u]
            intrudes = (estimate < ranking.NOTICED_WITHIN * reach) & (pairs.pair_dist > reach)
            offer = _packed(estimate.where(intrudes, torch.inf), v)
            self._slots.scatter_reduce_(0, u * _SLOTS + (u + v) % _SLOTS, offer, "amin")

    def corrections(
        self, step: int, size: int, rank: int, estimate: Callable[[Tensor], Tensor]
    ) -> tuple[Pairs, Tensor]:
        """As `Ranking` gives them, among padding, and their weight."""
        self._generator.manual_seed(
            int(self._ranking._scope.rng(_STREAM, step, rank).integers(2**62))
        )
        shape, device = (2, int(_CONTESTS * size) + 1), self._slots.device
        slot, arc = torch.randint(2**62, shape, generator=self._generator, device=device)
        slot = slot % len(self._slots)
        u, held = slot // _SLOTS, self._slots[slot]
        degree = self._offsets[u + 1] - self._offsets[u]
        arc = (self._offsets[u] + arc % degree.clamp(min=1)).clamp(max=len(self._heads) - 1)
        closeness, intruder = _unpacked(held)
        ends = torch.stack([u.repeat(2), torch.cat([self._heads[arc], intruder])])
        near, far = estimate(ends).view(2, -1)

        is_contest = (degree > 0) & closeness.isfinite()
        self._slots[slot] = _packed(far, intruder).where(is_contest, held)
        is_lost = is_contest & (far > 0) & (far < _MARGIN * near)
        middle = near.sqrt() * far.sqrt() * is_lost
        wanted = torch.cat([middle / _MARGIN**0.5, middle * _MARGIN**0.5])
        weight = (_TOTAL_WEIGHT * size / (2 * is_lost.sum())).clamp(max=_MOST_WEIGHT)
        return Pairs(ends, wanted), self._ranking._near * weight

    def write_back(self) -> None:
        closeness, intruder = _unpacked(self._slots.view(-1, _SLOTS).cpu())
        self._ranking._closeness[:], self._ranking._intruder[:] = closeness, intruder


def _packed(closeness: Tensor, intruder: Tensor) -> Tensor:
    """Floats above 0 sort as their bits do."""
    return closeness.view(torch.int32).long() << 32 | intruder


def _unpacked(slots: Tensor) -> tuple[Tensor, Tensor]:
    return (slots >> 32).int().view(torch.float32), slots & 0xFFFFFFFF

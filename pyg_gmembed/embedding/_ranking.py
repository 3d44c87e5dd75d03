"""The ranking term, which puts a node's neighbours ahead of the other nodes.

Uniform pairs almost never meet the few *intruders*: nodes that lie closer than a neighbour without
being one. So each node keeps the closest that training has come across, at no extra search.
"""

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels.sampling import keep_closest
from pyg_gmembed.distances._pairs import Pairs, PairSampler

_SLOTS = 16
_NEIGHBOURS, _INTRUDERS = 2, 4  # compared, each with each, for every anchor of a batch
_STREAM = 100
_PAIRS_PER_ANCHOR = 24
_SOFTNESS = 0.1  # the difference in log distance over which an order turns from right to wrong


class Ranking:
    def __init__(self, sampler: PairSampler, edges: Tensor) -> None:
        count = sampler.distances.num_nodes
        tails, heads = edges[:, edges[0].argsort(stable=True)].numpy()
        allowed = sampler.allows(tails, heads)
        tails, self._heads, self._sampler = tails[allowed], heads[allowed], sampler
        self._degree = np.bincount(tails, minlength=count)
        self._first, self._anchors = self._degree.cumsum() - self._degree, np.unique(tails)
        self._reach = sampler.distances._reach().astype(np.float32)
        self.intruder = torch.arange(count, dtype=torch.int32)[:, None].repeat(1, _SLOTS)
        self.closeness = torch.full((count, _SLOTS), torch.inf)  # infinite while a slot is empty

    def draw(self, step: int, batch_size: int) -> Tensor:
        """``[2, P]`` pairs from some anchors to their neighbours and intruders."""
        rng = self._sampler.rng(_STREAM, step)
        size = batch_size // _PAIRS_PER_ANCHOR + 1 if len(self._anchors) else 0
        anchor = self._anchors[rng.integers(max(len(self._anchors), 1), size=(size, 1))]
        arc = self._first[anchor] + (rng.random((size, _NEIGHBOURS)) * self._degree[anchor]).astype(
            int
        )
        self._drawn = anchor, rng.integers(_SLOTS, size=(size, _INTRUDERS))
        others = np.concatenate([self._heads[arc], self.intruder.numpy()[self._drawn]], 1)
        return torch.from_numpy(np.stack([anchor.repeat(others.shape[1]), others.ravel()]))

    def loss(self, estimate: Tensor, batch: Pairs, batch_estimate: Tensor) -> Tensor:
        """The smoothed share of wrong orders among the last draw. It also takes in the batch."""
        rows, closeness = estimate.view(-1, _NEIGHBOURS + _INTRUDERS), self.closeness.numpy()
        filled = closeness[self._drawn] < np.inf
        closeness[self._drawn] = np.where(
            filled, rows[:, _NEIGHBOURS:].detach().cpu().numpy(), np.inf
        )
        seen = (batch.ends.numpy(), batch.dist.numpy(), batch_estimate.detach().cpu().numpy())
        keep_closest(*seen, self._reach, self.intruder.numpy(), closeness)

        log = rows.clamp(min=1e-30).log() / _SOFTNESS
        wrong = (log[:, :_NEIGHBOURS, None] - log[:, None, _NEIGHBOURS:]).sigmoid()
        return (wrong * torch.from_numpy(filled).to(wrong)[:, None]).sum() / max(wrong.numel(), 1)

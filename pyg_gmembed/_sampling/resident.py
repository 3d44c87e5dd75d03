"""A ladder's pairs, drawn on the device that trains."""

from weakref import finalize

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._sampling.pairs import Block, Pairs


class ResidentBlocks:
    """Each block is copied to the device once, and stays there while its level keeps it."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._generator = torch.Generator(device)
        self._copies: dict[int, list[Tensor]] = {}

    def scattered(self, block: Block, size: int, seed: int) -> Pairs:
        """``size`` pairs. Hidden ones stay in, at distance 0, as counting them would be a sync."""
        key = id(block.dist)
        if key not in self._copies:
            arrays = (torch.from_numpy(np.ascontiguousarray(array)) for array in block)
            self._copies[key] = [array.to(self._device, copy=True) for array in arrays]
            finalize(block.dist, self._copies.pop, key)
        sources, targets, row, dist = self._copies[key]
        self._generator.manual_seed(seed)
        entry = torch.randint(dist.numel(), [size], generator=self._generator, device=self._device)
        s, t = entry // dist.size(1), entry % dist.size(1)
        ends = torch.stack([sources[s], targets[row[s], t].long().clamp(min=0)])
        return Pairs(ends, dist[s, t])

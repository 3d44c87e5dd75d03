"""The two extremes of a query: a single pair at once, and very many in bounded memory."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._storage.contents import Contents
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.spaces import PairDistance

_BLOCK = 1 << 18  # pairs
_INTEGERS = frozenset([int, np.int64, np.int32])


def blocks(first: Tensor, second: Tensor, start: int = 0) -> Iterator[tuple[Tensor, slice]]:
    """The pairs of two broadcast views, as ``[2, P]`` blocks and their spans in a flat result."""
    if first.numel() <= _BLOCK:
        ends = torch.stack([first, second]).reshape(2, first.numel())
        yield ends, slice(start, start + first.numel())
    elif len(first) == 1:
        yield from blocks(first[0], second[0], start)
    else:
        row_size = first[0].numel()
        rows = max(1, _BLOCK // row_size)
        for k in range(0, len(first), rows):
            yield from blocks(first[k : k + rows], second[k : k + rows], start + k * row_size)


class SinglePair:
    """`Contents.estimate` for two integers, to the last bit, without autograd or batching."""

    def __init__(self, contents: Contents) -> None:
        decoder = contents.decoder
        self._contents = contents
        self._is_usable = type(decoder) is DistanceDecoder and contents.edges is None
        self._component = contents.component.numpy()
        self._unit = decoder.unit
        self._log_scale = decoder.log_scale.detach()
        self._alpha = decoder.alpha.detach()

    def serves(self, u: Any, v: Any) -> bool:
        """Anything else, errors included, takes the general path."""
        are_integers = type(u) in _INTEGERS and type(v) in _INTEGERS
        count = len(self._component)
        return self._is_usable and are_integers and 0 <= u < count and 0 <= v < count

    def estimate(self, u: Any, v: Any) -> Tensor:
        """Of two integers that it `serves`."""
        if self._component[u] != self._component[v]:
            return self._unit.new_full((), math.inf)
        distance = 0.0 if u == v else self._distance(u, v)
        # The decoder's own operations, so that they round as they do in a batch.
        log = self._unit.new_full((), distance).log_()
        return log.sub_(self._log_scale).div_(self._alpha).exp_().mul_(self._unit)

    @cached_property
    def _distance(self) -> PairDistance:
        return self._contents.decoder.space._pair_distance(self._contents.points)

"""The two extremes of a query: a single pair at once, and very many in bounded memory."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels.answers import answer_pair
from pyg_gmembed._storage.state import MANY_POINTS, EmbeddingState
from pyg_gmembed._support.isolation import on_cpu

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
    """`EmbeddingState.answer` for two integers, without autograd or batching."""

    def __init__(self, state: EmbeddingState) -> None:
        self._state = state
        # A copy, as a NumPy view would dangle once its tensor has gone to another process.
        self._component = state.component.int().numpy().copy()
        self._scale = state.landmarks.scale.tolist()
        self._rule = state.rule[:]  # numba takes a plain tuple faster
        is_usable = state.decoder.has_standard_formula and state.decoder.unit.element_size() >= 4
        is_usable &= state.landmarks.zone_slack is None and len(state.raw) <= MANY_POINTS
        self._is_one_sided = state.is_one_sided
        self._count = len(state.raw) if is_usable else 0

    def serves(self, u: Any, v: Any) -> bool:
        """Anything else, errors included, takes the general path."""
        are_integers = type(u) in _INTEGERS and type(v) in _INTEGERS
        return are_integers and 0 <= u < self._count and 0 <= v < self._count and u != v

    def answer(self, u: Any, v: Any, clamp: bool) -> Tensor:
        """Of two integers that it `serves`."""
        table = self._state.landmarks
        estimate = self._estimate(u, v) if u < v or self._is_one_sided else self._estimate(v, u)
        if self._component[u] != self._component[v]:
            return estimate.fill_(math.inf)
        if table.reachability is not None and not table.reachability.reaches(*np.array([[u], [v]])):
            return estimate.fill_(math.inf)
        if (scale := self._scale[self._component[u]]) != 1:
            estimate *= scale
        if not clamp or table.dist is None:
            return estimate
        rows = table.dist.numpy(), int(u), int(v)
        return estimate.fill_(answer_pair(estimate.item(), *rows, table.limits, self._rule))

    @cached_property
    @on_cpu()
    def _estimate(self) -> Callable[[int, int], Tensor]:
        return self._state.decoder.pair_estimator(self._state.points)

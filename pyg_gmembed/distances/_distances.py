"""The interface of a source of true distances."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

_BLOCK = 1 << 24  # distances asked for at once


def as_nodes(nodes: Any, num_nodes: int, name: str) -> Tensor:
    """Checked node indices, on the CPU."""
    try:
        index = torch.as_tensor(nodes).cpu()
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"'{name}' must hold node indices, not names or other objects.") from None
    if index.numel() == 0:
        return index.long()
    if index.is_floating_point() or index.dtype == torch.bool:
        raise TypeError(f"'{name}' must hold whole numbers, not {index.dtype}.")
    index = index.long()
    low, high = map(int, index.aminmax())
    if low < 0 or high >= num_nodes:
        culprit = low if low < 0 else high
        raise IndexError(f"'{name}' names node {culprit}, but there are {num_nodes} nodes.")
    return index


def as_mask(nodes: Any, num_nodes: int, name: str) -> Tensor:
    """A checked mask, from a mask or from node indices."""
    mask = torch.as_tensor(nodes) if isinstance(nodes, Tensor | np.ndarray) else None
    if mask is not None and mask.dtype == torch.bool:
        if mask.shape != (num_nodes,):
            raise ValueError(f"The mask '{name}' has shape {list(mask.shape)}, not [{num_nodes}].")
        return mask.cpu()
    index = as_nodes(nodes, num_nodes, name).view(-1)
    return torch.zeros(num_nodes, dtype=torch.bool).index_fill_(0, index, True)


class Distances(ABC):
    """Exact distances among ``num_nodes`` nodes.

    A subclass sets ``num_nodes`` and gives `between`. The rest follows from it, and may be
    overridden where there is a faster way.

    >>> class Line(Distances):
    ...     num_nodes = 10
    ...
    ...     def between(self, sources, targets=None):
    ...         targets = torch.arange(10) if targets is None else targets
    ...         return (sources[:, None] - targets).abs().float()
    >>> Line().paired(torch.tensor([[0, 7], [4, 5]])).tolist()
    [4.0, 2.0]
    """

    num_nodes: int
    """The number of nodes."""

    names: Sequence[str] | None = None
    """The nodes' names, if they have any."""

    @abstractmethod
    def between(self, sources: Tensor, targets: Tensor | None = None) -> Tensor:
        """The ``[S, T]`` distances, infinite for no path. The targets default to every node."""

    def paired(self, pair_index: Tensor) -> Tensor:
        """The distances ``[P]`` from ``pair_index[0]`` to ``pair_index[1]``."""
        first, second = as_nodes(pair_index, self.num_nodes, "pair_index")
        sources, row = first.unique(return_inverse=True)
        out, done = torch.empty(len(first), dtype=torch.float64), 0
        for chunk in self._chunks(sources):
            inside = (row >= done) & (row < done + len(chunk))
            targets, column = second[inside].unique(return_inverse=True)
            out[inside] = self.between(chunk, targets)[row[inside] - done, column].double()
            done += len(chunk)
        return out

    def components(self) -> Tensor:
        """Each node's component, numbered in the order of their first nodes."""
        return self._found_components

    def edges(self) -> Tensor | None:
        """``[2, E]``: each node's neighbours, with every edge both ways. None if it has none."""
        return None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(num_nodes={self.num_nodes})"

    @cached_property
    def _found_components(self) -> Tensor:
        label, count = torch.full((self.num_nodes,), -1), 0
        while len(rest := (label < 0).nonzero()):
            label[self.between(rest[0])[0].isfinite()] = label[rest[0]] = count
            count += 1
        return label

    def _chunks(self, sources: Tensor) -> Iterator[Tensor]:
        """Groups of sources whose whole rows fit in a bounded block."""
        size = max(1, _BLOCK // max(self.num_nodes, 1))
        return (sources[k : k + size] for k in range(0, len(sources), size))

    def _row_cost(self) -> int:
        """About how many nanoseconds one source's whole row takes."""
        return 10 * self.num_nodes

    def _near(
        self, sources: np.ndarray, count: int, work: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """``[S, count]`` nodes close to each source, and their distances, infinite if unknown.

        ``work`` is the time allowed, in the unit of `_row_cost`.
        """
        reach = min(64, self.num_nodes)
        rank = (reach ** rng.random((len(sources), count))).astype(np.int64).clip(max=reach - 1)
        targets, dist = np.zeros(rank.shape, np.int64), np.full(rank.shape, np.inf)
        done = 0
        for chunk in self._chunks(torch.from_numpy(sources[: max(1, work // self._row_cost())])):
            rows = slice(done, done := done + len(chunk))
            closest = self.between(chunk).topk(reach, largest=False)
            targets[rows] = np.take_along_axis(closest.indices.numpy(), rank[rows], 1)
            dist[rows] = np.take_along_axis(closest.values.numpy(), rank[rows], 1)
        return targets, dist

    def _reach(self) -> np.ndarray:
        """A distance from each node that none of its neighbours exceeds."""
        reach, edges = np.zeros(self.num_nodes), self.edges()
        if edges is not None:
            np.maximum.at(reach, edges[0].numpy(), self.paired(edges).numpy())
        return reach

    def _fingerprint(self) -> str:
        """What tells these distances from others, or '' if only the landmark table can."""
        return ""

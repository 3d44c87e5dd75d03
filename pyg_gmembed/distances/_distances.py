"""The interface of a source of true distances."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

_BLOCK = 1 << 24  # distances asked for at once


def _as_tensor(nodes: Any, name: str) -> Tensor:
    try:
        return torch.as_tensor(nodes).cpu()
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"'{name}' must hold node indices, not names or other objects.") from None


def as_nodes(nodes: Any, num_nodes: int, name: str) -> Tensor:
    """Checked node indices, on the CPU."""
    index = _as_tensor(nodes, name)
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


def as_pairs(pairs: Any, num_nodes: int, name: str) -> Tensor:
    """Checked ``[2, P]`` node indices, on the CPU."""
    ends = as_nodes(pairs, num_nodes, name)
    if ends.dim() != 2 or len(ends) != 2:
        hint = " Transpose it." if ends.shape[1:] == (2,) else ""
        raise ValueError(f"'{name}' must have shape [2, P], not {list(ends.shape)}.{hint}")
    return ends


def as_float64(values: Any) -> Tensor:
    """Numbers on the CPU. Those of a list are not rounded to float32 on the way."""
    if isinstance(values, Tensor):
        return values.detach().cpu().double()
    return torch.from_numpy(np.array(values, dtype=np.float64))


def as_mask(nodes: Any, num_nodes: int, name: str) -> Tensor:
    """A checked mask, from node indices, from booleans, or from a 0 or 1 for each node."""
    given = _as_tensor(nodes, name)
    is_binary = given.shape == (num_nodes,) and bool(((given == 0) | (given == 1)).all())
    if given.dtype == torch.bool or (is_binary and num_nodes > 2):  # [0, 1] names two nodes
        if given.shape != (num_nodes,):
            raise ValueError(f"The mask '{name}' has shape {list(given.shape)}, not [{num_nodes}].")
        return given.bool()
    index = as_nodes(given, num_nodes, name).reshape(-1)
    return torch.zeros(num_nodes, dtype=torch.bool).index_fill_(0, index, True)


def no_nodes(num_sources: int, k: int) -> tuple[Tensor, Tensor]:
    """A result of `Distances.nearest` that is all padding."""
    if k < 1:
        raise ValueError(f"'k' must be at least 1, not {k}.")
    shape = (num_sources, k)
    return torch.full(shape, torch.inf, dtype=torch.float64), torch.full(shape, -1)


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

    def nearest(self, sources: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The k other nodes closest to each source. Training finds its close pairs with this.

        By default it costs a whole row of `between` for each source, so training asks for few.
        Override it where there is a faster way, such as a k-d tree.

        Args:
            sources: ``[S]`` node indices.
            k: How many nodes to find for each.

        Returns:
            Distances and node indices, both ``[S, k]`` and closest first. Ties may go either way.
            A component with too few nodes pads them with infinity and −1.
        """
        sources = as_nodes(sources, self.num_nodes, "sources").view(-1)
        dist, index = no_nodes(len(sources), k)
        width = min(k, self.num_nodes)
        for rows in self._chunks(torch.arange(len(sources))):
            block = self.between(sources[rows]).scatter(1, sources[rows, None], torch.inf)
            closest = block.topk(width, largest=False)
            dist[rows, :width] = closest.values.double()
            index[rows, :width] = closest.indices
        return dist, index.masked_fill_(dist.isinf(), -1)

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

    def _nearest_cost(self, k: int) -> int:
        """About how many nanoseconds `nearest` takes for one source."""
        is_overridden = type(self).nearest is not Distances.nearest
        return 20 * k if is_overridden else self._row_cost()

    def _reach(self) -> np.ndarray:
        """A distance from each node that none of its neighbours exceeds."""
        reach, edges = np.zeros(self.num_nodes), self.edges()
        if edges is not None:
            np.maximum.at(reach, edges[0].numpy(), self.paired(edges).numpy())
        return reach

    def _fingerprint(self) -> str:
        """What tells these distances from others, or '' if only the landmark table can."""
        return ""

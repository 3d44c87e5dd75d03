"""What a graph's arcs alone tell: each node's neighbours, and which nodes a path leads between."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from pyg_gmembed._kernels.graph import (
    HUB_WORDS,
    WORDS,
    fill_reaches,
    finishing_order,
    mark_reached,
    renumber,
    spread_bits,
    to_csr,
)
from pyg_gmembed._kernels.neighborhoods import sum_over_common
from pyg_gmembed._support.linalg import product
from pyg_gmembed._support.state import State

_COUNTED_NODES = 1 << 13  # the pairs of a larger graph are sampled
_SAMPLED_PAIRS = 1 << 16
_NO_LENGTHS = np.empty(0)


class Neighborhoods:
    """Each node's neighbours, as the rows of a matrix of float32 weights without zeros."""

    def __init__(self, matrix: csr_array) -> None:
        self.matrix = matrix
        self.matrix.sort_indices()

    @cached_property
    def degree(self) -> Tensor:
        return torch.from_numpy(np.diff(self.matrix.indptr)).long()

    @classmethod
    def of_arcs(cls, arcs: Tensor, num_nodes: int) -> Self:
        """The neighbourhoods of ``[2, E]`` checked arcs, each of weight 1. Repeats add up."""
        ones = np.ones(arcs.size(1), np.float32)
        return cls(csr_array((ones, tuple(arcs.int().numpy())), (num_nodes, num_nodes)))

    def weight(self, ends: Tensor) -> Tensor:
        """The weight of each of ``[2, P]`` pairs, or 0 where there is no arc."""
        if ends.numel() == 0:  # SciPy would return a sparse array
            return torch.zeros(0)
        return torch.from_numpy(self.matrix[tuple(ends.numpy())])

    def has_edge(self, ends: Tensor) -> Tensor:
        return self.weight(ends) != 0

    def common(self, ends: Tensor, weight: Tensor) -> Tensor:
        """For each of ``[2, P]`` pairs, the sum of ``weight`` over its common neighbours."""
        many, few = ends.where(self.degree[ends[0]] >= self.degree[ends[1]], ends.flip(0))
        many, order = many.sort()
        arrays = many.numpy(), few[order].numpy(), weight.double().numpy()
        total = torch.from_numpy(sum_over_common(self.matrix.indptr, self.matrix.indices, *arrays))
        return torch.empty_like(total).index_copy_(0, order, total)

    def mean(self, x: Tensor) -> Tensor:
        """The weighted mean of the rows of each node's neighbours, or 0 if it has none."""
        total = product(self.matrix, x.new_ones(len(x), 1))
        return product(self.matrix, x).div_(total.masked_fill_(total == 0, 1))


@dataclass(frozen=True, eq=False)
class Reachability:
    """The acyclic graph of the strong components, whose arcs all lead to lower numbers."""

    start: np.ndarray  # [N] int32: the strong component in which a path from each node starts
    end: np.ndarray  # [N] int32: that in which a path to it ends. They differ only for zones.
    offsets: np.ndarray  # compressed rows
    heads: np.ndarray

    @classmethod
    def of(cls, tails: np.ndarray, heads: np.ndarray, start: np.ndarray, end: np.ndarray) -> Self:
        """Condense a graph in which node v leaves from ``start[v]`` and arrives at ``end[v]``."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        size = int(max(start.max(), end.max())) + 1
        matrix = coo_array((np.ones(len(tails), bool), (tails, heads)), (size, size))
        count, label = connected_components(matrix, connection="strong")
        label = label.astype(np.int64)
        rows = to_csr(label[tails], label[heads], _NO_LENGTHS, count, False)
        order = finishing_order(*rows[:2])
        place = np.empty_like(order)
        place[order] = np.arange(count, dtype=np.uint32)
        label = place[label].astype(np.int32)
        return cls(label[start], label[end], *renumber(*rows, order, place)[:2])

    @property
    def num_components(self) -> int:
        return len(self.offsets) - 1

    def reaches(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether a path leads from the first node of each checked pair to the second."""
        out = np.empty(len(first), bool)
        scratch = np.zeros((2, self.num_components), np.int32)
        graph = self.offsets, self.heads, self._bits
        fill_reaches(graph, self.start[first], self.end[second], scratch, out)
        return out | (first == second)

    def reached(self, node: int, incoming: bool = False) -> np.ndarray:
        """``[N]``: the nodes that one reaches, or that reach it."""
        own, others = (self.end, self.start) if incoming else (self.start, self.end)
        marks = np.zeros(self.num_components, bool)
        mark_reached(self.offsets, self.heads, own[node], incoming, marks)
        is_reached = marks[others]
        is_reached[node] = True
        return is_reached

    @cached_property
    def num_pairs(self) -> int:
        """The ordered pairs of two nodes that have a path. For a large graph, an estimate."""
        count = len(self.start)
        if count <= _COUNTED_NODES:
            return sum(int(self.reached(node).sum()) for node in range(count)) - count
        first, shift = np.random.default_rng(0).integers(count - 1, size=(2, _SAMPLED_PAIRS))
        share = float(self.reaches(first, (first + 1 + shift) % count).mean())
        return max(round(share * count * (count - 1)), len(self.heads))

    def state_dict(self) -> State:
        arrays = {"start": self.start, "end": self.end, "heads": self.heads.view(np.int32)}
        arrays["offsets"] = self.offsets.view(np.int64)
        return {name: torch.tensor(array) for name, array in arrays.items()}

    @classmethod
    def from_state_dict(cls, state: State, num_nodes: int) -> Self:
        """The kernels trust these arrays, so those of a file are checked."""
        start, end, heads = (state[name].int().numpy().copy() for name in ("start", "end", "heads"))
        offsets = state["offsets"].long().numpy().copy()
        sizes = np.diff(offsets)
        has_rows = offsets[0] == 0 and (sizes >= 0).all() and heads.shape == (offsets[-1],)
        if not has_rows or {start.shape, end.shape} != {(num_nodes,)}:
            raise TypeError("the arrays of reachability have the wrong shapes")
        tails = np.arange(len(sizes)).repeat(sizes)
        labels = np.concatenate([start, end, heads])
        if labels.min() < 0 or labels.max() >= len(sizes) or (heads >= tails).any():
            raise IndexError("a strong component is out of range")
        return cls(start, end, offsets.view(np.uint64), heads.view(np.uint32))

    @cached_property
    def _bits(self) -> np.ndarray:
        count = self.num_components
        fan_in = np.bincount(self.heads, minlength=count)
        paths = (1 + fan_in) * (1 + np.diff(self.offsets).astype(np.int64))
        hub_bits, range_bits = 64 * HUB_WORDS, 64 * (WORDS - HUB_WORDS)
        # The best hub of each range, as the best of all would often lie side by side.
        ranges = np.array_split(np.arange(count), min(hub_bits, count))
        hubs = np.array([own[paths[own].argmax()] for own in ranges])
        bits = np.zeros((count, 2, WORDS), np.uint64)
        nodes = np.arange(count)
        for own, bit in (
            (hubs, nodes[: len(hubs)]),
            (nodes, hub_bits + nodes * range_bits // count),
        ):
            bits[own, :, bit // 64] = (np.uint64(1) << (bit % 64).astype(np.uint64))[:, None]
        spread_bits(self.offsets, self.heads, bits)
        return bits


def count_pairs(component: Tensor, reachability: Reachability | None) -> int:
    """The ordered pairs of two nodes that have a path."""
    sizes = component.bincount()
    return int(sizes @ (sizes - 1)) if reachability is None else reachability.num_pairs


def has_path(ends: Tensor, component: Tensor, reachability: Reachability | None) -> Tensor:
    """Whether a path leads from the first node of each of ``[2, P]`` pairs to the second."""
    if reachability is None:
        return component[ends[0]] == component[ends[1]]
    return torch.from_numpy(reachability.reaches(*ends.numpy()))

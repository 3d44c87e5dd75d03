"""A graph's neighbourhoods, as the rows of a sparse matrix."""

from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from pyg_gmembed._kernels.common_neighbors import sum_over_common
from pyg_gmembed._support.linalg import product


class Neighborhoods:
    """Of a matrix of float32 weights, without repeats or stored zeros."""

    def __init__(self, matrix: csr_array) -> None:
        self.matrix = matrix
        self.matrix.sort_indices()

    @cached_property
    def degree(self) -> Tensor:
        return torch.from_numpy(np.diff(self.matrix.indptr)).long()

    @classmethod
    def of_arcs(cls, arcs: Tensor, num_nodes: int) -> Self:
        """Of ``[2, E]`` checked arcs, each of weight 1. Repeats add up."""
        ones = np.ones(arcs.size(1), np.float32)
        return cls(csr_array((ones, tuple(arcs.int().numpy())), (num_nodes, num_nodes)))

    def weight(self, ends: Tensor) -> Tensor:
        """That of each of ``[2, P]`` pairs, or 0 where there is no arc."""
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

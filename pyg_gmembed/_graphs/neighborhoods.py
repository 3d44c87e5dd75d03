"""A graph's neighbourhoods."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from pyg_gmembed._kernels.common_neighbors import sum_over_common


class Neighborhoods:
    """The adjacency matrix of ``[2, E]`` checked and distinct arcs, with each edge both ways."""

    def __init__(self, arcs: Tensor, num_nodes: int) -> None:
        ones = np.ones(arcs.size(1), np.float32)
        self.matrix = csr_array((ones, tuple(arcs.int().numpy())), (num_nodes, num_nodes))
        self.matrix.sort_indices()
        self.degree = torch.from_numpy(np.diff(self.matrix.indptr)).long()

    def has_edge(self, ends: Tensor) -> Tensor:
        if ends.numel() == 0:  # SciPy would return a sparse array
            return torch.zeros(0, dtype=torch.bool)
        return torch.from_numpy(self.matrix[tuple(ends.numpy())] > 0)

    def common(self, ends: Tensor, weight: Tensor) -> Tensor:
        """For each of ``[2, P]`` pairs, the sum of ``weight`` over its common neighbours."""
        arrays = ends.contiguous().numpy(), weight.double().numpy()
        return torch.from_numpy(sum_over_common(self.matrix.indptr, self.matrix.indices, *arrays))

    def mean(self, x: Tensor) -> Tensor:
        """The mean of the rows of each node's neighbours, or 0 if it has none."""
        return torch.from_numpy(self.matrix @ x.numpy()).div_(self.degree.clamp(min=1)[:, None])

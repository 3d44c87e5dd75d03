"""The graph as pretraining sees it: arcs with signed weights, and the ties that walks follow."""

from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array, triu, vstack
from torch import Tensor

from pyg_gmembed._graphs.neighborhoods import Neighborhoods


class Network:
    """``matrix`` has float32 weights and no self-loops. It is symmetric unless ``directed``."""

    def __init__(self, matrix: csr_array, directed: bool) -> None:
        self.arcs = Neighborhoods(matrix)
        self.directed = directed
        self.num_nodes = matrix.shape[0]

    @classmethod
    def of_edges(cls, edges: Tensor, weights: Tensor | None, count: int, directed: bool) -> Self:
        """The reverse of `edges`."""
        values = np.ones(edges.size(1), np.float32) if weights is None else weights.numpy()
        matrix = csr_array((values, tuple(edges.int().numpy())), (count, count))
        return cls(matrix if directed else matrix + matrix.T, directed)

    def edges(self) -> tuple[Tensor, Tensor | None]:
        """``[2, E]``, with an undirected edge once. And their weights, unless all are 1."""
        matrix = self.arcs.matrix
        entries = matrix.tocoo() if self.directed else triu(matrix)
        weights = torch.tensor(entries.data) if (entries.data != 1).any() else None
        return torch.from_numpy(np.stack([entries.row, entries.col])).int(), weights

    def is_joined(self, ends: Tensor) -> Tensor:
        """Whether each of ``[2, P]`` pairs has an arc, of either sign and direction."""
        return self.arcs.has_edge(ends) | self.arcs.has_edge(ends.flip(0))

    @cached_property
    def has_signs(self) -> bool:
        return bool((self.arcs.matrix.data < 0).any())

    @cached_property
    def ties(self) -> Neighborhoods:
        """The arcs of positive weight, both ways."""
        if not (self.directed or self.has_signs):
            return self.arcs
        positive = self.arcs.matrix.maximum(0)
        return Neighborhoods(positive.maximum(positive.T).tocsr())

    @cached_property
    def out_and_in(self) -> Neighborhoods:
        """Row u has the arcs from node u, and row N + u those into it."""
        return Neighborhoods(vstack([self.arcs.matrix, self.arcs.matrix.T.tocsr()], "csr"))

    @cached_property
    def triangles(self) -> tuple[Tensor, Tensor]:
        """``[2, E]``: each tie once. And how many neighbours its ends have in common."""
        entries = triu(self.ties.matrix)
        ends = torch.from_numpy(np.stack([entries.row, entries.col])).long()
        return ends, self.ties.common(ends, torch.ones(self.num_nodes))

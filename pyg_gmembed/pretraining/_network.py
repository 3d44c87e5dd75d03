"""The graph as pretraining sees it: arcs with signed weights, of which walks follow some."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.sparse import csr_array, triu, vstack
from torch import Tensor

from pyg_gmembed._graphs.neighborhoods import Neighborhoods

WEIGHT_RANGE = 1e6  # the most that a weight may differ from the median, either way


class Links(NamedTuple):
    """A graph's distinct links, whatever their weights."""

    edges: Tensor  # [2, E] int32, with an undirected edge once
    weights: Tensor | None  # [E] float32, in the unit below, unless all are 1
    weight_unit: float | None  # the median of their sizes, if the graph has weights
    lengths: Tensor | None  # [E] float64

    def relative(self) -> np.ndarray:
        """``[E]``: the weights, or ones."""
        return (
            np.ones(self.edges.size(1)) if self.weights is None else self.weights.double().numpy()
        )

    def network(self, num_nodes: int, directed: bool) -> "Network":
        """In which a long link is weak, and one of weight 0 is left out."""
        weights = self.relative()
        if self.lengths is not None and (lengths := self.lengths.numpy()).any():
            weights = weights / (1 + lengths / np.median(lengths[lengths > 0]))
            weights = np.sign(weights) * np.abs(weights).clip(WEIGHT_RANGE**-2)
        kept = torch.from_numpy(weights != 0)
        values = torch.from_numpy(weights).float()[kept]
        return Network.of_edges(self.edges[:, kept], values, num_nodes, directed)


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
    def positive(self) -> Neighborhoods:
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
        """``[2, E]``: each edge once. And how many neighbours its ends have in common."""
        entries = triu(self.positive.matrix)
        ends = torch.from_numpy(np.stack([entries.row, entries.col])).long()
        return ends, self.positive.common(ends, torch.ones(self.num_nodes))

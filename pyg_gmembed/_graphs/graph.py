"""The one value that every kind of graph becomes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data


class Graph(NamedTuple):
    """A graph and its nodes' names. On ``data`` they would break PyG's loaders.

    >>> edge = Data(edge_index=torch.tensor([[0], [1]]), num_nodes=2)
    >>> Graph(edge, ["Bern", "Thun"]).names[1]
    'Thun'
    """

    data: Data
    names: list[str]


@dataclass(frozen=True, eq=False)
class InputGraph:
    """Checked arcs, as the user listed them. They may be views of the user's tensors."""

    tails: np.ndarray  # [E]
    heads: np.ndarray  # [E]
    lengths: np.ndarray | None  # [E], or None where hops count
    num_nodes: int
    length_attr: str | None  # where the lengths were looked for
    names: Sequence[str] | None = None
    node_types: dict[str, int] | None = None  # of a `HeteroData`: each type's number of nodes
    edge_types: list[list[Any]] | None = None  # likewise: source, relation, target, number of arcs
    declared: Sequence[bool | None] = (None,)  # for each part: is it directed by its type or file?
    part: np.ndarray | None = None  # [E]: each arc's graph in a batch, or its edge type
    is_zone: np.ndarray | None = None  # [N]: where a path may start or end, but not pass through
    weights: np.ndarray | None = None  # [E] strengths, if they were asked for and found
    attributes: Sequence[Any] = ()  # each node type's `x`, unchecked, or None

    @property
    def edge_index(self) -> Tensor:
        return torch.from_numpy(np.stack([self.tails, self.heads]))

    def in_order(self, names: Sequence[str] | None) -> Self:
        """Renumbered to follow ``names``, if it has the same ones in another order."""
        place = places(self.names, names)
        if place is None:
            return self
        tails, heads = place[self.tails], place[self.heads]
        is_zone = None if self.is_zone is None else self.is_zone[place.argsort()]
        moved = replace(self, tails=tails, heads=heads, names=names, is_zone=is_zone)
        return replace(moved, node_types=None, attributes=())


def places(names: Sequence[str] | None, order: Sequence[str] | None) -> np.ndarray | None:
    """Where each name stands in ``order``, if that holds the same names in another order."""
    if names is None or order is None or len(names) != len(order) or list(names) == list(order):
        return None
    place = {name: k for k, name in enumerate(order)}
    if len(place) < len(order) or place.keys() != set(names):
        return None
    return np.array([place[name] for name in names])

"""The one value that every kind of graph becomes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import eq
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._graphs.names import INDEX, Names

if TYPE_CHECKING:  # a query does not wait for PyG
    from torch_geometric.data import Data


class Graph(NamedTuple):
    """A graph and its nodes' names. On ``data`` they would break PyG's loaders.

    >>> from torch_geometric.data import Data
    >>> edge = Data(edge_index=torch.tensor([[0], [1]]), num_nodes=2)
    >>> Graph(edge, ["Bern", "Thun"]).names[1]
    'Thun'
    """

    data: Data
    names: list[str]


class Guess(NamedTuple):
    """What is needed to take back a guess at the direction of a table that stated none."""

    edge_index: Tensor  # as it was read
    directed: bool
    is_doubtful: bool
    is_listed: np.ndarray  # [E]: the arcs that the table itself had


class ReadGraph(Graph):
    """A result of `read_graph`, which also remembers what its ``data`` cannot say."""

    guess: Guess | None = None
    weight_heading: str | None = None  # of numbers that were taken as weights unasked


@dataclass(frozen=True, eq=False)
class InputGraph:
    """Checked arcs, as the user listed them. They may be views of the user's tensors."""

    tails: np.ndarray  # [E]
    heads: np.ndarray  # [E]
    lengths: np.ndarray | None  # [E], or None where hops count
    num_nodes: int
    length_attr: str | None  # where the lengths were looked for
    names: Names | None = None
    node_types: dict[str, int] | None = None  # of a `HeteroData`: each type's number of nodes
    edge_types: list[list[Any]] | None = None  # likewise: source, relation, target, number of arcs
    declared: Sequence[bool | None] = (None,)  # for each part: is it directed by its type or file?
    part: np.ndarray | None = None  # [E]: each arc's graph in a batch, or its edge type
    is_zone: np.ndarray | None = None  # [N]: where a path may start or end, but not pass through
    weights: np.ndarray | None = None  # [E] strengths, if they were asked for and found
    attributes: Sequence[Any] = ()  # each node type's `x`, unchecked, or None
    is_table: bool = False  # whether a file or a table listed the arcs
    origin: np.ndarray | None = None  # after `renumbered`: the node of each row of `attributes`

    @property
    def edge_index(self) -> Tensor:
        return torch.from_numpy(np.stack([self.tails, self.heads]))

    def renumbered(self, place: np.ndarray, names: Names | None, num_nodes: int) -> Self:
        """The graph in which node k has become node ``place[k]``, among ``num_nodes``."""
        zones = None if self.is_zone is None else place[self.is_zone]
        return replace(
            self,
            tails=place[self.tails],
            heads=place[self.heads],
            num_nodes=num_nodes,
            names=names,
            is_zone=None if zones is None else np.isin(np.arange(num_nodes), zones),
            origin=place if self.origin is None else place[self.origin],
        )

    def in_order(self, names: Names | None) -> Self:
        """Renumbered to follow ``names``, if it has the same ones in another order."""
        if (place := places(self.names, names)) is None:
            return self
        return replace(self.renumbered(place, names, self.num_nodes), node_types=None)

    def named_like(self, old: Names | None) -> Self:
        """With the sides and the types of ids that an earlier form of the graph had."""
        new = self.names
        if old is None or new is None or self.node_types or INDEX in old.id_types.values():
            return self
        sides = [new.bare(prefix) for prefix in new.id_types]
        if old.is_two_sided and len(sides) == 1:
            raise ValueError(
                "The embedding has two sides, and this graph one. Pass its table, or read it with "
                "bipartite=True."
            )
        if len(sides) == len(old.id_types):
            is_swapped = len(sides) == 2 and any(map(eq, new.id_types, reversed(old.id_types)))
            ids = list(map(old.spelled, old.id_types, sides[::-1] if is_swapped else sides))
            if not is_swapped:
                return replace(self, names=old.with_ids(ids))
            place = np.roll(np.arange(self.num_nodes), -len(sides[1]))
            return self.renumbered(place, old.with_ids(ids), self.num_nodes)
        if len(sides) == 1:
            return self
        both = old.spelled("", sides[0] + sides[1])
        index = {name: k for k, name in enumerate(dict.fromkeys(both))}
        if len(index) < self.num_nodes and old.headings is None:
            raise ValueError(
                "The embedding has one kind of node, and this table has two sides that share ids. "
                "Start anew, or read it with bipartite=False if those are the same nodes."
            )
        place = np.array([index[name] for name in both])
        return self.renumbered(place, old.with_ids([list(index)]), len(index))


def places(names: Sequence[str] | None, order: Sequence[str] | None) -> np.ndarray | None:
    """Where each name stands in ``order``, if that holds the same names in another order."""
    if names is None or order is None or len(names) != len(order) or list(names) == list(order):
        return None
    place = {name: k for k, name in enumerate(order)}
    if len(place) < len(order) or place.keys() != set(names):
        return None
    return np.array([place[name] for name in names])

"""The one value that every kind of graph becomes, and the rule for its direction.

docs/directed.md states that rule for users.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from pyg_gmembed._support.checks import Groups, as_nodes
from pyg_gmembed.io.headings import is_person
from pyg_gmembed.io.names import INDEX, Names

LENGTH_ATTR = "edge_length"
WEIGHT_ATTR = "edge_weight"

_STRAY_SHARE = 0.01  # of edges that come both ways, in a list that meant to have each once
_SURE_SHARE = 0.5  # from which the edges that come once are surely one-way
_ROUNDING = 1e-6  # by which an edge's two lengths may differ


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
    edge_types: list[list[Any]] | None = None  # each one's source, relation, target, number of arcs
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
        """The graph with the sides and the types of ids that its earlier form had."""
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
            is_swapped = len(sides) == 2 and _is_swapped(list(old.id_types), list(new.id_types))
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


def _is_swapped(old: list[str], new: list[str]) -> bool:
    """Whether two sides come in the other order: by their names, or else by which are people."""
    if {*old} & {*new}:
        return old[0] == new[1] or old[1] == new[0]
    people = [list(map(is_person, sides)) for sides in (old, new)]
    return people[0] != people[1] == people[0][::-1]


def places(names: Sequence[str] | None, order: Sequence[str] | None) -> np.ndarray | None:
    """Where each name stands in ``order``, if that holds the same names in another order."""
    if names is None or order is None or len(names) != len(order) or list(names) == list(order):
        return None
    place = {name: k for k, name in enumerate(order)}
    if len(place) < len(order) or place.keys() != set(names):
        return None
    return np.array([place[name] for name in names])


def check_directed(directed: object) -> None:
    if directed not in (None, True, False):
        raise ValueError(f"'directed' must be True, False or None, not {directed!r}.")


def one_way_arcs(graph: InputGraph, directed: bool | None = None) -> np.ndarray:
    """Which arcs lead one way only: ``[E]``, or one value for all. ``directed`` insists.

    The graphs of a batch and the edge types of a ``HeteroData`` are judged one by one.
    """
    check_directed(directed)
    if directed is not None:
        return np.array(bool(directed))
    if graph.part is None:
        is_directed, doubt = judge_direction(graph, graph.declared[0])
        if doubt and graph.is_table:
            raise ValueError(
                f"The table may be directed or not, as {doubt}. Say which with directed=True or "
                "directed=False, or with --directed or --undirected."
            )
        return np.array(is_directed)
    if not judge_direction(graph, True)[0]:  # as in most batches
        return np.array(False)
    groups = Groups.of(graph.part)
    parts = zip(np.split(groups.members, groups.starts[1:-1]), graph.declared, strict=False)
    verdicts = [judge_direction(graph, declared, arcs)[0] for arcs, declared in parts]
    return np.array(verdicts)[graph.part]


def with_return_arcs(graph: InputGraph, one_way: np.ndarray) -> InputGraph:
    """The same graph, with a reversed copy of each arc that is not ``one_way``."""
    back = np.flatnonzero(np.broadcast_to(~one_way, graph.tails.shape))
    if len(back) == 0:
        return graph
    lengths, weights = (
        None if values is None else np.append(values, values[back])
        for values in (graph.lengths, graph.weights)
    )
    tails = np.append(graph.tails, graph.heads[back])
    heads = np.append(graph.heads, graph.tails[back])
    return replace(graph, tails=tails, heads=heads, lengths=lengths, weights=weights, part=None)


def with_direction(graph: InputGraph) -> InputGraph:
    """The arcs of a later form of a directed graph. One that says it has none goes both ways."""
    is_two_way = graph.part is None and graph.declared[0] is False
    return with_return_arcs(graph, np.array(False)) if is_two_way else graph


def is_listed_once(two_way_share: float) -> bool:
    """Whether the edges that come both ways are so few that they are stray repeats."""
    return two_way_share < _STRAY_SHARE


def judge_direction(
    graph: InputGraph, declared: bool | None, arcs: slice | np.ndarray = slice(None)
) -> tuple[bool, str | None]:
    """Whether some ``arcs`` are directed, and the reason if that is no more than a guess.

    Whatever it declares, a graph that is the same both ways has no direction.
    """
    if declared is False:
        return False, None
    tails, heads = graph.tails[arcs], graph.heads[arcs]
    is_proper = tails != heads
    keys = _keys(tails, heads)[is_proper]
    gaps = np.diff(np.sort(keys), prepend=np.uint64(0))
    two_way = int(np.count_nonzero(gaps == 1))
    num_edges = int(np.count_nonzero(gaps > 1))

    def differ(values: np.ndarray | None) -> bool:
        """Whether any edge has another value on its way back."""
        if values is None or two_way == 0:
            return False
        least = np.minimum.reduceat(values[arcs][is_proper][keys.argsort()], gaps.nonzero()[0])
        back = np.flatnonzero(gaps[gaps > 0] == 1)
        return not np.allclose(least[back - 1], least[back], _ROUNDING, 0, equal_nan=True)

    if two_way == num_edges:
        return differ(graph.lengths) or differ(graph.weights), None
    if declared or two_way >= _SURE_SHARE * num_edges:
        return True, None
    doubt = f"it lists {two_way:,} of its {num_edges:,} edges both ways"
    if not is_listed_once(two_way / num_edges):
        return True, doubt
    return False, f"{doubt}, with different lengths" if differ(graph.lengths) else None


def _keys(tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """A number for each arc. Only those of an edge's two directions differ by 1."""
    keys = np.minimum(tails, heads).astype(np.uint64)
    keys <<= 31
    keys |= np.maximum(tails, heads).astype(np.uint64)
    keys <<= 2
    keys |= tails > heads
    return keys


def summed_weights(graph: InputGraph, directed: bool) -> csr_array:
    """The matrix of weights. Repeats add up, and an undirected edge's two ways are averaged."""
    is_proper = graph.tails != graph.heads
    ends = graph.tails[is_proper].astype(np.int32), graph.heads[is_proper].astype(np.int32)
    values = np.ones(len(ends[0]), bool) if graph.weights is None else graph.weights[is_proper]
    matrix = csr_array((values, ends), (graph.num_nodes, graph.num_nodes)).astype(np.float64)
    if directed:
        return matrix
    listings = (matrix != 0).astype(np.float32)
    return (matrix + matrix.T).multiply((listings + listings.T).power(-1)).tocsr()


def end_ranges(edge_type: Any, counts: dict[str, int] | None) -> tuple[range, range]:
    """The nodes of an edge type's source type, and of its target type."""
    limits = pairwise(accumulate((counts or {}).values(), initial=0))
    ranges = {kind: range(*own) for kind, own in zip(counts or {}, limits, strict=True)}
    is_triple = isinstance(edge_type, tuple | list) and len(edge_type) == 3
    if not (is_triple and edge_type[0] in ranges and edge_type[2] in ranges):
        raise ValueError(
            f"'edge_type' must be (source, relation, target) with ends among the graph's node "
            f"types {list(ranges)}, not {edge_type!r}."
        )
    return ranges[edge_type[0]], ranges[edge_type[2]]


def typed_pairs(ends: Tensor, edge_type: Any, counts: dict[str, int] | None) -> Tensor:
    """``[2, P]`` pairs of one edge type, in the numbers of the whole graph."""
    sides = zip(ends, end_ranges(edge_type, counts), edge_type[::2], strict=True)
    return torch.stack(
        [
            own.start + as_nodes(nodes, len(own), f"{edge_type[1]}: {kind}")
            for nodes, own, kind in sides
        ]
    )

"""The interface of a source of true distances."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed.distances._compressed import CompressedGraph
from pyg_gmembed.distances.adjacency import Neighborhoods, Reachability, count_pairs
from pyg_gmembed.distances.lookup import NodeLookup
from pyg_gmembed.io.graph import LENGTH_ATTR

_BLOCK = 1 << 24  # distances asked for at once


def no_nodes(num_sources: int, k: int) -> tuple[Tensor, Tensor]:
    """A result of `Distances.nearest` that is all padding."""
    if k < 1:
        raise ValueError(f"'k' must be at least 1, not {k}.")
    shape = (num_sources, k)
    return torch.full(shape, torch.inf, dtype=torch.float64), torch.full(shape, -1)


class Distances(ABC):
    """Exact distances among ``num_nodes`` nodes.

    A subclass sets ``num_nodes``, and ``directed`` unless it is symmetric, and gives `between`. The
    rest follows from it, and may be overridden where there is a faster way.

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

    has_lengths: bool = True
    """False where distances count hops."""

    directed: bool = False
    """Whether the distance from u to v may differ from that back."""

    length_attr: str | None = LENGTH_ATTR
    """The edge attribute in which a graph's lengths were looked for."""

    node_types: dict[str, int] | None = None
    """For a ``HeteroData``, each type's number of nodes, in order."""

    compressed: CompressedGraph | None = None
    """@private"""

    ignores_direction: bool = False
    """@private Whether the user has asked for that."""

    is_zone: np.ndarray | None = None
    """@private The nodes that no path passes through, if there are any."""

    @abstractmethod
    def between(self, sources: Tensor, targets: Tensor | None = None) -> Tensor:
        """The distances from each source to each target.

        Args:
            sources: ``[S]`` node indices.
            targets: ``[T]`` node indices. By default, every node.

        Returns:
            ``[S, T]``, with infinity where there is no path.
        """

    def paired(self, pair_index: Tensor) -> Tensor:
        """The distance of each pair.

        Args:
            pair_index: ``[2, P]`` node indices.

        Returns:
            ``[P]``, with infinity where there is no path.
        """
        first, second = self.lookup.pairs(pair_index, "pair_index")
        sources, row = first.unique(return_inverse=True)
        out = torch.empty(len(first), dtype=torch.float64)
        done = 0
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
        sources = self.lookup.indices(sources, "sources").view(-1)
        dist, index = no_nodes(len(sources), k)
        width = min(k, self.num_nodes)
        for rows in self._chunks(torch.arange(len(sources))):
            block = self.between(sources[rows]).scatter(1, sources[rows, None], torch.inf)
            closest = block.topk(width, largest=False)
            dist[rows, :width] = closest.values.double()
            index[rows, :width] = closest.indices
        return dist, index.masked_fill_(dist.isinf(), -1)

    def components(self) -> Tensor:
        """Each node's component, whatever the direction, in the order of their first nodes."""
        return self._found_components

    def reversed(self) -> "Distances":
        """The distances against the direction: its ``between([v])`` has those from all to v."""
        return _Reversed(self) if self.directed else self

    def undirected(self) -> "Distances":
        """@private Distances along the edges both ways, if there are edges."""
        return self

    @cached_property
    def reachability(self) -> Reachability | None:
        """@private None if a path leads from each node to all others of its component."""
        if self.num_nodes == 0 or not (self.directed or self.is_zone is not None):
            return None
        found = self._find_reachability()
        return found if len(found.heads) else None

    def num_pairs(self) -> int:
        """@private The ordered pairs of two nodes that have a path."""
        return count_pairs(self.components(), self.reachability)

    def edges(self) -> Tensor | None:
        """``[2, E]``: each node's neighbours, with an undirected edge both ways. Or None."""
        return None

    def edge_lengths(self) -> Tensor:
        """``[E]``: the length of each of the `edges`, or at least the distance between its ends."""
        edges = self.edges()
        return torch.empty(0, dtype=torch.float64) if edges is None else self.paired(edges)

    def degrees(self) -> np.ndarray:
        """``[N]``: how many `edges` leave each node."""
        edges = self.edges()
        return np.bincount([] if edges is None else edges[0].numpy(), minlength=self.num_nodes)

    @cached_property
    def neighborhoods(self) -> Neighborhoods:
        """@private"""
        edges = self.edges()
        edges = torch.empty(2, 0) if edges is None else edges.int()  # frees the wider ones first
        return Neighborhoods.of_arcs(edges, self.num_nodes)

    @cached_property
    def lookup(self) -> NodeLookup:
        """@private What turns the nodes that a user names into indices."""
        return NodeLookup(self.names, self.num_nodes)

    def row_cost(self) -> int:
        """About how many nanoseconds one source's whole row takes. It limits the rows asked for."""
        return 10 * self.num_nodes

    def pair_cost(self) -> float:
        """About how many nanoseconds `paired` takes for a pair that shares no end with another."""
        return self.row_cost()

    def expect(self, cost: float) -> None:  # noqa: B027
        """@private Prepare for pairs whose searches would take about this many nanoseconds."""

    def nearest_cost(self, k: int) -> int:
        """About how many nanoseconds `nearest` takes for one source."""
        is_overridden = type(self).nearest is not Distances.nearest
        return 20 * k if is_overridden else self.row_cost()

    def fingerprint(self, landmarks: Tensor) -> str:
        """What tells these distances from others. By default, a few from the ``landmarks``."""
        rows = self.between(landmarks[landmarks >= 0][:4]).double().nan_to_num(posinf=-1)
        sums = (rows * torch.arange(rows.size(1)).cos().abs()).sum(1)
        return " ".join(f"{value:.3e}" for value in sums)  # further digits vary by machine

    def __repr__(self) -> str:
        return f"{type(self).__name__}(num_nodes={self.num_nodes})"

    @cached_property
    def _found_components(self) -> Tensor:
        label = torch.full((self.num_nodes,), -1)
        count = 0
        while len(rest := (label < 0).nonzero()):
            found = rest[0]
            while len(found):
                label[found] = count
                found = (self._is_joined_to(found) & (label < 0)).nonzero().view(-1)
                label[found] = count
                if not self.directed or (label >= 0).all():
                    break
            count += 1
        return label

    def _is_joined_to(self, nodes: Tensor) -> Tensor:
        """``[N]``: whether a path leads from or to any of the nodes."""
        is_joined = torch.zeros(self.num_nodes, dtype=torch.bool)
        for side, chunk in product({self, self.reversed()}, self._chunks(nodes)):
            is_joined |= side.between(chunk).isfinite().any(0)
        return is_joined

    def _find_reachability(self) -> Reachability:
        """One node of each strong component tells what all of them reach."""
        is_open = torch.ones(self.num_nodes, dtype=torch.bool)
        arcs = []
        while len(rest := is_open.nonzero()):
            root = rest[0]
            ahead, behind = (side.between(root)[0].isfinite() for side in (self, self.reversed()))
            is_open &= ~(ahead & behind)
            is_open[root] = False
            arcs.append(torch.cartesian_prod(root, ahead.nonzero().view(-1)))
            arcs.append(torch.cartesian_prod((ahead & behind).nonzero().view(-1), root))
        nodes = np.arange(self.num_nodes)
        tails, heads = torch.cat(arcs).T.numpy()
        return Reachability.of(tails, heads, nodes, nodes)

    def _chunks(self, sources: Tensor) -> Iterator[Tensor]:
        """Groups of sources whose whole rows fit in a bounded block."""
        size = max(1, _BLOCK // max(self.num_nodes, 1))
        return (sources[k : k + size] for k in range(0, len(sources), size))


class _Reversed(Distances):
    directed = True

    def __init__(self, forward: Distances) -> None:
        self._forward = forward
        self.num_nodes = forward.num_nodes
        self.has_lengths = forward.has_lengths

    def between(self, sources: Tensor, targets: Tensor | None = None) -> Tensor:
        targets = torch.arange(self.num_nodes) if targets is None else targets
        return self._forward.between(targets, sources).T.contiguous()

    def components(self) -> Tensor:
        return self._forward.components()

    def reversed(self) -> Distances:
        return self._forward

    def edges(self) -> Tensor | None:
        edges = self._forward.edges()
        return None if edges is None else edges.flip(0)

    def row_cost(self) -> int:
        return self._forward.row_cost()

"""Datasets of many graphs from one of the paper's families."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Literal, NamedTuple

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data, InMemoryDataset

from pyg_gmembed._support.checks import as_count
from pyg_gmembed._support.feedback import require_memory
from pyg_gmembed.datasets import _generated
from pyg_gmembed.datasets._expanders import MargulisGraph, SextetGraph, is_prime, sextet_size

_BYTES_PER_EDGE = 64  # both directions, before and after collation


class GraphFamily(InMemoryDataset):
    """Many connected graphs of one family, each with its nodes in a random order.

    | ``family`` | Its `kinds` of graph |
    |---|---|
    | ``"trees"`` | Uniformly random labelled trees |
    | ``"expanders"`` | Random 3-, 4- and 5-regular graphs, sextet graphs and Margulis graphs |
    | ``"two-hop"`` | Wheels, and friendship, complete bipartite and cocktail party graphs |

    The kinds take turns, and one that has no graph within ``num_nodes`` is left out. Most kinds
    have one graph of each size, so only ranges that do not overlap are sure to share no graph.

    Args:
        family: One of the three above.
        num_nodes: The least and the greatest number of nodes, or one number for both.
        num_graphs: The length of the dataset. A longer one starts with the same graphs.
        seed: Fixes the graphs.
        transform: Applied to a graph each time that it is taken.
        pre_transform: Applied to each graph once.

    >>> graphs = GraphFamily("expanders", num_nodes=(20, 60), num_graphs=5)
    >>> graphs.kinds[graphs[3].y], graphs[3].num_nodes
    ('sextet', 30)
    """

    kinds: tuple[str, ...]
    """The names of the family's kinds. A graph's ``y`` is the index of its own."""

    def __init__(
        self,
        family: Literal["trees", "expanders", "two-hop"],
        num_nodes: int | tuple[int, int] = (20, 60),
        num_graphs: int = 500,
        seed: int = 0,
        transform: _generated.Transform = None,
        pre_transform: _generated.Transform = None,
    ) -> None:
        if family not in _FAMILIES:
            raise ValueError(f"'family' must be one of {tuple(_FAMILIES)}, not {family!r}.")
        low, high = _size_range(num_nodes)
        num_graphs = as_count(num_graphs, "num_graphs")
        seed = as_count(seed, "seed", least=0)
        num_edges = high * high // 4 if family == "two-hop" else 3 * high
        require_memory(_BYTES_PER_EDGE * num_graphs * num_edges, f"Making {num_graphs:,} graphs")

        kinds = _FAMILIES[family](low, high)
        labels = [label for label, kind in enumerate(kinds) if len(kind.sizes)]
        if not labels:
            raise ValueError(f"No graph of the family {family!r} has {low} to {high} nodes.")
        rng = np.random.default_rng(seed)
        graphs = []
        for k in range(num_graphs):
            label = labels[k % len(labels)]
            _, sizes, make = kinds[label]
            size = sizes[int(rng.integers(len(sizes)))]
            edge_index = make(size, int(rng.integers(2**32))).edge_index
            new_index = torch.from_numpy(rng.permutation(size))
            data = _generated.simple_graph(new_index[edge_index], size)
            data.y = torch.tensor([label])
            graphs.append(pre_transform(data) if pre_transform else data)

        super().__init__(None, transform, pre_transform)
        self.data, self.slices = self.collate(graphs)
        self.kinds = tuple(kind.name for kind in kinds)
        self._name = f"{family!r}, num_nodes={(low, high)}"
        self._seed = seed

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._name}, num_graphs={len(self)}, seed={self._seed})"


class _Kind(NamedTuple):
    name: str
    sizes: Sequence[int]  # the numbers of nodes that its graphs have within the range
    make: Callable[[int, int], Data]  # from such a number and a seed


def _size_range(num_nodes: int | tuple[int, int]) -> tuple[int, int]:
    ends = tuple(num_nodes) if isinstance(num_nodes, Sequence) else (num_nodes, num_nodes)
    sizes = [as_count(end, "num_nodes") for end in ends]
    if len(sizes) != 2 or sizes[0] > sizes[1]:
        raise ValueError(f"'num_nodes' must be a number or a range (low, high), not {num_nodes}.")
    return sizes[0], sizes[1]


def _trees(low: int, high: int) -> list[_Kind]:
    return [
        _Kind(
            "random", range(low, high + 1), lambda n, seed: _generated.RandomTree(n, seed=seed)[0]
        )
    ]


def _expanders(low: int, high: int) -> list[_Kind]:
    sizes = range(low, high + 1)
    kinds = []
    for degree in (3, 4, 5):
        possible = [n for n in sizes if n > degree and n * degree % 2 == 0]
        kinds.append(_Kind(f"{degree}-regular", possible, partial(_connected_regular, degree)))

    largest_prime = math.ceil((48 * high) ** (1 / 3)) + 1
    prime = {sextet_size(p): p for p in range(3, largest_prime + 1) if is_prime(p)}
    sextet = cache(lambda n: SextetGraph(prime[n])[0])
    kinds.append(_Kind("sextet", [n for n in prime if n in sizes], lambda n, _: sextet(n)))

    squares = [n for n in sizes if math.isqrt(n) ** 2 == n]
    return [*kinds, _Kind("Margulis", squares, lambda n, _: MargulisGraph(math.isqrt(n))[0])]


def _connected_regular(degree: int, num_nodes: int, seed: int) -> Data:
    while not nx.is_connected(graph := nx.random_regular_graph(degree, num_nodes, seed)):
        seed += 1
    return _generated.from_networkx(graph)


def _two_hop(low: int, high: int) -> list[_Kind]:
    sizes = range(max(low, 4), high + 1)
    odd = [n for n in sizes if n % 2 == 1]
    even = [n for n in sizes if n % 2 == 0]
    return [
        _Kind("wheel", sizes, lambda n, _: _generated.WheelGraph(n)[0]),
        _Kind("friendship", odd, lambda n, _: _generated.FriendshipGraph(n // 2)[0]),
        _Kind("bipartite", sizes, _complete_bipartite),
        _Kind("cocktail", even, lambda n, _: _generated.CocktailPartyGraph(n // 2)[0]),
    ]


def _complete_bipartite(num_nodes: int, seed: int) -> Data:
    left = 1 + seed % (num_nodes // 2)
    return _generated.CompleteBipartiteGraph(left, num_nodes - left)[0]


_FAMILIES = {"trees": _trees, "expanders": _expanders, "two-hop": _two_hop}

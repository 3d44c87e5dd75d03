"""What the generated datasets share."""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import networkx as nx
import torch
from torch import Tensor
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.utils import remove_self_loops, to_undirected

from pyg_gmembed._support.checks import as_count
from pyg_gmembed._support.memory import require_memory

Transform = Callable[[Data], Data] | None
Vertex = TypeVar("Vertex", bound=Hashable)

_BYTES_PER_ITEM = 500  # a node or an edge as Python objects


class GeneratedGraph(InMemoryDataset):
    """One graph, built in memory."""

    def __init__(
        self, data: Data, transform: Transform, pre_transform: Transform, **settings: Any
    ) -> None:
        super().__init__(None, transform, pre_transform)
        self._settings = settings
        self.data, self.slices = self.collate([pre_transform(data) if pre_transform else data])

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self._settings.items())
        return f"{type(self).__name__}({settings})"


def check_fits(num_nodes: int, num_edges: int) -> None:
    job = f"A graph of {num_nodes:,} nodes and {num_edges:,} edges"
    require_memory(_BYTES_PER_ITEM * (num_nodes + num_edges), job)


def is_prime(n: int) -> bool:
    """Exact from 2 to 10¹², which is far beyond any graph that fits in memory."""
    return all(n % k for k in range(2, min(math.isqrt(n), 10**6) + 1))


def as_odd_prime(value: int, name: str) -> int:
    if not is_prime(number := as_count(value, name, least=3)):
        raise ValueError(f"'{name}' must be an odd prime, not {number}.")
    return number


def simple_graph(edge_index: Tensor, num_nodes: int) -> Data:
    edge_index = to_undirected(remove_self_loops(edge_index)[0], num_nodes=num_nodes)
    return Data(edge_index=edge_index, num_nodes=num_nodes)


def from_networkx(graph: nx.Graph) -> Data:
    index = {node: k for k, node in enumerate(sorted(graph))}
    edges = torch.tensor([(index[u], index[v]) for u, v in graph.edges()], dtype=torch.long)
    return simple_graph(edges.view(-1, 2).T, len(index))


def explore(start: Vertex, neighbours: Callable[[Vertex], Iterable[Vertex]]) -> Data:
    """The component of ``start``, numbered in the order of a breadth-first search."""
    index = {start: 0}
    queue = [start]
    edges = []
    for k, vertex in enumerate(queue):
        for other in neighbours(vertex):
            if other not in index:
                index[other] = len(queue)
                queue.append(other)
            edges.append((k, index[other]))
    return simple_graph(torch.tensor(edges).T, len(queue))
